// Package clocksync compares a rank's clock with those of its peers, and with the job's, by one
// exchange: AskTime carries the time at which it was sent, and Time returns that with the peer's own.
//
// The job's clock is rank 0's CLOCK_MONOTONIC. A rank reads it from its parent in a tree of the
// overlay's links. Every rank answers, whether it records a trace or not, once it knows that time itself.
package clocksync

import (
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/internal/wire"
)

const (
	// jobReadings is the length of the series by which a rank reads the job's clock.
	jobReadings = 8
	// refreshEvery is the age at which the estimate of a clock that drifts is renewed.
	refreshEvery = time.Second
	// ofJob on either record says that it is about the job's clock.
	ofJob = wire.Sync
)

// A Port is the engine, as Clocks see it. Ranks are those of the world.
type Port interface {
	Now() time.Duration
	Post(rank int, record *wire.Control)
}

// Clocks are what one rank knows of the others' time.
type Clocks struct {
	rank  int
	port  Port
	peers map[int]*Estimate

	epoch     time.Duration // CLOCK_MONOTONIC less the Port's time.
	exact     bool          // That is the job's clock.
	job       Estimate
	inherited time.Duration        // The parent's own uncertainty.
	children  map[int]wire.Control // Their questions, which wait until this rank knows the answer.
}

// New returns the Clocks of a rank. With oneHost, all ranks are known to share CLOCK_MONOTONIC.
func New(rank int, epoch time.Duration, oneHost bool, port Port) *Clocks {
	return &Clocks{
		rank: rank, port: port, peers: map[int]*Estimate{}, children: map[int]wire.Control{},
		epoch: epoch, exact: rank == 0 || oneHost, job: Estimate{drifts: true},
	}
}

// Of returns the estimate of a peer's clock.
func (c *Clocks) Of(rank int) *Estimate {
	if c.peers[rank] == nil {
		c.peers[rank] = new(Estimate)
	}
	return c.peers[rank]
}

// Read starts a series of readings of a peer's clock, which drifts unless the two share a host.
func (c *Clocks) Read(rank, readings int, drifts bool) {
	e := c.Of(rank)
	e.reading, e.drifts = true, drifts
	c.ask(rank, 0, readings)
}

// Refresh asks for another reading of a peer's clock, if the estimate has grown old.
func (c *Clocks) Refresh(rank int, e *Estimate, now time.Duration) {
	if e.drifts && now-max(e.asked, e.observed) >= refreshEvery {
		e.asked = now
		c.ask(rank, 0, 0)
	}
}

// ask sends an AskTime. Its Tag counts down the readings of a series, and is 0 outside one.
func (c *Clocks) ask(rank int, flags wire.Flags, readings int) {
	c.port.Post(rank, &wire.Control{Kind: wire.AskTime, Flags: flags, Tag: uint32(readings), Seq: uint64(c.port.Now())})
}

// Parent returns the rank from which this one reads the job's clock. Rank 0 has none.
func (c *Clocks) Parent() int { return c.rank &^ (1 << (bits.Len(uint(c.rank)) - 1)) }

// Aligned reports whether the rank knows the job's clock.
func (c *Clocks) Aligned() bool { return c.exact || c.job.observed != 0 && !c.job.reading }

// Align begins to read the job's clock, unless that has been done.
func (c *Clocks) Align() {
	if !c.Aligned() && !c.job.reading {
		c.job.reading = true
		c.ask(c.Parent(), ofJob, jobReadings)
	}
}

// JobTime returns how far the job's clock is ahead of the Port's and of CLOCK_MONOTONIC, and how wrong that may be by now.
func (c *Clocks) JobTime(now time.Duration) (offset, ofMonotonic, uncertainty time.Duration) {
	switch {
	case c.exact:
		return c.epoch, 0, 0
	case c.job.observed == 0:
		return c.epoch, 0, trace.Unaligned
	}
	return c.job.offset, c.job.offset - c.epoch, c.inherited + c.job.Uncertainty(now)
}

// OnAskTime answers a peer, as soon as this rank can.
func (c *Clocks) OnAskTime(from int, question wire.Control) {
	now := c.port.Now()
	if question.Flags&ofJob != 0 {
		if !c.Aligned() {
			c.children[from] = question
			c.Align()
			return
		}
		offset, _, uncertainty := c.JobTime(now)
		now, question.Offset = max(now+offset, 0), int(uncertainty)
	}
	question.Kind, question.Length = wire.Time, int(now)
	c.port.Post(from, &question)
}

// OnTime takes a reading, and asks for the next of its series.
func (c *Clocks) OnTime(from int, answer *wire.Control) error {
	e := c.peers[from]
	if answer.Flags&ofJob != 0 && c.job.reading && from == c.Parent() {
		e, c.inherited = &c.job, min(time.Duration(answer.Offset), trace.Unaligned)
	}
	asked, now := time.Duration(answer.Seq), c.port.Now()
	if e == nil || asked <= 0 || asked > now {
		return errs.ErrMalformed
	}
	e.observe(asked, time.Duration(answer.Length), now)
	if answer.Tag > 1 {
		c.ask(from, answer.Flags, int(answer.Tag)-1)
	} else if answer.Tag == 1 {
		e.reading = false
	}
	if c.Aligned() {
		for _, child := range slices.Sorted(maps.Keys(c.children)) {
			c.OnAskTime(child, c.children[child])
		}
		clear(c.children)
	}
	return nil
}
