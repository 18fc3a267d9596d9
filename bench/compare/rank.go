package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
	"github.com/tryst/tryst/engine"
)

// A request has one of its fields set. The twin knows only Case, Kernel, Program and Burst.
type request struct {
	Case      *bench.Case
	Kernel    *kernel
	Program   *program
	Burst     *burst
	Pending   int           // time matching with that many receives pending
	Idle      time.Duration // report rank 1's share of a CPU while it waits that long
	Scenarios bool
}

// line words the request for a contender.
func (q request) line(c *contender) (string, error) {
	if c.ours {
		line, err := json.Marshal(q)
		return string(line), err
	}
	if p := q.Program; p != nil {
		return fmt.Sprint(p.Name, " ", p.Args[0], p.Args[1]), nil
	}
	if b := q.Burst; b != nil {
		return fmt.Sprintf("burst %d %d %d %d %d", b.Messages, b.Size, b.Compute, b.Warmup, b.Steps), nil
	}
	bit := map[bool]int{true: 1}
	if k := q.Kernel; k != nil {
		return fmt.Sprintf("kernel %d %d %d %d %d %d %d %d %d", k.Shape, k.Size, bit[k.Cold], k.Order, k.Figure, k.Batch, k.Work[0], k.Work[1], k.Time), nil
	}
	k, p := q.Case, q.Case.Pattern
	return fmt.Sprintf("%s %d %d %d %d %d %d %d %d %d %d %d %d %d", k.Kind,
		k.Size, max(k.Window, 1), k.Batch(), bit[k.Alloc], bit[k.Fresh], k.Time, bench.WarmupMessages, bench.MinBatches, bench.MaxBatches,
		p.Sender.Before, p.Sender.During, p.Receiver.Before, p.Receiver.During), nil
}

// serve is a rank of tryst, as the twin's main is one of MPI.
func serve(ctx context.Context, socket string) (err error) {
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, world.Close(ctx)) }()
	if socket == justStart {
		return passBarrier(ctx, world)
	}
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	requests, answers := json.NewDecoder(conn), json.NewEncoder(conn)
	for a := (answer{Rank: world.Rank()}); ; {
		if err := answers.Encode(a); err != nil {
			return err
		}
		var q request
		if err := requests.Decode(&q); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if a, err = q.carryOut(ctx, world); err != nil {
			return err
		}
		// A rank that answers early would wake the command while another still measures.
		if err := world.Barrier(ctx); err != nil {
			return err
		}
		a.Transport = world.Transport((world.Rank() + 1) % world.Size())
	}
}

func (q request) carryOut(ctx context.Context, c *engine.Comm) (a answer, err error) {
	switch {
	case q.Case != nil:
		m, err := bench.Measure(ctx, c, *q.Case)
		return answer{Samples: m.Samples, Value: m.Rate}, err
	case q.Kernel != nil:
		a.Samples, err = q.Kernel.run(ctx, c)
	case q.Program != nil:
		a.Outcome, err = q.Program.run(ctx, c)
	case q.Burst != nil:
		return q.Burst.run(ctx, c)
	case q.Pending > 0 && c.Rank() == 0:
		a.Value, err = timeMatching(ctx, c, q.Pending)
	case q.Idle > 0:
		a.Value, err = idleShare(ctx, c, q.Idle)
	case q.Scenarios:
		b := scenariosBenchmark()
		a.Report, err = b.Run(ctx, c, b.Defaults, nil)
	}
	return a, err
}

func scenariosBenchmark() suite.Benchmark {
	all := suite.All()
	return all[slices.IndexFunc(all, func(b suite.Benchmark) bool { return b.Name == "scenarios" })]
}

// timeMatching returns the microseconds to post a receive and match it, behind
// others with tags of their own. The rank sends to itself, so that no latency
// dilutes the cost.
func timeMatching(ctx context.Context, c *engine.Comm, pending int) (float64, error) {
	const batches, batch = 200, 256
	self := c.Rank()
	others := make([]engine.Request, pending-1)
	for i := range others {
		others[i] = engine.Irecv[byte](c, self, 1+i, nil)
	}
	runtime.GC()

	out, in := make([]byte, 8), make([]byte, 8)
	samples := make([]float64, batches)
	for i := range samples {
		start := time.Now()
		for n := range batch {
			tag := pending + n // varied, since one tag could be lucky in a hash table
			receive := engine.Irecv(c, self, tag, in)
			if err := engine.Send(ctx, c, self, tag, out); err != nil {
				return 0, err
			}
			if _, err := receive.Wait(ctx); err != nil {
				return 0, err
			}
		}
		samples[i] = 1e6 * time.Since(start).Seconds() / batch
	}
	for i := range others {
		if err := engine.Send[byte](ctx, c, self, 1+i, nil); err != nil {
			return 0, err
		}
	}
	return bench.Summarize(samples).Median, engine.WaitAll(ctx, others...)
}

// idleShare returns the percentage of a CPU that the whole process uses while
// rank 1 blocks in a receive for d.
func idleShare(ctx context.Context, c *engine.Comm, d time.Duration) (float64, error) {
	debug.FreeOSMemory() // earlier measurements must not be cleaned up on this one's account
	if err := c.Barrier(ctx); err != nil {
		return 0, err
	}
	if c.Rank() == 0 {
		time.Sleep(d)
		return 0, engine.Send[byte](ctx, c, 1, 0, nil)
	}
	var before, after unix.Timespec
	start := time.Now()
	err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before)
	_, recvErr := engine.Recv[byte](ctx, c, 0, 0, nil)
	err = errors.Join(err, recvErr, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after))
	return 100 * float64(after.Nano()-before.Nano()) / float64(time.Since(start)), err
}
