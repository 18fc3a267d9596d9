package profile

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tryst/tryst/rendezvous"
)

const (
	// Version is that of the format.
	Version  = 1
	maxClass = 62
	// maxWords is far more than any line needs, and keeps a long line from becoming a longer slice.
	maxWords = 64
	// MaxBytes is the length of the longest profile.
	MaxBytes = 16 << 20
)

// Columns are the words of an entry, after send or recv.
var Columns = []string{"PLACE", "SIZE", "RANK", "FROM", "PROTOCOL", "SENDER-AWAY", "RECEIVER-AWAY", "RECEIVER-LATE"}

type parser struct {
	profile Profile
	line    int
	// The lines on which each keyword, and each entry less its choice, came.
	keywords map[string]int
	entries  map[Entry]int
}

// Parse reads a profile. Its errors begin with name and the line at fault.
func Parse(name string, text []byte) (*Profile, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("%s: a profile has at most %d MiB", name, MaxBytes>>20)
	}
	p := parser{keywords: map[string]int{}, entries: map[Entry]int{}}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		p.line++
		if err := p.parseLine(line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, p.line, err)
		}
	}
	switch {
	case len(p.keywords) == 0:
		return nil, fmt.Errorf("%s:1: the profile is empty", name)
	case p.keywords["end"] == 0:
		return nil, fmt.Errorf(`%s:%d: the profile is cut off: its last line must be "end"`, name, p.line)
	}
	return &p.profile, nil
}

func (p *parser) parseLine(line string) error {
	words, err := split(line)
	switch {
	case err == nil && len(words) == 0:
		return nil
	case len(p.keywords) == 0:
		p.keywords["tryst"] = p.line
		return checkVersion(words)
	case err != nil:
		return err
	case p.keywords["end"] != 0:
		return fmt.Errorf(`there is more after the "end" of line %d`, p.keywords["end"])
	}
	keyword, values := strings.ToLower(words[0]), words[1:]
	if earlier := p.keywords[keyword]; earlier != 0 {
		return fmt.Errorf("line %d has %q already", earlier, keyword)
	}
	switch keyword {
	case "build", "machine", "ranks":
		p.keywords[keyword] = p.line
		return p.parseHeader(keyword, values)
	case "send", "recv", "end":
		for _, header := range []string{"build", "machine", "ranks"} {
			if p.keywords[header] == 0 {
				return fmt.Errorf("a line with %q must come before this one", header)
			}
		}
		if keyword != "end" {
			return p.parseEntry(keyword == "send", values)
		}
		if p.keywords[keyword] = p.line; len(values) > 0 {
			return errors.New(`"end" stands alone on its line`)
		}
		return nil
	}
	return fmt.Errorf("%.40q is not one of build, machine, ranks, send, recv and end", words[0])
}

// split returns the words before a comment. One in double quotes is a Go string.
func split(line string) (words []string, err error) {
	for {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			return words, nil
		}
		if len(words) == maxWords {
			return nil, fmt.Errorf("the line has over %d words", maxWords)
		}
		word := line
		if line[0] == '"' {
			if word, err = strconv.QuotedPrefix(line); err != nil {
				return nil, fmt.Errorf("%.40q has no closing quote, or a stray backslash", line)
			}
			line = line[len(word):]
			word, _ = strconv.Unquote(word) // QuotedPrefix has checked it
		} else {
			if end := strings.IndexFunc(line, func(r rune) bool { return r == '#' || unicode.IsSpace(r) }); end >= 0 {
				word = line[:end]
			}
			line = line[len(word):]
		}
		words = append(words, word)
	}
}

func checkVersion(words []string) error {
	if len(words) != 3 || !strings.EqualFold(words[0]+" "+words[1], "tryst profile") {
		return fmt.Errorf(`this is no profile, which is UTF-8 text that begins with "tryst profile %d"`, Version)
	}
	n, err := number("the version", words[2], 1, math.MaxInt)
	if n > Version {
		return fmt.Errorf("the profile has version %d, and this tryst reads version %d; update tryst, or make the profile again", n, Version)
	}
	return err
}

func (p *parser) parseHeader(keyword string, values []string) (err error) {
	switch {
	case len(values) != 1:
		return fmt.Errorf("%s takes one value, in double quotes if it has spaces, and has %d", keyword, len(values))
	case keyword == "build":
		p.profile.Build = values[0]
	case keyword == "machine":
		p.profile.Machine = values[0]
	default:
		p.profile.Ranks, err = number("ranks", values[0], 1, math.MaxInt)
	}
	return err
}

func (p *parser) parseEntry(sends bool, words []string) (err error) {
	if len(words) != len(Columns) {
		return fmt.Errorf("the entry has %d values and needs %d: %s", len(words), len(Columns), strings.Join(Columns, " "))
	}
	e := Entry{Sends: sends, Rank: EveryRank}
	colon := strings.LastIndexByte(words[0], ':')
	if colon < 0 {
		return fmt.Errorf("PLACE is %.40q, and must be a file and line, such as heat/heat.go:42", words[0])
	}
	e.File = words[0][:colon]
	if e.Line, err = number("the line of PLACE", words[0][colon+1:], 0, math.MaxInt); err != nil {
		return err
	}
	if e.Class, err = parseClass(words[1]); err != nil {
		return err
	}
	if !strings.EqualFold(words[2], "all") {
		if e.Rank, err = number("RANK", words[2], 0, p.profile.Ranks-1); err != nil {
			return fmt.Errorf("%w, or all", err)
		}
	}
	if e.From, err = number("FROM", words[3], 0, math.MaxInt); err != nil {
		return err
	}
	if earlier := p.entries[e]; earlier != 0 {
		return fmt.Errorf("line %d is about the same calls", earlier)
	}
	p.entries[e] = p.line
	if e.Protocol, err = parseProtocol(words[4]); err != nil {
		return err
	}
	for i, d := range []*time.Duration{&e.SenderAway, &e.ReceiverAway, &e.ReceiverLate} {
		if *d, err = time.ParseDuration(words[5+i]); err != nil || *d < 0 && d != &e.ReceiverLate {
			return fmt.Errorf("%s is %.40q, and must be a time such as 250us or 1.5ms", Columns[5+i], words[5+i])
		}
	}
	p.profile.Entries = append(p.profile.Entries, e)
	return nil
}

func number(what, word string, least, most int) (int, error) {
	n, err := strconv.Atoi(word)
	switch {
	case err == nil && n >= least && n <= most:
		return n, nil
	case most == math.MaxInt:
		return 0, fmt.Errorf("%s is %.40q, and must be a whole number from %d up", what, word, least)
	}
	return 0, fmt.Errorf("%s is %.40q, and must be a whole number from %d to %d", what, word, least, most)
}

func parseClass(word string) (int, error) {
	// The number leaves one class for each unit. A word that has none is the name of no class.
	n, _ := strconv.Atoi(strings.TrimRightFunc(word, unicode.IsLetter))
	for class := Class(n); class <= maxClass; class += 10 {
		if strings.EqualFold(word, ClassName(class)) {
			return class, nil
		}
	}
	return 0, fmt.Errorf("SIZE is %.40q, and must be a power of two in its largest unit, such as 512KiB or 1MiB", word)
}

func parseProtocol(word string) (rendezvous.Protocol, error) {
	var names []string
	for _, protocol := range rendezvous.Forceable() {
		if strings.EqualFold(word, protocol.String()) {
			return protocol, nil
		}
		names = append(names, protocol.String())
	}
	return 0, fmt.Errorf("PROTOCOL is %.40q, and must be one of %s", word, strings.Join(names, ", "))
}
