package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// ramp returns n elements, of which element i is scale*(i+1).
func ramp(n, scale int) []int64 {
	buf := make([]int64, n)
	for i := range buf {
		buf[i] = int64(scale * (i + 1))
	}
	return buf
}

// triangle is the sum of the ramps' scales on the first n ranks, if rank r has r+1.
func triangle(n int) int { return n * (n + 1) / 2 }

func onOddAndEven(t *testing.T, f func(t *testing.T, c *engine.Comm)) {
	for _, ranks := range []int{1, 2, 3, 4, 7} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) { enginetest.Run(t, ranks, f) })
	}
}

func TestManyCollectivesPendBesideBlockingOnes(t *testing.T) {
	onOddAndEven(t, func(t *testing.T, c *engine.Comm) {
		var requests []engine.Request
		var got, want [][]int64
		for i := range 30 {
			n, root := []int{1, 0, 5000, 3, 700}[i%5], i%c.Size()
			if i == 7 {
				n = 150_001
			}
			sum, copied := ramp(n, c.Rank()+1), ramp(n, c.Rank()+1)
			requests = append(requests, engine.Iallreduce(c, sum, engine.Sum), c.Ibarrier(), engine.Ibcast(c, root, copied))
			got, want = append(got, sum, copied), append(want, ramp(n, triangle(c.Size())), ramp(n, root+1))
			if i%13 == 1 {
				sum := ramp(n+1, c.Rank()+1)
				if err := engine.Allreduce(t.Context(), c, sum, engine.Sum); err != nil {
					t.Error(err)
				}
				got, want = append(got, sum), append(want, ramp(n+1, triangle(c.Size())))
			}
		}
		if err := engine.WaitAll(t.Context(), requests...); err != nil {
			t.Fatal(err)
		}
		for i := range got {
			if !slices.Equal(got[i], want[i]) {
				t.Errorf("result %d is wrong", i)
			}
		}
	})
}

func TestCollectiveRequestsEndInEveryWay(t *testing.T) {
	onOddAndEven(t, func(t *testing.T, c *engine.Comm) {
		ctx := t.Context()
		for way, end := range []func(engine.Request) error{
			func(r engine.Request) error { return errOf(r.Wait(ctx)) },
			func(r engine.Request) error { <-r.Done(); return errOf(r.Wait(ctx)) },
			func(r engine.Request) error {
				for {
					if _, ended, err := r.Test(); ended {
						return err
					}
				}
			},
			func(r engine.Request) error {
				requests := []engine.Request{engine.Irecv(c, c.Rank(), 0, []byte{}), r}
				index, _, err := engine.WaitAny(ctx, requests)
				if index != 1 {
					t.Errorf("WaitAny ended request %d", index)
				}
				return errors.Join(err, engine.WaitAll(ctx, engine.Isend(c, c.Rank(), 0, []byte{}), requests[0]))
			},
		} {
			buf := ramp(5000, c.Rank()+1)
			r := engine.Iallreduce(c, buf, engine.Sum)
			if err := end(r); err != nil || !slices.Equal(buf, ramp(5000, triangle(c.Size()))) {
				t.Errorf("way %d gave %v, or a wrong sum", way, err)
			}
			if _, err := r.Wait(ctx); !errors.Is(err, engine.ErrInvalid) {
				t.Errorf("a second Wait gave %v", err)
			}
		}
	})
}

func TestCollectivesAdvanceWithoutCalls(t *testing.T) {
	finished := make(chan struct{})
	enginetest.Run(t, 3, func(t *testing.T, c *engine.Comm) {
		r := engine.Iallreduce(c, ramp(200_000, 1), engine.Sum)
		if c.Rank() == 0 {
			defer close(finished)
		} else {
			<-finished
		}
		must(t, errOf(r.Wait(t.Context())))
	})
}

// Rank 1 never joins in, so the others have calls under way, and more that wait for their turn.
func TestPendingCollectivesEndWithTheirCause(t *testing.T) {
	for name, test := range map[string]struct {
		on    []int
		cause func(world, c *engine.Comm, first engine.Request)
		holds func(error) bool
	}{
		"Cancel": {[]int{0}, func(_, _ *engine.Comm, first engine.Request) { first.Cancel() }, is(engine.ErrCanceled)},
		"Revoke": {[]int{1}, func(_, c *engine.Comm, _ engine.Request) { c.Revoke() }, is(engine.ErrRevoked)},
		"death":  {[]int{1}, func(world, _ *engine.Comm, _ engine.Request) { enginetest.Kill(world) }, isPeerError},
		"Close": {[]int{0, 1}, func(world, _ *engine.Comm, _ engine.Request) { _ = world.Close(t.Context()) },
			func(err error) bool { return errors.Is(err, engine.ErrClosed) || isPeerError(err) }},
	} {
		for _, ranks := range []int{2, 3} {
			t.Run(fmt.Sprint(name, " on ", ranks), func(t *testing.T) {
				var started, ended sync.WaitGroup
				started.Add(ranks)
				ended.Add(ranks)
				enginetest.Run(t, ranks, func(t *testing.T, world *engine.Comm) {
					c, err := world.Dup(t.Context())
					must(t, err)
					requests := make([]engine.Request, 40)
					for i := 0; i < len(requests) && c.Rank() != 1; i++ {
						requests[i] = engine.Iallreduce(c, ramp(1+i%2*5000, 1), engine.Sum)
					}
					started.Done()
					started.Wait()
					if slices.Contains(test.on, c.Rank()) {
						test.cause(world, c, requests[0])
					}
					for i, r := range slices.Backward(requests) {
						if _, err := r.Wait(t.Context()); c.Rank() != 1 && !test.holds(err) {
							t.Errorf("request %d gave %v", i, err)
						}
					}
					ended.Done()
					ended.Wait()
				})
			})
		}
	}
}

func is(target error) func(error) bool { return func(err error) bool { return errors.Is(err, target) } }

func isPeerError(err error) bool { return errors.As(err, new(*engine.PeerError)) }

func TestCancellingACollectiveSparesEarlierOnes(t *testing.T) {
	canceled := make(chan struct{})
	enginetest.Run(t, 2, func(t *testing.T, c *engine.Comm) {
		if c.Rank() == 1 {
			<-canceled
		}
		first, second := c.Ibarrier(), c.Ibarrier()
		if c.Rank() == 0 {
			second.Cancel()
			if _, err := second.Wait(t.Context()); !errors.Is(err, engine.ErrCanceled) {
				t.Errorf("the second gave %v", err)
			}
			close(canceled)
		} else {
			_, _ = second.Wait(t.Context()) // It has rank 0's half, and so may succeed.
		}
		must(t, errOf(first.Wait(t.Context())))
		if err := c.Barrier(t.Context()); err == nil {
			t.Error("a later one succeeded")
		}
	})
}
