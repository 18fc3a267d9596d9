package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/internal/startup/boot"
)

// here returns its caller's line, as errors spell it.
func here() string {
	_, _, line, _ := runtime.Caller(1)
	return fmt.Sprint("engine/check_test.go:", line)
}

func errOf[T any](_ T, err error) error { return err }

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantMismatch(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if !errors.Is(err, engine.ErrMismatch) || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want a mismatch with %q", err, word)
		}
	}
}

func TestCheckReportsCollectivesThatDisagree(t *testing.T) {
	ctx, and := t.Context(), func(acc, in []int) { acc[0] &= in[0] }
	for want, odd := range map[string]func(c *engine.Comm) (string, error){
		"Barrier":                 func(c *engine.Comm) (string, error) { return here(), c.Barrier(ctx) },
		"Ibarrier":                func(c *engine.Comm) (string, error) { return here(), errOf(c.Ibarrier().Wait(ctx)) },
		"Scan of 1 int with Sum":  func(c *engine.Comm) (string, error) { return here(), engine.Scan(ctx, c, []int{1}, engine.Sum) },
		"Split or Dup":            func(c *engine.Comm) (string, error) { return here(), errOf(c.Dup(ctx)) },
		"Allreduce of 1 int with": func(c *engine.Comm) (string, error) { return here(), engine.Allreduce(ctx, c, []int{1}, engine.Sum) },
		"Gather of int (root 1)": func(c *engine.Comm) (string, error) {
			return here(), errOf(engine.Gather[int](ctx, c, 1, nil, nil, nil))
		},
		"Reduce of 1 int (root 2)":    func(c *engine.Comm) (string, error) { return here(), engine.Reduce(ctx, c, 2, []int{1}, engine.Sum) },
		"Reduce of 2 int (root 1)":    func(c *engine.Comm) (string, error) { return here(), engine.Reduce(ctx, c, 1, []int{1, 2}, engine.Sum) },
		"Reduce of 1 uint (root 1)":   func(c *engine.Comm) (string, error) { return here(), engine.Reduce(ctx, c, 1, []uint{1}, engine.Sum) },
		"with Max":                    func(c *engine.Comm) (string, error) { return here(), engine.Reduce(ctx, c, 1, []int{1}, engine.Max) },
		"with the function at engine": func(c *engine.Comm) (string, error) { return here(), engine.Reduce(ctx, c, 1, []int{1}, and) },
	} {
		var lines [5]string
		var errs [5]error
		enginetest.Run(t, len(errs), func(_ *testing.T, c *engine.Comm) {
			if r := c.Rank(); r == 3 {
				lines[r], errs[r] = odd(c)
			} else {
				lines[r], errs[r] = here(), engine.Reduce(ctx, c, 1, []int{1}, engine.Sum)
			}
		})
		for _, err := range errs {
			wantMismatch(t, err, want, "rank 3 calls", lines[3], "Reduce of 1 int (root 1) with Sum at "+lines[0])
		}
	}
}

func sumInGenericCode[T engine.Number](ctx context.Context, c *engine.Comm, buf []T) error {
	return engine.Allreduce(ctx, c, buf, engine.Sum[T])
}

func TestCheckAcceptsOneOpHoweverItIsNamed(t *testing.T) {
	enginetest.Run(t, 3, func(t *testing.T, c *engine.Comm) {
		buf := make([]int, 10000)
		if buf[9999] = c.Rank(); c.Rank() == 1 {
			must(t, sumInGenericCode(t.Context(), c, buf))
		} else {
			must(t, engine.Allreduce(t.Context(), c, buf, engine.Sum))
		}
		if buf[9999] != 3 {
			t.Errorf("the sum is %d", buf[9999])
		}
	})
}

func TestCheckReportsElementTypesThatDiffer(t *testing.T) {
	type meters float64
	for _, transport := range []string{"shm", "tcp"} {
		enginetest.Run(t, 2, func(t *testing.T, c *engine.Comm) {
			ctx := t.Context()
			for _, n := range []int{1, 5000, 100000} {
				if c.Rank() == 0 {
					must(t, c.Barrier(ctx), engine.Ssend(ctx, c, 1, 0, make([]float64, n)))
					late := engine.Isend(c, 1, 0, make([]float64, n))
					must(t, c.Barrier(ctx), errOf(late.Wait(ctx)))
					must(t, engine.Send(ctx, c, 1, 0, []meters{1}), engine.Send[bool](ctx, c, 1, 0, nil))
					continue
				}
				line, early := here(), engine.Irecv(c, 0, 0, make([]int64, n))
				must(t, c.Barrier(ctx))
				wantMismatch(t, errOf(early.Wait(ctx)), "rank 0 sends float64 at engine/check_test.go:", "rank 1 receives int64 at "+line)
				must(t, c.Barrier(ctx))
				line, err := here(), errOf(engine.Recv(ctx, c, engine.AnySource, 0, make([]byte, 8*n)))
				wantMismatch(t, err, "rank 0 sends float64", "rank 1 receives uint8 at "+line)
				// Neither a type's name nor the type of no elements matters.
				must(t, errOf(engine.Recv(ctx, c, 0, 0, []float64{0})), errOf(engine.Recv(ctx, c, 0, 0, []int{0})))
			}
		}, engine.WithTransport(transport))
	}
}

func TestCheckCanBeTurnedOff(t *testing.T) {
	pun := func(t *testing.T, c *engine.Comm) {
		must(t, engine.Send(t.Context(), c, 0, 0, []int64{1}), errOf(engine.Recv(t.Context(), c, 0, 0, []float64{0})))
	}
	enginetest.Run(t, 1, pun, engine.WithCheck(false))
	t.Setenv("TRYST_CHECK", "0")
	enginetest.Run(t, 1, pun)
}

func TestCheckOnSomeRanksOnlyFailsInit(t *testing.T) {
	var errs [2]error
	var ranks sync.WaitGroup
	for rank, job := range boot.InProcess(2) {
		ranks.Go(func() {
			world, err := engine.Init(boot.WithJob(t.Context(), job), engine.WithCheck(rank == 0))
			errs[rank] = err
			_ = world.Close(t.Context())
		})
	}
	ranks.Wait()
	if errs[0] == nil || errs[1] == nil || !strings.Contains(errors.Join(errs[:]...).Error(), "TRYST_CHECK") {
		t.Errorf("Init gave %v", errs)
	}
}

// notices is a log whose first notice about buffering ends a context.
type notices struct{ report context.CancelCauseFunc }

func (n notices) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "buffering") {
		n.report(errors.New(string(line)))
	}
	return len(line), nil
}

func watchNotices(t *testing.T) context.Context {
	reported, report := context.WithCancelCause(t.Context())
	previous := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(notices{report}, nil)))
	t.Cleanup(func() { slog.SetDefault(previous) })
	return reported
}

func TestCheckReportsSendsThatRelyOnBuffering(t *testing.T) {
	const neverBuffered = 65 << 20
	for _, job := range []struct{ ranks, size int }{{1, 8}, {2, 0}, {2, 8}, {2, 20 << 10}, {2, 1 << 20}, {2, neverBuffered}, {5, 8}} {
		t.Run(fmt.Sprint(job), func(t *testing.T) {
			reported := watchNotices(t)
			enginetest.Run(t, job.ranks, func(_ *testing.T, c *engine.Comm) {
				buf := make([]byte, job.size)
				if engine.Send(reported, c, (c.Rank()+1)%c.Size(), 0, buf) == nil {
					_, _ = engine.Recv(reported, c, (c.Rank()+c.Size()-1)%c.Size(), 0, buf)
				}
				<-reported.Done()
			})
			lines := regexp.MustCompile(` send=engine/check_test.go:\d+ to=\d other_send=engine/check_test.go:\d+ from=\d`)
			if notice := context.Cause(reported).Error(); !lines.MatchString(notice) {
				t.Errorf("the notice is %s", notice)
			}
		})
	}
}

func TestCheckReportsAPairThatClosesAtOnce(t *testing.T) {
	for range 60 {
		reported := watchNotices(t)
		enginetest.Run(t, 2, func(t *testing.T, c *engine.Comm) {
			other := 1 - c.Rank()
			must(t, engine.Send(t.Context(), c, other, 0, []int{1}), errOf(engine.Recv(t.Context(), c, other, 0, []int{0})))
		}, engine.WithTransport("shm"))
		if reported.Err() == nil {
			t.Fatal("there was no notice")
		}
	}
}

func TestCheckSaysNothingOfSafeExchanges(t *testing.T) {
	reported := watchNotices(t)
	enginetest.Run(t, 4, func(t *testing.T, c *engine.Comm) {
		ctx, next, previous := t.Context(), (c.Rank()+1)%4, (c.Rank()+3)%4
		send := func() error { return engine.Send(ctx, c, next, 0, []int{1}) }
		recv := func() error { return errOf(engine.Recv(ctx, c, previous, 0, []int{0})) }
		for range 20 {
			if c.Rank() == 0 {
				must(t, recv(), send())
			} else {
				must(t, send(), recv())
			}
			early := engine.Irecv(c, previous, 0, []int{0})
			must(t, send(), errOf(early.Wait(ctx)))
			must(t, errOf(engine.Sendrecv(ctx, c, next, 0, []int{1}, previous, 0, []int{0})))
			received := make(chan error)
			go func() { received <- recv() }()
			must(t, send(), <-received)
		}
		must(t, c.Barrier(ctx))
	})
	if reported.Err() != nil {
		t.Error(context.Cause(reported))
	}
}
