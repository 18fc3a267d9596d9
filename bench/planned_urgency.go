package bench

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"github.com/tryst/tryst/engine"
)

const (
	// UrgentSize is the length of an urgent message.
	UrgentSize = 8
	// urgentMessages is the automatic number of samples, which gives the p99 five to rest on.
	urgentMessages = 500
	// Pauses between urgent messages are random, so that they meet the stream in every phase.
	longestPause = 2 * time.Millisecond
)

// Urgency is what a saturating stream of messages of BulkSize does to small ones beside it.
type Urgency struct {
	BulkSize int      `json:"bulk_size"`
	Equal    Crossing `json:"equal_priority"`
	Higher   Crossing `json:"higher_priority"`
}

// A Crossing is the round trip of an urgent message, and the stream's bandwidth meanwhile.
type Crossing struct {
	Time      Summary `json:"round_trip"`
	Bandwidth float64 `json:"bulk_mb_per_s"`
}

// Gain is how many times lower the p99 is at the higher priority.
func (u Urgency) Gain() float64 { return u.Equal.Time.P99 / u.Higher.Time.P99 }

func measureUrgency(ctx context.Context, c *engine.Comm, k Case) (u Urgency, err error) {
	if k.Iterations == Automatic {
		k.Iterations = urgentMessages
	}
	u.BulkSize = k.Size
	if u.Equal, err = cross(ctx, c, k, 0); err == nil {
		u.Higher, err = cross(ctx, c, k, 1)
	}
	return u, err
}

// cross has one goroutine stream from rank 0, while another plays ping-pong at a priority.
func cross(ctx context.Context, c *engine.Comm, k Case, priority int) (Crossing, error) {
	bulk := engine.NewChannel[byte](c, engine.Plan{Dst: 1, Tag: 1, Len: k.Size, Buffers: k.channelBuffers()})
	urgent := declareWay(c, engine.Plan{Len: UrgentSize, Buffers: 2, Priority: priority})
	if err := c.Commit(ctx); err != nil {
		return Crossing{}, err
	}
	start, streamed := now(), make(chan error, 1)
	go func() { streamed <- saturate(ctx, bulk) }()
	samples, err := urgent.interject(ctx, c.Rank(), k.Iterations)
	bandwidth := float64(bulk.Stats().Messages) * float64(k.Size) / micros(now()-start)
	if c.Rank() == 0 || err != nil {
		err = errors.Join(err, bulk.Close(ctx))
	}
	return Crossing{Summarize(samples), bandwidth}, errors.Join(err, <-streamed, urgent.close(ctx))
}

// saturate passes buffers on, at either end, until the channel is closed.
func saturate(ctx context.Context, bulk *engine.Channel[byte]) error {
	for {
		buf, _, err := bulk.Acquire(ctx)
		if err == nil {
			err = bulk.Release(buf)
		}
		if errors.Is(err, engine.ErrClosed) || errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// interject returns, on rank 0, the microseconds of each round trip.
func (w *plannedWay) interject(ctx context.Context, rank, messages int) (samples []float64, err error) {
	p := &payload{rank: rank, write: true, check: true}
	first, second := w.recv, w.send
	if rank == 0 {
		first, second = second, first
	}
	for i := 0; i < messages && err == nil; i++ {
		if rank == 0 {
			time.Sleep(rand.N(longestPause))
		}
		start := now()
		if err = first(ctx, p); err == nil {
			err = second(ctx, p)
		}
		samples = append(samples, micros(now()-start))
	}
	return samples, err
}
