package jsonlimit

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

var limits = []Limit{{"Rows", 3}, {"Cells", 4}, {"Names", 2}}

// outcomes has the number of elements in each text, or its error.
var outcomes = map[string]string{
	`{"Rows":[ ],"Names":{ },"Other":[1,2,3,4,5]}`:          "0",
	`{"Rows":[{"A":1,"B":[1,2,3,4]},{},null]}`:              "3",
	`{"Rows":[{"Cells":[[1],[2]]}],"Names":{"a":1,"b":22}}`: "7",
	`{"Rows":["\",[,\\","{,,,"],"x":"\"Rows\":[1,2,3,4]"}`:  "2",
	`]}]{"Rows":[1,"`: "2",

	`{"Rows":[{},{},{},{}]}`:                       "Rows has over 3 elements",
	"{\"Rows\"\n:\t[0,null,\"\",[]]}":              "Rows has over 3 elements",
	`{"Rows":[{},{}],"Rows":[{},{}]}`:              "Rows has over 3 elements",
	`{"ROWS":[{},{}],"rowſ":[{},{}]}`:              "Rows has over 3 elements",
	`{"x":"\\","Rows":[{},{},{},{}]}`:              "Rows has over 3 elements",
	`{"Rows":[{"Cells":[[1,2]]},{"Cells":[[3]]}]}`: "Cells has over 4 elements",
	`{"Names":{"a":1,"b":2,"c":3}}`:                "Names has over 2 elements",
	`{"\u0052ows":[{},{},{},{}]}`:                  "the key of an array or object has a backslash",
	strings.Repeat("[", maxDepth):                  "0",
	strings.Repeat(`[{"a":`, maxDepth/2) + "[":     "its values are nested over 32 deep",
}

func TestCheck(t *testing.T) {
	for text, want := range outcomes {
		elements, err := Check([]byte(text), limits)
		got := fmt.Sprint(elements)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func FuzzDecoderStoresNoMoreThanWasCounted(f *testing.F) {
	for text := range outcomes {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		counted, err := Check(text, limits)
		if err != nil {
			return
		}
		var table struct {
			Rows  []struct{ Cells [][]int }
			Names map[string]int
		}
		_ = json.Unmarshal(text, &table) // it goes on storing after a value of the wrong type
		stored := len(table.Rows) + len(table.Names)
		for _, row := range table.Rows {
			for _, cell := range row.Cells {
				stored += 1 + len(cell)
			}
		}
		if stored > counted {
			t.Errorf("%d elements were counted, and the decoder stored %+v", counted, table)
		}
	})
}
