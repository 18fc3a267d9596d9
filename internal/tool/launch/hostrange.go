package launch

// This file expands Slurm's ranges of hosts, such as rack[1-2]n[01-04,07].

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tryst/tryst/internal/settings"
)

// bracketed cannot match an IPv6 address, which has colons.
var bracketed = regexp.MustCompile(`\[[\d, -]*\]`)

// A span is the numbers from first to last, padded with zeros to a width.
type span struct{ first, last, width int }

// A hostPattern is texts with a list of spans between each two.
type hostPattern struct {
	texts []string
	spans [][]span
}

func parsePattern(entry string) (p hostPattern, err error) {
	if !strings.Contains(entry, "[") {
		return hostPattern{texts: []string{entry}}, nil
	}
	end := 0
	for _, at := range bracketed.FindAllStringIndex(entry, -1) {
		var spans []span
		for text := range strings.SplitSeq(strings.ReplaceAll(entry[at[0]+1:at[1]-1], " ", ""), ",") {
			from, to, isRange := strings.Cut(text, "-")
			if !isRange {
				to = from
			}
			first, firstErr := strconv.ParseUint(from, 10, 31)
			last, lastErr := strconv.ParseUint(to, 10, 31)
			if firstErr != nil || lastErr != nil || last < first || len(from) > maxEntry {
				return p, fmt.Errorf("%.80q has %.80q, which is not a range of numbers under 2³¹; write one as in node[01-04,07]", entry, text)
			}
			spans = append(spans, span{int(first), int(last), len(from)})
		}
		p.texts, p.spans, end = append(p.texts, entry[end:at[0]]), append(p.spans, spans), at[1]
	}
	p.texts = append(p.texts, entry[end:])
	return p, nil
}

// count stops growing once it is over settings.MaxSize.
func (p hostPattern) count() int {
	product := 1
	for _, spans := range p.spans {
		sum := 0
		for _, s := range spans {
			sum += s.last - s.first + 1
		}
		product = min(product*min(sum, settings.MaxSize+1), settings.MaxSize+1)
	}
	return product
}

// length is about that of the longest entry that p stands for.
func (p hostPattern) length() (bytes int) {
	for _, text := range p.texts {
		bytes += len(text)
	}
	for _, spans := range p.spans {
		bytes += slices.MaxFunc(spans, func(a, b span) int { return a.width - b.width }).width
	}
	return bytes
}

// expand yields each entry that p stands for, with the last range changing fastest.
func (p hostPattern) expand(yield func(string) bool) { p.expandFrom(0, "", yield) }

func (p hostPattern) expandFrom(i int, prefix string, yield func(string) bool) bool {
	prefix += p.texts[i]
	if i == len(p.spans) {
		return yield(prefix)
	}
	for _, s := range p.spans[i] {
		for n := s.first; n <= s.last; n++ {
			if !p.expandFrom(i+1, fmt.Sprintf("%s%0*d", prefix, s.width, n), yield) {
				return false
			}
		}
	}
	return true
}
