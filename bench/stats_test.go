package bench

import (
	"math"
	"slices"
	"strings"
	"testing"
)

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
		if err := sizes.Set(text); (err != nil) != (want == nil) || err == nil && !slices.Equal(sizes.List(2), want) {
			t.Errorf("%q: got %v, %v; want %v", text, sizes.List(2), err, want)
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
		"b:75%,a:25%": Shares(map[string]uint64{"a": 1, "b": 3}),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
