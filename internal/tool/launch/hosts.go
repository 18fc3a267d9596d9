package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tryst/tryst/internal/settings"
)

const (
	maxHostfile = 16 << 20
	maxExpanded = 4 * maxHostfile
	// maxEntry is far more than a user, a host and its slots take. Blanks between words count as one.
	maxEntry = 1024
	// maxRangedEntry has room for the ranges of a large, scattered allocation.
	maxRangedEntry = 128 << 10
	hostForms      = "write HOST, HOST:N or HOST slots=N"
)

var (
	// No name that passes these is an option to ssh, or means anything to a shell.
	hostName = regexp.MustCompile(`^\w[\w.-]*$`)
	userName = regexp.MustCompile(`^\w[\w.@-]*$`)

	spacedSign = regexp.MustCompile(` ?= ?| : ?|: (\d+( |$))`)
	// A line of Grid Engine's has a host, its slots, a queue and the cores to bind to, which may have commas.
	gridEngineLine = regexp.MustCompile(`^\s*([^\s,]+\s+\d+)\s+([^\s,]+@[^\s,]+|[^\s,]+\s+(UNDEFINED|<NULL>)|[^\s,]+@[^\s,]+\s+\d+,[\d,:]+)\s*$`)
	lineEnds       = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// A Host is a machine to run ranks on.
type Host struct {
	User, Name string
	Slots      int
	Counted    bool   // Slots was stated; otherwise it is how often the host was named
	Port       int    // ssh's, or 0 for its default
	Interface  string // the name or address at which other hosts are to reach its ranks, if any
}

// String is the host as ssh takes it.
func (h Host) String() string {
	if h.User == "" {
		return h.Name
	}
	return h.User + "@" + h.Name
}

// ReadHostfile is ReadHosts for a file.
func ReadHostfile(path string) ([]Host, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadHosts(file)
}

// ReadHosts reads hosts as Open MPI, Hydra, Slurm, PBS, Grid Engine or LSF list them.
// A host that is named again gains slots, and keeps its place.
func ReadHosts(r io.Reader) ([]Host, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxHostfile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxHostfile {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxHostfile>>20)
	}
	lines := lineEnds.Replace(string(text))
	onLine := func(number int, err error) error {
		if strings.Contains(lines, "\n") {
			return fmt.Errorf("line %d: %w", number, err)
		}
		return err
	}
	// Counting comes first, so that a list that is too long is refused before it takes any memory.
	count, length := 0, 0
	for number, entry := range hostEntries(lines) {
		pattern, err := parseEntry(entry)
		if err != nil {
			return nil, onLine(number, err)
		}
		if count += pattern.count(); count > settings.MaxSize {
			return nil, fmt.Errorf("it has more than %d hosts and repeats, which is the most ranks that a job has", settings.MaxSize)
		}
		if length += pattern.count() * pattern.length(); length > maxExpanded {
			return nil, fmt.Errorf("its ranges expand to over the limit of %d MiB", maxExpanded>>20)
		}
	}
	var hosts []Host
	places := map[Host]int{}
	for number, entry := range hostEntries(lines) {
		pattern, _ := parseEntry(entry) // It has passed above.
		for entry := range pattern.expand {
			h, err := parseHost(entry)
			if err != nil {
				return nil, onLine(number, err)
			}
			key := Host{User: h.User, Name: strings.ToLower(h.Name), Port: h.Port}
			if i, seen := places[key]; seen {
				hosts[i].Slots += h.Slots
				hosts[i].Counted = hosts[i].Counted || h.Counted
			} else {
				places[key], hosts = len(hosts), append(hosts, h)
			}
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
			if len(line) <= maxEntry && strings.ContainsAny(line, "@U<") {
				if parts := gridEngineLine.FindStringSubmatch(line); parts != nil {
					line = parts[1]
				}
			}
			for line != "" {
				var entry string
				entry, line = cutEntry(line)
				for entry := range pairs(strings.TrimSpace(entry)) {
					if !yield(number, entry) {
						return
					}
				}
			}
		}
	}
}

// cutEntry cuts at the first comma that is not within a range.
func cutEntry(line string) (entry, rest string) {
	inRange := false
	for i := range len(line) {
		switch line[i] {
		case '[', ']':
			inRange = line[i] == '['
		case ',':
			if !inRange {
				return line[:i], line[i+1:]
			}
		}
	}
	return line, ""
}

// pairs yields each host and its slots from LSF's "a 2 b 3". Any other entry that is not blank it yields whole.
func pairs(entry string) iter.Seq[string] {
	return func(yield func(string) bool) {
		words, paired := 0, true
		for word := range strings.FieldsSeq(entry) {
			if words++; isNumber(word) != (words%2 == 0) {
				paired = false
				break
			}
		}
		if !paired || words%2 == 1 {
			yield(entry)
			return
		}
		var host string
		for word := range strings.FieldsSeq(entry) {
			if !isNumber(word) {
				host = word
			} else if !yield(host + " " + word) {
				return
			}
		}
	}
}

func isNumber(word string) bool { return word != "" && strings.Trim(word, "0123456789") == "" }

func parseEntry(entry string) (hostPattern, error) {
	if len(entry) > maxRangedEntry && strings.Contains(entry, "[") {
		return hostPattern{}, fmt.Errorf("%.80q is over %d KiB long; divide its ranges among several lines", entry, maxRangedEntry>>10)
	}
	return parsePattern(entry)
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
	words := []string{entry}
	if strings.Contains(entry, " ") {
		words = strings.Fields(spacedSign.ReplaceAllStringFunc(entry, func(sign string) string {
			return strings.Replace(strings.TrimLeft(sign, " "), " ", "", 1)
		}))
	}
	h, count, err := parseDestination(words[0])
	if err != nil {
		return h, err
	}
	var most string
	for i, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		if i == 0 && isNumber(word) {
			name, value = "slots", word
		}
		if value == "" {
			name = ""
		}
		switch strings.ReplaceAll(strings.ToLower(name), "-", "_") {
		case "slots", "count", "cpu":
			if count != "" {
				return h, fmt.Errorf("%.80q gives the number of slots twice", entry)
			}
			count = value
		case "max_slots", "slots_max", "max_count", "count_max", "max_cpu", "cpu_max":
			most = value
		case "port":
			if h.Port, err = strconv.Atoi(value); err != nil || h.Port < 1 || h.Port > math.MaxUint16 {
				return h, fmt.Errorf("the port of %s must be a whole number from 1 to %d, not %.80q", h, math.MaxUint16, value)
			}
		case "user", "username", "user_name":
			if h.User = value; !userName.MatchString(value) {
				return h, fmt.Errorf("%.80q is not a user's name", value)
			}
		case "ifhn":
			if h.Interface = value; !hostName.MatchString(value) && !isAddress(value) {
				return h, fmt.Errorf("%.80q is not a host's name or address", value)
			}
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
		return h, "", fmt.Errorf("%.80q is not a range; write one as in node[01-04,07]", word)
	case !hostName.MatchString(h.Name), strings.Trim(h.Name, "0123456789.") == "": // ssh would take 4 for 0.0.0.4
		return h, "", fmt.Errorf("%.80q is not a host's name or address; %s", word, hostForms)
	}
	return h, count, nil
}

func isAddress(name string) bool {
	address, err := netip.ParseAddr(name)
	return err == nil && (address.Zone() == "" || hostName.MatchString(address.Zone()))
}
