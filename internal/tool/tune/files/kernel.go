package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/tryst/tryst/internal/tool/jsonlimit"
	"github.com/tryst/tryst/internal/trace"
)

const (
	// MaxStalls is the most intervals that a Kernel has.
	MaxStalls = 512
	// MaxKernels is the most ranks in a view.
	MaxKernels = 4096

	kernelVersion = 1
	// maxUptime keeps sums of times far from overflowing.
	maxUptime = 50 * 365 * 24 * time.Hour
)

var kernelName = regexp.MustCompile(`^kernel-.*-\d+\.json$`)

var kernelLimits = []jsonlimit.Limit{{Key: "Ranks", Most: MaxKernels}, {Key: "Stalls", Most: MaxKernels * MaxStalls}}

// Kernel is what the scheduler and TCP did to one rank.
type Kernel struct {
	Host string
	PID  int
	// Stalls has, for each Interval from Start on, the time for which some thread of the rank was
	// runnable and none was running. Start is on the host's CLOCK_MONOTONIC.
	Start, Interval time.Duration
	Stalls          []time.Duration
	Retransmissions int
}

type kernelView struct {
	Version int
	Ranks   []Kernel
}

// WriteKernel puts in dir what this process has seen of ranks, as kernel-HOST-PID.json, since the
// commands of one job may share the folder. A reader finds either the old file or the new.
func WriteKernel(dir, host string, ranks []Kernel) error {
	path := filepath.Join(dir, fmt.Sprintf("kernel-%s-%d.json", url.PathEscape(host), os.Getpid()))
	return trace.WriteJSON(path, kernelView{kernelVersion, ranks})
}

// ReadKernel returns the kernel views in dir, or nothing if there is none.
func ReadKernel(dir string) (all []Kernel, err error) {
	paths, err := listFiles(dir, kernelName.MatchString)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		ranks, err := readFile(path, decodeKernel)
		if err != nil {
			return nil, err
		}
		all = append(all, ranks...)
	}
	return all, nil
}

func decodeKernel(text []byte) ([]Kernel, error) {
	var view kernelView
	_, err := jsonlimit.Check(text, kernelLimits)
	if err == nil {
		err = json.Unmarshal(text, &view)
	} else {
		view.Version = versionOf(text)
	}
	switch {
	case view.Version > kernelVersion: // first, as its fields may have other types
		return nil, fmt.Errorf("its format is version %d, and this tryst reads up to %d; use a newer one", view.Version, kernelVersion)
	case err != nil:
		return nil, fmt.Errorf("damaged: %w", err)
	case view.Version < 1:
		return nil, errors.New("not a kernel view: it names no version")
	}
	for _, k := range view.Ranks {
		if !k.valid() {
			return nil, fmt.Errorf("damaged: the numbers of process %d are out of range", k.PID)
		}
	}
	return view.Ranks, nil
}

func (k *Kernel) valid() bool {
	for _, stall := range k.Stalls {
		if stall < 0 || stall > k.Interval {
			return false
		}
	}
	return k.PID > 0 && k.Retransmissions >= 0 && len(k.Stalls) <= MaxStalls &&
		k.Start >= 0 && k.Start <= maxUptime && k.Interval > 0 && k.Interval <= maxUptime/MaxStalls
}
