package fabric

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Mellanox/rdmamap"
)

// A Counter is one of a port's counts of errors, read before and after a run.
type Counter struct {
	Port   string `json:"port"` // DEVICE:PORT
	Name   string `json:"name"`
	Before uint64 `json:"before"`
	After  uint64 `json:"after"`
}

// growth takes a counter that fell to have been reset.
func (c Counter) growth() uint64 {
	if c.After < c.Before {
		return c.After
	}
	return c.After - c.Before
}

// Each driver has its own names. A receiver that was not ready, and requests flushed
// when a connection ends, are no fault of the fabric.
var (
	errorWords    = regexp.MustCompile(`_err|discard|drop|downed|out_of_seq|duplicate|icrc`)
	harmlessWords = regexp.MustCompile(`rnr|flush`)
)

func countsErrors(name string) bool {
	return errorWords.MatchString(name) && !harmlessWords.MatchString(name)
}

// A reading has the values of error counters, by port and name.
type reading map[[2]string]uint64

// readCounters also says what it could not read. Left to itself, rdmamap would give
// no devices, no counters or a zero instead.
func readCounters() (r reading, unread []string) {
	r = reading{}
	if _, err := os.ReadDir(rdmamap.RdmaClassDir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, []string{err.Error()}
	}
	for _, device := range rdmamap.GetRdmaDeviceList() {
		ports := rdmamap.GetPorts(device)
		if len(ports) == 0 {
			unread = append(unread, device+": its ports cannot be listed")
		}
		for _, port := range ports {
			if err := r.addPort(device, port); err != nil {
				unread = append(unread, fmt.Sprintf("%s:%s: %s", device, port, strings.ReplaceAll(err.Error(), "\n", "; ")))
			}
		}
	}
	return r, unread
}

func (r reading) addPort(device, port string) (failures error) {
	number, err := strconv.Atoi(port)
	if err != nil {
		return err
	}
	found := len(r)
	for folder, list := range map[string]func(string, int) ([]rdmamap.RdmaStatEntry, error){
		rdmamap.RdmaCountersDir: rdmamap.GetRdmaSysfsStats, rdmamap.RdmaHwCountersDir: rdmamap.GetRdmaSysfsHwStats,
	} {
		entries, err := list(device, number)
		if !errors.Is(err, fs.ErrNotExist) { // most drivers have only one of the folders
			path := filepath.Join(rdmamap.RdmaClassDir, device, rdmamap.RdmaPortsdir, port, folder)
			failures = errors.Join(failures, err, r.add(device+":"+port, path, entries))
		}
	}
	if failures == nil && len(r) == found {
		return errors.New("the driver has no error counters")
	}
	return failures
}

// add takes the error counters among the entries of a folder, but no zero that the
// counter's file does not bear out.
func (r reading) add(port, folder string, entries []rdmamap.RdmaStatEntry) (failures error) {
	for _, entry := range entries {
		if !countsErrors(entry.Name) {
			continue
		}
		if entry.Value == 0 {
			text, err := os.ReadFile(filepath.Join(folder, entry.Name))
			if err == nil {
				entry.Value, err = strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
			}
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", entry.Name, err))
				continue
			}
		}
		r[[2]string{port, entry.Name}] = entry.Value
	}
	return failures
}

// pairCounters returns the counters that are in both readings.
func pairCounters(before, after reading) (counters []Counter) {
	for key, value := range after {
		if earlier, ok := before[key]; ok {
			counters = append(counters, Counter{key[0], key[1], earlier, value})
		}
	}
	slices.SortFunc(counters, func(a, b Counter) int { return strings.Compare(a.Port+" "+a.Name, b.Port+" "+b.Name) })
	return counters
}
