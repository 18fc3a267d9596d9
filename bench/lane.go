package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/tryst/tryst/engine"
)

// Tags. A lane's signals have their own, and so do its payloads.
const (
	signalTags  = 0
	payloadTags = MaxGoroutines
)

// A lane is one goroutine's side of a Case. Its timed loops allocate nothing.
type lane struct {
	Case
	comm             *engine.Comm
	leader           bool // sends first
	to, from         int  // the same rank, except in a ring
	tag, signalTag   int
	messagesPerBatch int

	out, in      buffers
	serial       uint64 // how often out has been rewritten
	sends, recvs []engine.Request

	signals         uint64 // sent so far
	samples, stolen []float64
	trips           *hdrhistogram.Histogram // of a RoundTrip
}

func newLane(c *engine.Comm, k Case, index int) (*lane, error) {
	rank, ranks := c.Rank(), c.Size()
	l := &lane{
		Case: k, comm: c,
		leader: rank < ranks/2, to: Partner(c), from: Partner(c),
		tag: payloadTags + index, signalTag: signalTags + index,
		messagesPerBatch: k.Batch() * k.messagesPerIteration(ranks),
		sends:            make([]engine.Request, k.window()),
		recvs:            make([]engine.Request, k.window()),
	}
	switch {
	case k.Kind == Ring:
		l.leader, l.to, l.from = rank == 0, (rank+1)%ranks, (rank+ranks-1)%ranks
	case k.Kind == Incast && rank == 0:
		l.leader, l.to, l.from, l.tag, l.signalTag = false, index+1, index+1, payloadTags, signalTags
	case k.Kind == Incast:
		l.leader, l.to, l.from = true, 0, 0
	case k.Kind == RoundTrip:
		l.trips = newHistogram()
	}
	return l, l.allocate()
}

// Partner returns the other rank of this rank's pair.
func Partner(c *engine.Comm) int { return (c.Rank() + c.Size()/2) % c.Size() }

// reserve forgets the samples so far, and makes room for those of a run.
func (l *lane) reserve(batches int) {
	l.samples = slices.Grow(l.samples[:0], batches)
	if l.Kind == Arrival {
		l.stolen = slices.Grow(l.stolen[:0], batches)
	}
}

// run adds a sample for each batch. Writing and checking messages is not timed.
func (l *lane) run(ctx context.Context, batches int) error {
	for i := range batches {
		if l.rewrites() {
			l.rewrite()
		}
		// The first round trip must not include the time that the partner takes to leave the barrier.
		if l.rewrites() || l.Kind == Arrival || l.Kind == RoundTrip && i == 0 {
			if err := l.meet(ctx); err != nil {
				return err
			}
		}
		took, err := l.timeBatch(ctx)
		if err == nil && l.Validate {
			err = l.check()
		}
		if err != nil {
			return err
		}
		l.samples = append(l.samples, micros(took)/float64(l.messagesPerBatch))
	}
	return nil
}

func (l *lane) timeBatch(ctx context.Context) (took time.Duration, err error) {
	start := now()
	switch l.Kind {
	case PingPong, Ring:
		err = l.pass(ctx)
	case RoundTrip:
		err = l.timeTrips(ctx)
	case Stream, Incast:
		err = l.stream(ctx)
	case BiStream:
		err = l.biStream(ctx)
	case Arrival:
		return l.arrive(ctx)
	}
	return now() - start, err
}

// pass is a ping-pong, which is a ring of two.
func (l *lane) pass(ctx context.Context) error {
	for i, out := range l.out.messages {
		if l.leader {
			if err := engine.Send(ctx, l.comm, l.to, l.tag, out); err != nil {
				return err
			}
		}
		if _, err := engine.Recv(ctx, l.comm, l.from, l.tag, l.in.messages[i]); err != nil {
			return err
		}
		if !l.leader {
			if err := engine.Send(ctx, l.comm, l.to, l.tag, out); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lane) stream(ctx context.Context) error {
	for first := 0; first < l.messagesPerBatch; first += l.Window {
		var err error
		if l.leader {
			l.startSends(first)
			if err = engine.WaitAll(ctx, l.sends...); err == nil {
				err = l.await(ctx)
			}
		} else {
			l.startRecvs(first)
			if err = engine.WaitAll(ctx, l.recvs...); err == nil {
				err = l.signal(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) biStream(ctx context.Context) error {
	for first := 0; first < len(l.out.messages); first += l.Window {
		l.startRecvs(first)
		l.startSends(first)
		if err := errors.Join(engine.WaitAll(ctx, l.sends...), engine.WaitAll(ctx, l.recvs...)); err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) startSends(first int) {
	for i := range l.sends {
		l.sends[i] = engine.Isend(l.comm, l.to, l.tag, l.out.messages[first+i])
	}
}

func (l *lane) startRecvs(first int) {
	for i := range l.recvs {
		l.recvs[i] = engine.Irecv(l.comm, l.from, l.tag, l.in.messages[first+i])
	}
}

// meet lines the pair up: the leader leaves one latency after its partner. It
// takes two round trips, because either side may have slept during the first.
func (l *lane) meet(ctx context.Context) error {
	for step := range 4 {
		var err error
		if l.leader == (step%2 == 0) {
			err = l.signal(ctx)
		} else {
			err = l.await(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) signal(ctx context.Context) error {
	l.signals++
	return engine.Send[byte](ctx, l.comm, l.to, l.signalTag, nil)
}

func (l *lane) await(ctx context.Context) error {
	_, err := engine.Recv[byte](ctx, l.comm, l.from, l.signalTag, nil)
	return err
}
