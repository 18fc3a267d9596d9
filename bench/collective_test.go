package bench

import (
	"testing"

	"github.com/tryst/tryst/engine"
)

// Rank 0 spoils the last byte of what it gives, or of what it gives to the last rank.
func TestCollectiveValidationCatchesCorruption(t *testing.T) {
	const ranks, size = 3, 20_004
	runRanks(t, ranks, func(t *testing.T, c *engine.Comm) {
		for _, kind := range []Kind{Allreduce, Bcast, Alltoall, Scan, Exscan, ReduceScatter, Iallreduce, Ibcast} {
			m, err := newMember(c, Case{Kind: kind, Size: size})
			if err != nil {
				t.Fatal(err)
			}
			if m.rewrite(); m.check() == nil && (!kind.broadcasts() && kind != Scan || c.Rank() != 0) {
				t.Errorf("%s passes without the call", kind)
			}
			if c.Rank() == 0 && kind == Alltoall {
				m.out[ranks-1][size-1] ^= 1
			} else if c.Rank() == 0 {
				m.in[size-1] ^= 1
			}
			if _, err := m.call(t.Context()); err != nil {
				t.Fatal(err)
			}
			spoilt := c.Rank() == ranks-1 || kind != Alltoall && kind != ReduceScatter && (kind != Exscan || c.Rank() > 0)
			if err := m.check(); (err != nil) != spoilt {
				t.Errorf("%s: got %v", kind, err)
			}
		}
	})
}
