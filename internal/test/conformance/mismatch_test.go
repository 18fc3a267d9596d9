package conformance

import (
	"fmt"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestMismatchedLengths(t *testing.T) { check(t, mismatchCases) }

// A node of 9 ranks is the smallest in which a long Bcast is cut into blocks.
var mismatchCases = []testCase{
	{name: "collectives whose lengths differ, on 3 ranks", ranks: 3, traits: unchecked, run: lengthsDiffer},
	{name: "collectives whose lengths differ, on 9 ranks", ranks: 9, traits: unchecked | ownWorld, only: underAuto, run: lengthsDiffer},
}

func lengthsDiffer(t *rank, c *engine.Comm) {
	const root, long = 1, 32 << 10
	for _, name := range []string{"Bcast", "Reduce", "Allreduce"} {
		// The collectives' own headers have 17 bytes.
		for _, pair := range [][2]int{{800, 80000}, {long, 17}, {17, long}, {0, long}, {long, long + 1}} {
			for _, odd := range []int{root, c.Size() - 1} {
				size := pair[0]
				if c.Rank() == odd {
					size = pair[1]
				}
				what := fmt.Sprintf("%s of %d bytes, but %d on rank %d", name, pair[0], pair[1], odd)
				dup, buf := t.dup(c), message{c.Rank(), 0, size}.bytes()
				var err error
				maySucceed := false
				switch name {
				case "Bcast":
					err = engine.Bcast(t.ctx, dup, root, buf)
					maySucceed = c.Rank() == root || odd != root && c.Rank() != odd
					if err == nil && maySucceed {
						t.ok(message{root, 0, size}.begins(buf))
					}
				case "Reduce":
					err, maySucceed = engine.Reduce(t.ctx, dup, root, buf, engine.Sum), c.Rank() != root
				default:
					err = engine.Allreduce(t.ctx, dup, buf, engine.Sum)
				}
				if err != nil || !maySucceed {
					t.fails(what, err, engine.ErrMismatch)
				}
				t.fails("a Barrier after "+what, dup.Barrier(t.ctx), engine.ErrMismatch)
			}
		}
	}
}
