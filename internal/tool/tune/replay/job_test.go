package replay

import (
	"math"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

const (
	us = time.Microsecond
	// On testLink one side takes 100 µs to move a message of this size.
	long = 800_000
)

var testLink = trace.Link{Maps: true, MoveRate: 8, CopyRate: 16, RelayRate: 16}

// A job acts out a program with no real clock, and records its traces. Each rank has a time of its own.
type job struct {
	now       []time.Duration
	recorders []*trace.Recorder
	number    uint64
}

func newJob(size int) *job {
	j := &job{now: make([]time.Duration, size)}
	for rank := range size {
		j.recorders = append(j.recorders, trace.NewRecorder(rank))
	}
	return j
}

func (j *job) work(rank int, d time.Duration) { j.now[rank] += d }

// block logs a blocking call at a line, which ends at end.
func (j *job) block(rank int, call string, line int, o trace.Operation, end time.Duration) {
	o.Site, o.Number = j.recorders[rank].Site(trace.Site{Call: call, File: "a.go", Line: line}), j.number
	o.Start, o.Posted, o.Wait, o.End, j.now[rank] = j.now[rank], j.now[rank], j.now[rank], end, end
	j.recorders[rank].Log(&o)
}

// pass is a Send at line 1 and a Recv at line 2. A buffered message costs both in turn, and any other both at once.
func (j *job) pass(from, to, size int, protocol rendezvous.Protocol, cost time.Duration) {
	j.number++
	received := max(j.now[from], j.now[to]) + cost
	sent := received
	if protocol.Buffers() {
		sent = j.now[from] + cost
		received = max(sent, j.now[to]) + cost
	}
	j.block(from, "Send", 1, trace.Operation{Kind: trace.Sends, Peer: to, Size: size, Protocol: protocol}, sent)
	j.block(to, "Recv", 2, trace.Operation{Kind: trace.Receives, Peer: from, Size: size, Protocol: protocol}, received)
}

// allreduce has those ranks wait for the last of them.
func (j *job) allreduce(line int, cost time.Duration, ranks ...int) {
	j.number++
	var last time.Duration
	for _, rank := range ranks {
		last = max(last, j.now[rank])
	}
	for _, rank := range ranks {
		j.block(rank, "Allreduce", line, trace.Operation{Kind: trace.Joins, Peer: ranks[0]}, last+cost)
	}
}

func (j *job) traces() (ranks []trace.Rank) {
	for rank, recorder := range j.recorders {
		// The ranks are bound, and the job's clock is far from zero.
		r := trace.Rank{Rank: rank, Size: len(j.now), CPUs: 1, FirstCPU: rank, Start: time.Hour, End: time.Hour + j.now[rank]}
		for peer := range j.now {
			r.Links = append(r.Links, testLink)
			r.Links[peer].Peer = peer
		}
		recorder.Fill(&r)
		ranks = append(ranks, r)
	}
	return ranks
}

// repeat returns the traces of a job that takes so many steps.
func repeat(size, steps int, step func(j *job, i int)) []trace.Rank {
	j := newJob(size)
	for i := range steps {
		step(j, i)
	}
	return j.traces()
}

func wantNear(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if math.Abs(float64(got-want)) > float64(want.Abs())/50 {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
