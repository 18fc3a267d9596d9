package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/planned"
)

// These are the programs that use planned channels. Each end has a thread of its own, and the two
// never hold so many buffers that both must wait, so any call that hangs is a fault of the engine.

// A channel is a plan, and what the programs at its ends do.
type channel struct {
	planned.Plan
	messages         int // The sender releases this many, and closes.
	sender, receiver channelEnd

	releasedAt []time.Duration // It has the time of each seq that the sender has begun to release.
	next       int             // It is one past the last seq that the receiver has acquired.
	handedOver bool            // The sender's Close has vouched for every message.
}

// A channelEnd is one end of a channel, as its program sees it.
type channelEnd struct {
	*planned.Channel
	holds   int           // It is the most buffers that the program has at once.
	compute time.Duration // It bounds the time between calls.
	held    []heldBuffer
	left    bool  // The program has called Close, or its Commit has failed.
	hurried bool  // The context of that Close has ended.
	outcome error // It is what ended the receiver's loop.
}

// A heldBuffer is the program's, so it must keep its contents.
type heldBuffer struct{ bytes, want []byte }

// A channelJob is a job whose programs use planned channels on the world.
type channelJob struct {
	*job
	channels []*channel
	revoked  bool
	verdicts []string // They are those of the Commits so far, on which all ranks must agree.
}

// runChannels is Run for such a job.
func runChannels(seed uint64, transcript io.Writer) (map[Branch]int, error) {
	s := newScheduler(seed, transcript)
	c := randomConditions(s)
	c.size, c.envelopes, c.unreachable, c.recorded = oneOf(s, 2, 2, 2, 3, 4), 0, 0, false
	s.note("seed %d: %+v", seed, c)
	j := &channelJob{job: newJob(s, c)}
	for tag := range oneOf(s, 1, 1, 2, 3, 5) {
		j.channels = append(j.channels, j.randomChannel(tag))
	}
	j.start(func(*rank) {})
	j.finish()

	j.everywhere(j.commit)
	j.judgeChannels()
	j.fuses = nil
	err := j.end()
	return j.branches, err
}

func (j *channelJob) randomChannel(tag int) *channel {
	s := j.scheduler
	src := j.random.IntN(j.size)
	c := &channel{messages: oneOf(s, 0, 1, 5, 20, 70), Plan: planned.Plan{
		Src: src, Dst: (src + 1 + j.random.IntN(j.size-1)) % j.size, Tag: tag,
		// The lengths lie on both sides of each change of route.
		Len:     oneOf(s, 1, 8, 8, 512, 513, 5000, 8<<10, 8<<10+1, 20_000, 32<<10, 70_001),
		Buffers: oneOf(s, 1, 2, 3, 4, 8), Priority: oneOf(s, 0, 0, 1, 2), DropOldest: j.chance(30),
	}}
	// Only one channel may have a deadline, as Commit then measures links with buffers of 2 MiB.
	if tag == 0 && j.size == 2 && j.chance(10) {
		c.Deadline = oneOf(s, 300*time.Microsecond, 3*time.Millisecond)
	}
	c.sender.holds = 1 + j.random.IntN(c.Buffers)
	c.receiver.holds = 1 + j.random.IntN(c.Buffers-c.sender.holds+1)
	if c.DropOldest {
		c.receiver.holds = 1 + j.random.IntN(c.Buffers)
	}
	for _, e := range []*channelEnd{&c.sender, &c.receiver} {
		e.compute = oneOf(s, 0, 0, 20*time.Microsecond, 5*time.Millisecond)
	}
	j.note("channel %d: %d messages, %+v", tag, c.messages, c.Plan)
	return c
}

// text returns what a message holds.
func (c *channel) text(seq int) []byte { return noise[(c.Tag*1009+seq*13)%maxLength:][:c.Len] }

func (j *channelJob) comm(r *rank) *core.Comm { return j.world().seats[r.id].comm }

// leaving reports whether r has died or begun to close the world. Its buffers are then no longer valid.
func (j *channelJob) leaving(r *rank) bool {
	return !r.alive() || j.world().seats[r.id].leaving != never
}

// commit declares the channels until they are admitted, and starts a thread for each of r's ends.
func (j *channelJob) commit(r *rank) {
	attempts := 6
	if j.channels[0].Deadline > 0 {
		attempts = 1 // The ledger has no room for measuring twice.
	}
	if r.id == 0 && j.chance(10) {
		j.addChannelFault(200)
	}
	err := errs.ErrLimit
	for attempt := 0; attempt < attempts && errors.Is(err, errs.ErrLimit); attempt++ {
		for _, c := range j.channels {
			if e := c.end(r); e != nil {
				e.Channel = j.comm(r).NewChannel(c.Plan, reflect.Uint8, 0)
			}
		}
		leave := r.mustEnd("Commit")
		err = j.comm(r).Commit(context.Background())
		leave()
		j.judgeCommit(r, attempt, err)
	}
	for _, c := range j.channels {
		switch e := c.end(r); {
		case e == nil:
		case err != nil:
			e.left = true
		case e == &c.sender:
			r.process.spawn(j.upTo(e.compute), func() { j.produce(r, c) })
		default:
			r.process.spawn(j.upTo(e.compute), func() { j.consume(r, c) })
		}
	}
	if r.id == 0 && j.chance(50) {
		j.addChannelFault(oneOf(j.scheduler, 20, 100, 500))
	}
}

// end returns r's end of c, or nil.
func (c *channel) end(r *rank) *channelEnd {
	switch r.id {
	case c.Src:
		return &c.sender
	case c.Dst:
		return &c.receiver
	}
	return nil
}

// addChannelFault has something befall a rank within so many steps of the links.
func (j *channelJob) addChannelFault(steps int) {
	r := oneOf(j.scheduler, j.ranks...)
	j.light(steps, oneOf(j.scheduler,
		func() { r.die(j.chance(30)) },
		func() { r.process.stop(j.upTo(20 * time.Millisecond)) },
		func() {
			r.process.spawn(0, func() {
				if !j.leaving(r) {
					j.note("rank %d revokes the world", r.id)
					j.revoked = true
					j.comm(r).Revoke()
				}
			})
		},
		func() {
			r.process.spawn(0, func() {
				if !j.leaving(r) {
					r.close(j.world(), oneOf(j.scheduler, 0, 0, 1+j.upTo(time.Millisecond)))
				}
			})
		},
	))
}

// acquire sometimes gives up and tries again, which must lose nothing.
func (j *channelJob) acquire(r *rank, e *channelEnd) (buf []byte, seq uint64, err error) {
	if j.chance(10) {
		canceled := false
		r.withContext(wait{}, oneOf(j.scheduler, -1, 1+j.upTo(100*time.Microsecond)), func() { canceled = true }, func(ctx context.Context) {
			buf, seq, err = e.Acquire(ctx)
		})
		if !canceled || !errors.Is(err, errs.ErrCanceled) {
			return buf, seq, err
		}
	}
	defer r.mustEnd(fmt.Sprint("Acquire on ", e))()
	return e.Acquire(context.Background())
}

// takeHeld lets the program compute, and returns any one of its buffers.
func (j *channelJob) takeHeld(r *rank, e *channelEnd) []byte {
	if e.compute > 0 {
		r.process.pause(j.upTo(e.compute))
	}
	i, last := j.random.IntN(len(e.held)), len(e.held)-1
	b := e.held[i]
	e.held[i], e.held = e.held[last], e.held[:last]
	if !j.leaving(r) && !bytes.Equal(b.bytes, b.want) {
		j.fail("a buffer of %v has changed while rank %d held it", e, r.id)
	}
	return b.bytes
}

// produce is the sender's program.
func (j *channelJob) produce(r *rank, c *channel) {
	e := &c.sender
	var err error
	for err == nil && len(c.releasedAt) < c.messages {
		if due := len(c.releasedAt) + len(e.held); len(e.held) == 0 || len(e.held) < e.holds && due < c.messages && j.chance(70) {
			err = j.acquireEmpty(r, c, due)
			continue
		}
		buf := j.takeHeld(r, e)
		if j.leaving(r) {
			break
		}
		copy(buf, c.text(len(c.releasedAt)))
		j.note("rank %d releases message %d of channel %d", r.id, len(c.releasedAt), c.Tag)
		c.releasedAt = append(c.releasedAt, j.now)
		if err = e.Release(buf); err != nil {
			c.releasedAt = c.releasedAt[:len(c.releasedAt)-1]
		}
	}
	j.judgeError(r, c, "the sender's call", err)
	closeErr := j.closeEnd(r, c, oneOf(j.scheduler, 0, 0, 0, 1+j.upTo(100*time.Microsecond)))
	// Close gives nil, too, if the world had ended before it.
	c.handedOver = err == nil && closeErr == nil && !e.hurried && !j.revoked && !j.leaving(r)
}

func (j *channelJob) acquireEmpty(r *rank, c *channel, due int) error {
	e := &c.sender
	buf, seq, err := j.acquire(r, e)
	switch {
	case err != nil:
		return err
	case int(seq) != due || len(buf) != c.Len:
		j.fail("the sender of %v got %d bytes with seq %d, not %d", e, len(buf), seq, due)
	case !j.leaving(r):
		copy(buf, blank)
	}
	e.held = append(e.held, heldBuffer{buf, blank[:c.Len]})
	return nil
}

// consume is the receiver's program. It sometimes closes its end early.
func (j *channelJob) consume(r *rank, c *channel) {
	e := &c.receiver
	wanted := c.messages + 1
	if j.chance(15) {
		wanted = j.random.IntN(wanted)
	}
	var want planned.ChannelStats
	for e.outcome == nil && int(want.Messages) < wanted {
		if len(e.held) == e.holds || len(e.held) > 0 && j.chance(30) {
			e.outcome = e.Release(j.takeHeld(r, e))
			continue
		}
		buf, seq, err := j.acquire(r, e)
		switch {
		case err == nil:
			e.held = append(e.held, heldBuffer{buf, c.text(int(seq))})
		case errors.Is(err, errs.ErrLate):
			want.Misses++
		default:
			e.outcome = err
			continue
		}
		want.Messages++
		want.Drops += seq - uint64(c.next)
		j.judgeMessage(r, c, int(seq), buf, err)
	}
	j.judgeError(r, c, "the receiver's call", e.outcome)
	if got := e.Stats(); got.Messages != want.Messages || got.Drops != want.Drops || got.Misses != want.Misses {
		j.fail("the receiver of %v counts %+v, not %+v", e, got, want)
	}
	_ = j.closeEnd(r, c, 0) // It has been judged.
}

// closeEnd closes r's end of c, and then releases the buffers that the program still holds.
func (j *channelJob) closeEnd(r *rank, c *channel, patience time.Duration) (err error) {
	e := c.end(r)
	j.note("rank %d closes channel %d", r.id, c.Tag)
	e.left = true
	leave := r.mustEnd(fmt.Sprint("Close of ", e))
	if patience == 0 {
		err = e.Close(context.Background())
	} else {
		r.withContext(wait{}, patience, func() { e.hurried = true }, func(ctx context.Context) { err = e.Close(ctx) })
	}
	leave()
	j.judgeError(r, c, "Close", err)
	for len(e.held) > 0 {
		if e.Release(j.takeHeld(r, e)) == nil {
			j.fail("rank %d's Release succeeds on %v, which it has closed", r.id, e)
		}
	}
	return err
}
