package bench

import (
	"context"
	"slices"
	"time"

	"github.com/tryst/tryst/engine"
)

// A Pattern is an order in which a sender and a receiver start and wait.
type Pattern struct {
	Name, Story      string
	Sender, Receiver Side
}

// A Side computes for Before, and makes its call. If During is zero the call
// blocks; otherwise it only starts the transfer, and the side computes for
// During before it waits.
type Side struct{ Before, During time.Duration }

const (
	// headStart puts one side clearly after the other, on any transport.
	headStart = 50 * time.Microsecond
	// work outlasts a transfer of a few megabytes.
	work = time.Millisecond
)

// The patterns that the comparison with MPI libraries uses too.
var (
	RecvComputes = Pattern{"recv-computes", "the receiver posts and computes for 1 ms; the sender then blocks",
		Side{Before: headStart}, Side{During: work}}
	RecvLate = Pattern{"recv-late", "the sender blocks; the receiver comes 1 ms later, and blocks",
		Side{}, Side{Before: work}}
	SendComputes = Pattern{"send-computes", "the sender starts and computes for 1 ms; the receiver then blocks",
		Side{During: work}, Side{Before: headStart}}
)

// patterns is ordered so that neighbours call for different protocols, which
// gives the selector something to settle from.
var patterns = []Pattern{
	{"together", "both block at the same moment", Side{}, Side{}},
	RecvComputes,
	SendComputes,
	{"recv-first", "the receiver blocks; the sender then blocks", Side{Before: headStart}, Side{}},
	RecvLate,
	{"recv-joins", "the sender blocks; the receiver then posts and computes for 1 ms", Side{}, Side{headStart, work}},
	{"send-joins", "the receiver blocks; the sender then starts and computes for 1 ms", Side{headStart, work}, Side{}},
	{"both-compute", "both start at the same moment and compute for 1 ms", Side{During: work}, Side{During: work}},
}

// arrive plays this rank's side once, and returns its time inside calls.
func (l *lane) arrive(ctx context.Context) (inside time.Duration, err error) {
	side := l.Pattern.Receiver
	if l.leader {
		side = l.Pattern.Sender
	}
	compute(side.Before)

	var request engine.Request
	start := now()
	switch {
	case side.During == 0 && l.leader:
		err = engine.Send(ctx, l.comm, l.to, l.tag, l.out.messages[0])
	case side.During == 0:
		_, err = engine.Recv(ctx, l.comm, l.from, l.tag, l.in.messages[0])
	case l.leader:
		request = engine.Isend(l.comm, l.to, l.tag, l.out.messages[0])
	default:
		request = engine.Irecv(l.comm, l.from, l.tag, l.in.messages[0])
	}
	inside = now() - start

	var stolen time.Duration
	if side.During > 0 {
		stolen = compute(side.During)
		start = now()
		_, err = request.Wait(ctx)
		inside += now() - start
	}
	l.stolen = append(l.stolen, micros(stolen))
	return inside, err
}

// compute keeps the CPU busy for d without calling the engine or yielding. It
// returns for how long something else had the CPU all the same.
func compute(d time.Duration) (stolen time.Duration) {
	if d == 0 {
		return 0
	}
	const longestTurn = 2 * time.Microsecond // of the loop, when nothing interrupts it
	last := now()
	for end := last + d; last < end; {
		t := now()
		if t-last > longestTurn {
			stolen += t - last
		}
		last = t
	}
	return stolen
}

// Patterns lists the arrival orders of the scenarios.
func Patterns() []Pattern { return slices.Clone(patterns) }
