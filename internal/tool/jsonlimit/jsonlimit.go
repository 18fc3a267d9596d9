// Package jsonlimit bounds what a JSON text may make encoding/json allocate.
//
// A limit on the text's length does not do that: the three bytes of "{}," become a whole struct.
// So a reader has the text's elements counted first, which allocates nothing for them.
//
// It is a part of the tryst command, not API.
package jsonlimit

import (
	"bytes"
	"errors"
	"fmt"
)

// maxDepth is far more nesting than any of our formats has.
const maxDepth = 32

// A Limit bounds the arrays and objects that are the values of Key, anywhere in a text. Together
// they have Most elements at most, those of arrays that lie directly in them included.
type Limit struct {
	Key  string
	Most int
}

// unlimited is the index of no Limit.
const unlimited = -1

// Check returns how many elements of text fall under limits, or an error as soon as one is passed.
// A format needs a Limit for each of its slices and maps; the decoder skips other keys.
//
// Check does not validate text. The decoder does that before it stores anything.
func Check(text []byte, limits []Limit) (elements int, err error) {
	var (
		counts   = make([]int, len(limits))
		open     = []int{unlimited} // the limit of each enclosing value, and first that of the text
		previous byte               // the first byte of the last token
		key      []byte             // the last string, until it has been looked up
	)
	for i := 0; i < len(text); i++ {
		c, limit := text[i], open[len(open)-1]
		if c <= ' ' {
			continue
		}
		closes := c == ']' || c == '}'
		if limit != unlimited && !closes && (previous == '[' || previous == '{' || previous == ',') {
			elements++
			counts[limit]++
			if l := limits[limit]; counts[limit] > l.Most {
				return 0, fmt.Errorf("%s has over %d elements", l.Key, l.Most)
			}
		}
		switch {
		case c == '"':
			key = stringAt(text[i+1:])
			i += len(key) + 1
		case closes:
			open = open[:max(len(open)-1, 1)]
		case c != '[' && c != '{':
		case len(open) > maxDepth:
			return 0, fmt.Errorf("its values are nested over %d deep", maxDepth)
		case previous == ':':
			if limit, err = find(limits, key); err != nil {
				return 0, err
			}
			open, key = append(open, limit), nil
		case c == '[':
			open = append(open, limit)
		default:
			open = append(open, unlimited)
		}
		previous = c
	}
	return elements, nil
}

// stringAt returns the text before the first quote that is not escaped.
func stringAt(text []byte) []byte {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return text[:i]
		}
	}
	return text
}

// find returns the index of key's limit. It must match every spelling that the decoder does, so it
// ignores case, and refuses the escapes that no encoder puts in a field's name.
func find(limits []Limit, key []byte) (int, error) {
	if bytes.IndexByte(key, '\\') >= 0 {
		return 0, errors.New("the key of an array or object has a backslash")
	}
	for i, l := range limits {
		if bytes.EqualFold(key, []byte(l.Key)) {
			return i, nil
		}
	}
	return unlimited, nil
}
