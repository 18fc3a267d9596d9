package engine_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

func addWhole(acc, in []int64) { engine.Sum(acc, in) }

func TestScansAndReduceScatterGiveSerialResults(t *testing.T) {
	onOddAndEven(t, func(t *testing.T, c *engine.Comm) {
		for _, n := range []int{0, 1, 11, 9001} {
			for _, op := range []func(acc, in []int64){engine.Sum[int64], addWhole} {
				scan, exscan, whole := ramp(n, c.Rank()+1), ramp(n, c.Rank()+1), ramp(n, c.Rank()+1)
				// The first of several ranks gets nothing.
				start := func(rank int) int { return n - n*(c.Size()-max(rank, min(c.Size()-1, 1)))/max(c.Size()-1, 1) }
				counts := make([]int, c.Size())
				for rank := range counts {
					counts[rank] = start(rank+1) - start(rank)
				}
				must(t, engine.Scan(t.Context(), c, scan, op), engine.Exscan(t.Context(), c, exscan, op))
				part, err := engine.ReduceScatter(t.Context(), c, whole, counts, op)
				must(t, err)
				if !slices.Equal(scan, ramp(n, triangle(c.Rank()+1))) || !slices.Equal(exscan, ramp(n, triangle(c.Rank()))) {
					t.Errorf("a scan of %d is wrong", n)
				}
				from, to := start(c.Rank()), start(c.Rank()+1)
				if !slices.Equal(part, ramp(n, triangle(c.Size()))[from:to]) || !slices.Equal(part, whole[from:to]) {
					t.Errorf("the part of %d is wrong", n)
				}
			}
		}
	})
}

func TestAlltoallIntoFillsEachPart(t *testing.T) {
	onOddAndEven(t, func(t *testing.T, c *engine.Comm) {
		part := func(from, to int) []int64 { return ramp([]int{3, 9000, 0, 600}[(from+to)%4], 10*from+to+1) }
		for _, inPlace := range []bool{false, true} {
			var out, in [][]int64
			for rank := range c.Size() {
				out, in = append(out, part(c.Rank(), rank)), append(in, make([]int64, len(part(rank, c.Rank()))))
			}
			if inPlace {
				in = out
			}
			must(t, engine.AlltoallInto(t.Context(), c, out, in))
			for rank := range in {
				if !slices.Equal(in[rank], part(rank, c.Rank())) {
					t.Errorf("in place %v: the part from rank %d is wrong", inPlace, rank)
				}
			}
		}
	})
}

// The last rank is the odd one, so that even in a scan it must notice.
func TestLengthsThatDifferAreAMismatch(t *testing.T) {
	ctx := t.Context()
	calls := []func(c *engine.Comm, n int) error{
		func(c *engine.Comm, n int) error { return engine.Scan(ctx, c, ramp(n, 1), engine.Sum) },
		func(c *engine.Comm, n int) error { return engine.Exscan(ctx, c, ramp(n, 1), engine.Sum) },
		func(c *engine.Comm, n int) error { return errOf(engine.Ibcast(c, 0, ramp(n, 1)).Wait(ctx)) },
		func(c *engine.Comm, n int) error {
			return errOf(engine.Iallreduce(c, ramp(n, 1), engine.Sum).Wait(ctx))
		},
		func(c *engine.Comm, n int) error {
			counts := make([]int, c.Size())
			counts[0], counts[1] = n, 9000-n
			return errOf(engine.ReduceScatter(ctx, c, ramp(9000, 1), counts, engine.Sum))
		},
		func(c *engine.Comm, n int) error {
			var out, in [][]int64
			for range c.Size() {
				out, in = append(out, ramp(n, 1)), append(in, ramp(n, 0))
			}
			return engine.AlltoallInto(ctx, c, out, in)
		},
	}
	for _, ranks := range []int{2, 3, 4} {
		enginetest.Run(t, ranks, func(t *testing.T, world *engine.Comm) {
			for i, call := range calls {
				for _, lengths := range [][2]int{{1, 0}, {0, 1}, {2, 9000}, {9000, 2}, {8000, 9000}} {
					c, err := world.Dup(ctx)
					must(t, err)
					last := c.Rank() == ranks-1
					if last {
						lengths[0] = lengths[1]
					}
					if err := call(c, lengths[0]); (last || err != nil) && !errors.Is(err, engine.ErrMismatch) {
						t.Errorf("call %d on %d ranks gave %v", i, ranks, err)
					}
				}
			}
			must(t, world.Barrier(ctx))
		})
	}
}

func TestWrongArgumentsOfCollectivesAreInvalid(t *testing.T) {
	ctx, buf, parts := t.Context(), []int64{1, 2}, [][]int64{nil}
	scatter := func(op func(acc, in []int64), counts ...int) func(*engine.Comm) error {
		return func(c *engine.Comm) error { return errOf(engine.ReduceScatter(ctx, c, buf, counts, op)) }
	}
	enginetest.Run(t, 1, func(t *testing.T, world *engine.Comm) {
		for i, call := range []func(*engine.Comm) error{
			func(*engine.Comm) error { return errOf((*engine.Comm)(nil).Ibarrier().Wait(ctx)) },
			func(c *engine.Comm) error { return errOf(engine.Ibcast(c, 1, buf).Wait(ctx)) },
			func(c *engine.Comm) error { return errOf(engine.Iallreduce(c, buf, nil).Wait(ctx)) },
			func(c *engine.Comm) error { return engine.Scan(ctx, c, buf, nil) },
			func(c *engine.Comm) error { return engine.Exscan(ctx, c, buf, nil) },
			func(c *engine.Comm) error { return engine.AlltoallInto(ctx, c, parts, nil) },
			func(c *engine.Comm) error { return engine.AlltoallInto(ctx, c, nil, parts) },
			scatter(nil, 2), scatter(addWhole), scatter(addWhole, 1), scatter(addWhole, 3), scatter(addWhole, -1), scatter(addWhole, 1, 1),
		} {
			c, err := world.Dup(ctx)
			must(t, err)
			for _, c := range []*engine.Comm{c, nil} {
				if err := call(c); !errors.Is(err, engine.ErrInvalid) {
					t.Errorf("call %d gave %v", i, err)
				}
			}
		}
	})
}
