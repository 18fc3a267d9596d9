package bench

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

const maxSize = 1 << 30

// Sizes is a range of message lengths in bytes. It is a flag value.
type Sizes struct {
	Min int `json:"min"`
	Max int `json:"max"`
}

// Set reads "MIN:MAX", "MIN:", ":MAX" or "MAX". What is left out stays as it was.
func (s *Sizes) Set(text string) error {
	low, high, ranged := strings.Cut(text, ":")
	if !ranged {
		low, high = "", text
	}
	var err error
	if low != "" {
		if s.Min, err = parseSize(low); err != nil {
			return err
		}
	}
	if high != "" || low == "" {
		s.Max, err = parseSize(high)
	}
	return err
}

func (s *Sizes) String() string { return fmt.Sprintf("%d:%d", s.Min, s.Max) }

// Type names the value in a command's help.
func (s *Sizes) Type() string { return "[MIN:]MAX" }

// unitShifts has the units that FormatSize writes, and their initials. It has no MB, which here is 10⁶ bytes.
var unitShifts = map[string]int{"": 0, "B": 0, "K": 10, "KIB": 10, "M": 20, "MIB": 20, "G": 30, "GIB": 30}

func parseSize(text string) (int, error) {
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	shift, known := unitShifts[strings.ToUpper(text[len(digits):])]
	n, err := strconv.Atoi(digits)
	if err != nil || !known || n < 0 || n > maxSize>>shift {
		return 0, fmt.Errorf("%q is not a size from 0 to 1G, such as 512, 64K or 4M", text)
	}
	return n << shift, nil
}

// List returns Min, and its multiples by powers of factor up to Max.
func (s *Sizes) List(factor int) []int {
	var sizes []int
	for size := s.Min; size <= s.Max; size = max(1, size*factor) {
		sizes = append(sizes, size)
	}
	return sizes
}

// FormatSize writes a number of bytes in the largest binary unit that divides it.
func FormatSize(bytes int) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for len(units) > 1 && bytes > 0 && bytes%1024 == 0 {
		bytes, units = bytes/1024, units[1:]
	}
	return strconv.Itoa(bytes) + units[0]
}

// FormatFigure writes a time or a rate with about three digits, and never an exponent.
func FormatFigure(x float64) string {
	decimals := 0
	for limit := 100.0; x < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}

// A Size is one length in bytes. It is a flag value.
type Size int

// Set reads a number, which may end in a unit.
func (s *Size) Set(text string) error {
	n, err := parseSize(text)
	*s = Size(n)
	return err
}

func (s *Size) String() string { return FormatSize(int(*s)) }

// Type names the value in a command's help.
func (s *Size) Type() string { return "SIZE" }
