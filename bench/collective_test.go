package bench

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestCollectivesReportEverySize(t *testing.T) {
	for kind, sizes := range map[Kind]Sizes{Allreduce: {12, 24 << 10}, Bcast: {0, 16 << 10}, Alltoall: {0, 16 << 10}, Barrier: {}} {
		for _, ranks := range []int{2, 5} {
			t.Run(fmt.Sprint(kind, " on ", ranks), func(t *testing.T) {
				b := named(t, string(kind))
				o := tiny(b, sizes)
				o.Alloc, o.Validate = ranks == 2, ranks != 2
				r := run(t, b, o, ranks)
				if len(r.Collectives) != len(sizes.list(2)) || len(r.Ranks) != ranks || r.Ranks[ranks-1].Transport == "" {
					t.Fatalf("%d sizes, from ranks %+v", len(r.Collectives), r.Ranks)
				}
				const rounding = 1e-6
				for _, c := range r.Collectives {
					if c.Time.Samples != o.Iterations || c.Min <= 0 || c.Min > c.Time.Mean+rounding || c.Time.Mean > c.Max+rounding {
						t.Errorf("got %+v", c)
					}
				}
			})
		}
	}
}

func TestCollectivesPrintAndPlot(t *testing.T) {
	for name, want := range map[string]string{
		"bcast":   "# Size Avg Latency(us) Min Latency(us) Max Latency(us) Iterations Median(us) P99(us) Spread(%) 65536 2.500 1.000 3.000 5 2.000",
		"barrier": "# Avg Latency(us) Min Latency(us) Max Latency(us) Iterations Median(us) P99(us) Spread(%) 2.500 1.000 3.000 5 2.000",
	} {
		b := named(t, name)
		r := sampleReport(b)
		var text strings.Builder
		if err := errors.Join(b.WriteText(&text, r), r.WriteBenchstat(&text)); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(strings.Fields(text.String()), " "); !strings.Contains(got, want) || !strings.Contains(got, "/size=65536 5 2000.00 ns/op") {
			t.Errorf("got\n%s", &text)
		}
		checkPlot(t, b, r, "plot.svg", "64KiB")
	}
}

// Rank 0 spoils the last byte of what it gives, or of what it gives to the last rank.
func TestCollectiveValidationCatchesCorruption(t *testing.T) {
	const ranks, size = 3, 20_004
	runRanks(t, ranks, func(t *testing.T, c *engine.Comm) {
		for _, kind := range []Kind{Allreduce, Bcast, Alltoall} {
			m, err := newMember(c, Case{Kind: kind, Size: size})
			if err != nil {
				t.Fatal(err)
			}
			if m.rewrite(); m.check() == nil && (kind != Bcast || c.Rank() != 0) {
				t.Errorf("%s passes without the call", kind)
			}
			if c.Rank() == 0 && kind == Alltoall {
				m.out[ranks-1][size-1] ^= 1
			} else if c.Rank() == 0 {
				m.in[size-1] ^= 1
			}
			if err := m.call(t.Context()); err != nil {
				t.Fatal(err)
			}
			if err := m.check(); (err != nil) != (kind != Alltoall || c.Rank() == ranks-1) {
				t.Errorf("%s: got %v", kind, err)
			}
		}
	})
}
