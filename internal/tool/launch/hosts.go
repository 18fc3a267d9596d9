package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tryst/tryst/internal/settings"
)

const (
	maxHostfile = 16 << 20
	// maxEntry is far more than a user, a host and its slots take. Blanks between words count as one.
	maxEntry  = 1024
	hostForms = "write HOST, HOST:N or HOST slots=N"
)

var (
	// No name that passes these is an option to ssh, or means anything to a shell.
	hostName = regexp.MustCompile(`^\w[\w.-]*$`)
	userName = regexp.MustCompile(`^\w[\w.@-]*$`)

	spacedSign = regexp.MustCompile(` ?= ?| : ?|: (\d+( |$))`)
	lineEnds   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// A Host is a machine to run ranks on.
type Host struct {
	User, Name string
	Slots      int
	Counted    bool // Slots was stated; otherwise it is how often the host was named
}

// String is the host as ssh takes it.
func (h Host) String() string {
	if h.User == "" {
		return h.Name
	}
	return h.User + "@" + h.Name
}

// ReadHosts reads a hostfile of Open MPI's or MPICH's, or a list with commas. A host
// that is named again gains slots, and keeps its place.
func ReadHosts(r io.Reader) ([]Host, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxHostfile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxHostfile {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxHostfile>>20)
	}
	lines := lineEnds.Replace(string(text))
	count := 0
	for range hostEntries(lines) {
		count++
	}
	if count > settings.MaxSize {
		return nil, fmt.Errorf("it names hosts over %d times, which is the most ranks that a job has", settings.MaxSize)
	}
	var hosts []Host
	places := map[[2]string]int{}
	for number, entry := range hostEntries(lines) {
		h, err := parseHost(entry)
		if err != nil && strings.Contains(lines, "\n") {
			return nil, fmt.Errorf("line %d: %w", number, err)
		} else if err != nil {
			return nil, err
		}
		key := [2]string{h.User, strings.ToLower(h.Name)}
		if i, seen := places[key]; seen {
			hosts[i].Slots += h.Slots
			hosts[i].Counted = hosts[i].Counted || h.Counted
		} else {
			places[key], hosts = len(hosts), append(hosts, h)
		}
	}
	if len(hosts) == 0 {
		return nil, errors.New("it names no host; " + hostForms)
	}
	return hosts, nil
}

// hostEntries yields each entry that is not blank, with the number of its line.
func hostEntries(lines string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(lines) {
			number++
			line, _, _ = strings.Cut(line, "#")
			for entry := range strings.SplitSeq(line, ",") {
				entry = strings.TrimSpace(entry)
				if entry != "" && !yield(number, entry) {
					return
				}
			}
		}
	}
}

// singleSpaced returns the words of entry with one space between them.
func singleSpaced(entry string) (string, error) {
	var words []string
	length := 0
	for word := range strings.FieldsSeq(entry) {
		if length+len(word) > maxEntry {
			return "", fmt.Errorf("%.80q is over %d bytes long; %s, with a comma or a new line between hosts", entry, maxEntry, hostForms)
		}
		words, length = append(words, word), length+len(word)+1
	}
	return strings.Join(words, " "), nil
}

// parseHost takes an entry that is not blank.
func parseHost(entry string) (Host, error) {
	entry, err := singleSpaced(entry)
	if err != nil {
		return Host{}, err
	}
	words := strings.Fields(spacedSign.ReplaceAllStringFunc(entry, func(sign string) string {
		return strings.Replace(strings.TrimLeft(sign, " "), " ", "", 1)
	}))
	h, count, err := parseDestination(words[0])
	if err != nil {
		return h, err
	}
	var most string
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		switch name = strings.ReplaceAll(strings.ToLower(name), "-", "_"); {
		case name == "slots" && count != "":
			return h, fmt.Errorf("%.80q gives the number of slots twice", entry)
		case name == "slots" && value != "":
			count = value
		case name == "max_slots" && value != "":
			most = value
		default:
			return h, fmt.Errorf("%.80q after %s is not understood; %s, with a comma or a new line between hosts", word, h, hostForms)
		}
	}
	count = cmp.Or(count, most)
	h.Counted = count != ""
	if h.Slots, err = strconv.Atoi(cmp.Or(count, "1")); err != nil || h.Slots < 0 || h.Slots > settings.MaxSize {
		return h, fmt.Errorf("the slots of %s must be a whole number from 0 to %d, not %.80q", h, settings.MaxSize, count)
	}
	return h, nil
}

// parseDestination splits [USER@]HOST[:COUNT]. An IPv6 address with a count is in brackets.
func parseDestination(word string) (h Host, count string, err error) {
	h.Name = word
	if at := strings.LastIndexByte(word, '@'); at >= 0 {
		if h.User, h.Name = word[:at], word[at+1:]; !userName.MatchString(h.User) {
			return h, "", fmt.Errorf("%.80q is not a user's name", h.User)
		}
	}
	if colon := strings.LastIndexByte(h.Name, ':'); colon >= 0 && colon < len(h.Name)-1 && !isAddress(h.Name) && !strings.HasSuffix(h.Name, "]") {
		h.Name, count = h.Name[:colon], h.Name[colon+1:]
	}
	if len(h.Name) > 2 && h.Name[0] == '[' && strings.HasSuffix(h.Name, "]") && isAddress(h.Name[1:len(h.Name)-1]) {
		h.Name = h.Name[1 : len(h.Name)-1]
	}
	switch {
	case isAddress(h.Name):
	case strings.Contains(h.Name, "[") && !strings.Contains(h.Name, ":"):
		return h, "", fmt.Errorf("%.80q is not a host; list a range of hosts one by one, as scontrol show hostnames does", word)
	case !hostName.MatchString(h.Name), strings.Trim(h.Name, "0123456789.") == "": // ssh would take 4 for 0.0.0.4
		return h, "", fmt.Errorf("%.80q is not a host's name or address; %s", word, hostForms)
	}
	return h, count, nil
}

func isAddress(name string) bool {
	address, err := netip.ParseAddr(name)
	return err == nil && (address.Zone() == "" || hostName.MatchString(address.Zone()))
}
