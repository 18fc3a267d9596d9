package suite

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/internal/tool/jsonlimit"
)

// maxBaselineBytes holds the report of a fabric of a thousand hosts.
const maxBaselineBytes = 256 << 20

// baselineLimits has every slice and map of a Report.
var baselineLimits = func() (limits []jsonlimit.Limit) {
	for most, keys := range map[int][]string{
		1 << 21: {"links", "hosts", "counters"},
		1 << 18: {"ranks", "findings", "devices", "unread"},
		1 << 14: {
			"rows", "overlaps", "cells", "forced", "collectives", "scales", "contests", "protocols", "moved", "peers",
			"rails", "untested", "tails", "histogram", "loads", "transports", "congestion", "intervals", "changes",
		},
	} {
		for _, key := range keys {
			limits = append(limits, jsonlimit.Limit{Key: key, Most: most})
		}
	}
	return limits
}()

// ReadBaseline reads what --json has printed, and refuses it unless a run of b with these
// options on that many ranks can be compared with it.
func (b Benchmark) ReadBaseline(path string, o Options, ranks int) (*Report, error) {
	r, err := readReport(path)
	if err == nil {
		err = b.checkBaseline(r, o, ranks)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %q as a baseline: %w", path, err)
	}
	return r, nil
}

func readReport(path string) (*Report, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, errors.Unwrap(err)
	case !info.Mode().IsRegular(): // A pipe could not be read again by rank 0.
		return nil, errors.New("it is not a regular file")
	case info.Size() == 0:
		return nil, errors.New("it is empty")
	case info.Size() > maxBaselineBytes:
		return nil, fmt.Errorf("it is larger than the limit of %s", bench.FormatSize(maxBaselineBytes))
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if _, err := jsonlimit.Check(text, baselineLimits); err != nil {
		return nil, err
	}
	var r Report
	if err := json.Unmarshal(text, &r); err != nil {
		return nil, fmt.Errorf("it is not the whole output of one run with --json: %w", err)
	}
	return &r, nil
}

// checkBaseline lets the transport, the protocol and the length of the run differ. Those are what
// a user may want to compare, or do not change what a time means.
func (b Benchmark) checkBaseline(r *Report, o Options, ranks int) error {
	switch old := r.Options; {
	case r.Benchmark == "":
		return errors.New("it is not the output of tryst bench")
	case r.Format != formatVersion:
		return fmt.Errorf("it has format %d, and this tryst reads format %d", r.Format, formatVersion)
	case r.Benchmark != b.Name:
		return fmt.Errorf("it is of the benchmark %q, not of %s", r.Benchmark, b.Name)
	case len(r.Ranks) != ranks:
		return fmt.Errorf("it was measured on %d ranks, not on %d", len(r.Ranks), ranks)
	case old.Sizes != o.Sizes:
		return fmt.Errorf("it was measured with -m %s, not with -m %s", &old.Sizes, &o.Sizes)
	}
	stored, asked := flagsOf(r.Options), flagsOf(o)
	for i := range stored {
		if stored[i] != asked[i] {
			return fmt.Errorf("it was measured with %s, not with %s", stored[i], asked[i])
		}
	}

	if b.Kind == bench.AllToAll && o.Time == 0 {
		return errors.New("with --time 0 there are no times to compare")
	}
	timings := r.Timings()
	if len(timings) == 0 {
		return errors.New("it has no times")
	}
	sizes := []int{o.Sizes.Min, o.Sizes.Max}
	if b.growth > 0 {
		sizes = o.Sizes.List(b.growth)
	}
	for _, t := range timings {
		// A round trip takes less than a day, and the bound keeps a limit finite.
		if !(t.Median > 0 && t.Median < 1e11) || !slices.Contains(sizes, t.Size) && t.Size != o.Sizes.Max {
			return fmt.Errorf("its result %q cannot be from such a run", t.name())
		}
	}
	for _, size := range sizes {
		if b.growth > 0 && !slices.ContainsFunc(timings, func(t Timing) bool { return t.Size == size }) {
			return fmt.Errorf("it has no result for size %d", size)
		}
	}
	return nil
}

// flagsOf lists the other options that change what is timed.
func flagsOf(o Options) []string {
	return []string{
		fmt.Sprint("--window-size ", o.Window), fmt.Sprint("--goroutines ", o.Goroutines), fmt.Sprint("--load-size ", o.LoadSize),
		fmt.Sprint("--alloc=", o.Alloc), fmt.Sprint("--validation=", o.Validate), fmt.Sprint("--fresh=", o.Fresh || o.Validate),
	}
}
