package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// sampleReport is made up: its figures are not measurements.
func sampleReport(b Benchmark) *Report {
	r := &Report{
		Format: formatVersion, Benchmark: b.Name, Go: "go1.26", Arch: "amd64", Protocol: "auto", Options: b.Defaults,
		Ranks: []Rank{{"a", "3", 1, 1, "shm", "memfd"}, {"a", "4", 1, 0, "shm", "memfd"}},
	}
	const size = 64 << 10
	time := Summary{5, 2.5, 2, 4, 10}
	path := Path{map[string]uint64{"cooperative": 5}, map[string]uint64{"relay": 5 * size}}
	switch b.Name {
	case "overlap":
		r.Overlaps = []Overlap{{size, time, Hiding{time, 0, path}, Hiding{time, 0, path}}}
	case "scenarios":
		r.Cells = []Cell{{"together", size, Trial{"auto", time, time, time, path}, []Trial{{"cooperative", time, time, time, path}}, "cooperative", 0, 3}}
	case "bcast", "barrier":
		r.Collectives = []Collective{{size, time, 1, 3}}
	default:
		r.Rows = []Row{{size, 4, time, 400_000, 26214.4, path}}
	}
	return r
}

// Files that users have stored must stay readable, so the sample changes only with formatVersion.
func TestJSONMatchesItsSample(t *testing.T) {
	r := sampleReport(named(t, "bw"))
	r.Overlaps, r.Cells = sampleReport(named(t, "overlap")).Overlaps, sampleReport(named(t, "scenarios")).Cells
	r.Collectives = sampleReport(named(t, "bcast")).Collectives
	var got bytes.Buffer
	if err := r.WriteJSON(&got); err != nil {
		t.Fatal(err)
	}
	want, err := os.ReadFile("testdata/format1.json")
	if err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("differs from the sample (%v):\n%s", err, &got)
	}
	var read Report
	if err := json.Unmarshal(want, &read); err != nil || !reflect.DeepEqual(&read, r) {
		t.Errorf("the sample reads as %+v, %v", read, err)
	}
}

func TestHeadersSayWhatApplies(t *testing.T) {
	for name, checked := range map[string]bool{"bcast": true, "barrier": false} {
		b := named(t, name)
		r := sampleReport(b)
		r.Check = checked
		var text strings.Builder
		if err := errors.Join(b.WriteText(&text, r), r.WriteBenchstat(&text)); err != nil {
			t.Fatal(err)
		}
		for part, want := range map[string]bool{"# TRYST_CHECK is on": checked, "\ncheck: on\n": checked, "; data: cached": name != "barrier"} {
			if strings.Contains(text.String(), part) != want {
				t.Errorf("%s: want %q to show: %v, in\n%s", name, part, want, &text)
			}
		}
	}
}

func TestFollow(t *testing.T) {
	want := sampleReport(named(t, "latency"))
	var events bytes.Buffer
	for _, e := range []Event{{Done: 0, Total: 1}, {Done: 1, Total: 1}, {Report: want}} {
		if err := e.Write(&events); err != nil {
			t.Fatal(err)
		}
	}
	whole := events.String()
	var steps []int
	progress := func(done, _ int) { steps = append(steps, done) }
	if got, err := Follow(&events, progress); err != nil || !reflect.DeepEqual(got, want) || !slices.Equal(steps, []int{0, 1}) {
		t.Errorf("got %+v, %v, after steps %v", got, err, steps)
	}
	for _, broken := range []string{"", "hello", whole[:len(whole)/2]} {
		if _, err := Follow(strings.NewReader(broken), progress); err == nil {
			t.Errorf("no error for %q", broken)
		}
	}
}

func TestSummarize(t *testing.T) {
	samples := []float64{1110} // an outlier in the place of 100
	for i := range 100 {
		samples = append(samples, float64(i))
	}
	got := Summarize(samples)
	if got.Samples != 101 || got.Mean != 60 || got.Median != 50 || math.Abs(got.P99-99)+math.Abs(got.Spread-80) > 1e-9 {
		t.Errorf("got %+v", got)
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string][]int{
		"2:8": {2, 4, 8}, "0:2": {0, 1, 2}, "8": {4, 8}, ":8": {4, 8}, "16:": {16, 32}, "3:13": {3, 6, 12},
		"1k:2K": {1024, 2048}, "1G:1024M": {1 << 30}, "512B:1KiB": {512, 1024}, "1MB": nil, "K": nil,
		"": nil, ":": nil, "x": nil, "-1:4": nil, "1:2:3": nil, "2G": nil, "1.5K": nil,
	} {
		sizes := Sizes{4, 32}
		if err := sizes.Set(text); (err != nil) != (want == nil) || err == nil && !slices.Equal(sizes.list(2), want) {
			t.Errorf("%q: got %v, %v; want %v", text, sizes.list(2), err, want)
		}
	}
}

func TestSettled(t *testing.T) {
	later := map[string]uint64{"a": 20, "b": 8, "x": 1}
	for choices, want := range map[string]int{
		"aaaaaaaa":         0,
		"abababab":         0, // both are lasting
		"xxxaaaaaaaa":      3,
		"xxaaaxaaaa":       2, // one stray
		"aaxxaaaaaaaa":     4,
		"xxxxxxxxxxxxaaaa": SettleLimit,
	} {
		if got := settled(strings.Split(choices, ""), later); got != want {
			t.Errorf("%s: got %d, want %d", choices, got, want)
		}
	}
}

func TestAutoIsClose(t *testing.T) {
	trial := func(micros float64) Trial { return Trial{Total: Summary{Median: micros}} }
	for _, test := range []struct {
		auto, best float64
		want       bool
	}{{109, 100, true}, {111, 100, false}, {2.9, 2, true}, {3.1, 2, false}} {
		cell := Cell{Auto: trial(test.auto), Forced: []Trial{trial(500), trial(test.best)}}
		if cell.AutoIsClose() != test.want {
			t.Errorf("%+v: got the opposite", test)
		}
	}
}

func TestFormatting(t *testing.T) {
	for want, got := range map[string]string{
		"0-2,5,7-8":   FormatCPUs([]int{0, 1, 2, 5, 7, 8}),
		"1536B":       FormatSize(1536),
		"4MiB":        FormatSize(4 << 20),
		"0.123":       FormatFigure(0.1234),
		"12.3":        FormatFigure(12.34),
		"1234":        FormatFigure(1234.1),
		"b:75%,a:25%": shares(map[string]uint64{"a": 1, "b": 3}),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
