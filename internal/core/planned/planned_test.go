package planned

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/planned/admission"
	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

// enrolled begins a Commit of plans.
func (s *script) enrolled(plans ...Plan) *commit {
	for _, p := range plans {
		s.set.Declare(fmt.Sprint("tag ", p.Tag), p, reflect.Uint8, 0)
	}
	t := &commit{Set: s.set, with: map[int][]*Channel{}}
	s.do(t.begin)
	return t
}

// open does this rank's part of a Commit in which the peer numbers its ends as this rank
// does, and exposes its memory if direct is set.
func (s *script) open(t *testing.T, direct bool, plans ...Plan) []*Channel {
	t.Helper()
	c := s.enrolled(plans...)
	s.do(func() {
		for _, ch := range c.ends {
			if err := ch.allocate(); err != nil {
				t.Error(err)
			}
			var region wire.Region
			if ch.peerID = ch.id; direct {
				region = ch.region
			} else {
				ch.unexpose()
			}
			ch.chooseRoute(region)
		}
		c.finish(nil)
	})
	return c.ends
}

func (s *script) parcel(head wire.ChannelHeader, body ...byte) {
	s.deliver(append(head.Put(new([wire.ChannelHeaderSize]byte)), body...))
}

// parcels returns the heads of the planned records sent since the last call.
func (s *script) parcels() (heads []wire.ChannelHeader) {
	s.do(func() {})
	s.do(func() {
		for _, record := range s.sent {
			if head := (wire.ChannelHeader{}); wire.IsPlanned(record) && head.Parse(record) > 0 {
				heads = append(heads, head)
			}
		}
		s.sent = nil
	})
	return heads
}

func release(t *testing.T, ch *Channel) {
	t.Helper()
	buf, _, err := ch.Acquire(t.Context())
	if err = errors.Join(err, ch.Release(buf)); err != nil {
		t.Fatal(err)
	}
}

// A tightLink takes so many records and steps of moves, and notes whose they are.
type tightLink struct {
	transport.Link
	room   int
	owners []uint32
}

func (l *tightLink) take(owner uint32) bool {
	if l.room == 0 {
		return false
	}
	l.room, l.owners = l.room-1, append(l.owners, owner)
	return true
}

func (l *tightLink) Send(head, _ []byte) bool {
	var p wire.ChannelHeader
	return !wire.IsPlanned(head) || p.Parse(head) > 0 && l.take(p.Channel)
}

func (l *tightLink) Move(m *transport.Move) transport.Outcome {
	if !l.take(uint32(m.ID)) {
		return transport.Retry
	}
	return transport.Finished
}

func TestHigherPriorityOvertakesAMessageUnderWay(t *testing.T) {
	for _, direct := range []bool{false, true} {
		for _, priority := range []int{-1, 0, 1} {
			s := newScript(t)
			ends := s.open(t, direct, Plan{Dst: 1, Len: 4 * topCopy, Buffers: 1}, Plan{Dst: 1, Tag: 1, Len: 8, Buffers: 1, Priority: priority})
			bulk, urgent := ends[0], ends[1]
			link := &tightLink{room: 2}
			s.do(func() { link.Link, s.transport = s.transport, link })
			release(t, bulk)
			release(t, urgent)
			s.do(func() { link.room = 1000 })
			s.do(func() {
				want := len(link.owners) - 1
				if priority > 0 {
					want = 2
				}
				if got := slices.Index(link.owners, urgent.id); got != want || len(link.owners) < 4 {
					t.Errorf("direct %t, priority %d: the link got steps of channels %v; want step %d to be channel %d's",
						direct, priority, link.owners, want, urgent.id)
				}
			})
		}
	}
}

func TestLittleOfALowerPriorityIsInTheLink(t *testing.T) {
	s := newScript(t)
	ends := s.open(t, false, Plan{Dst: 1, Len: 8 * meterWindow, Buffers: 1}, Plan{Dst: 1, Tag: 1, Len: 8, Buffers: 1, Priority: 1})
	release(t, ends[0])
	piece := scriptLink{}.Traits().Chunk
	if got := len(s.parcels()); got != meterWindow/piece {
		t.Errorf("%d pieces have left with no Ack, want %d", got, meterWindow/piece)
	}
	s.parcel(wire.ChannelHeader{Step: wire.Ack, Offset: 3 * (wire.ChannelHeaderSize + piece)})
	if got := len(s.parcels()); got != 3 {
		t.Errorf("an Ack of 3 pieces has let %d more go", got)
	}
}

func TestReportOfFreedSlotsGoesBehindAReply(t *testing.T) {
	s := newScript(t)
	ends := s.open(t, false, Plan{Src: 1, Len: 1, Buffers: 2}, Plan{Dst: 1, Len: 1, Buffers: 2})
	in, out := ends[0], ends[1]
	expect := func(when string, want ...wire.Step) {
		t.Helper()
		var got []wire.Step
		for _, head := range s.parcels() {
			got = append(got, head.Step)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%s: sent steps %v, want %v", when, got, want)
		}
	}
	s.parcel(wire.ChannelHeader{Step: wire.Whole, Channel: in.id}, 0)
	release(t, in)
	expect("after Release")
	release(t, out)
	expect("with a reply", wire.Part, wire.Freed)

	s.parcel(wire.ChannelHeader{Step: wire.Whole, Channel: in.id, Seq: 1}, 0)
	release(t, in)
	s.parcel(wire.ChannelHeader{Step: wire.NeedSlots, Channel: in.id})
	expect("to a hungry sender", wire.Freed)
}

func TestBuffersOutliveAPeerUntilTheFence(t *testing.T) {
	s := newScript(t)
	ch := s.open(t, true, Plan{Src: 1, Len: long, Buffers: 1})[0]
	if err := ch.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if s.rank.Bytes() != long {
		t.Error("memory that the peer may be writing to has been freed")
	}
	s.die()
	if s.rank.Bytes() != 0 {
		t.Error("it is kept after the fence")
	}
}

func TestCloseSaysWhatItDrops(t *testing.T) {
	s := newScript(t)
	ch := s.open(t, true, Plan{Dst: 1, Len: long, Buffers: 3})[0]
	s.do(func() { s.outcome = transport.Retry })
	release(t, ch)
	release(t, ch)
	if err := ch.Close(endedContext()); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "dropped 2 messages") {
		t.Errorf("Close gives %v", err)
	}
	s.do(func() { s.outcome = transport.Finished })
	if heads := s.parcels(); len(heads) != 1 || heads[0].Step != wire.Shut {
		t.Errorf("sent %+v, want only a Shut, which is no end of file", heads)
	}
}

func TestCommitCountsTheOpenChannels(t *testing.T) {
	s := newScript(t)
	most := Plan{Dst: 1, Len: 600_000, Buffers: 2, Period: time.Millisecond} // at the script's byte a nanosecond
	open := s.open(t, false, most)[0]
	most.Tag = 1
	c := s.enrolled(most)
	check := func() (err error) {
		s.do(func() { err = admission.Check(c.load()) })
		return err
	}
	if err := check(); err == nil || !strings.Contains(err.Error(), "tag 1 does not fit") {
		t.Errorf("beside the open channel: %v", err)
	}
	if err := errors.Join(open.Close(endedContext()), check()); err != nil {
		t.Errorf("once that is closed: %v", err)
	}
	s.do(func() { c.finish(errs.ErrLimit) })
}

func TestDriftDuringASilenceMakesNoMessageLate(t *testing.T) {
	const silence, deadline = 1000 * time.Hour, time.Millisecond
	s := newScript(t)
	ch := s.open(t, false, Plan{Src: 1, Len: 1, Buffers: 2, Deadline: deadline})[0]
	s.do(func() { s.rank.clocks.Read(1, 1, true) })
	asked := s.Now()
	s.do(func() {
		if err := s.rank.clocks.OnTime(1, &wire.Control{Tag: 1, Seq: uint64(asked), Length: int(asked + time.Hour)}); err != nil {
			t.Error(err)
		}
	})
	s.skipped.Add(int64(silence))
	now := s.Now()
	for seq, want := range []error{nil, errs.ErrLate} {
		age := silence / trace.MaxDrift * time.Duration(1+3*seq) / 2
		s.parcel(wire.ChannelHeader{Step: wire.Part, Channel: ch.id, Slot: uint16(seq), Seq: uint64(seq), Time: now + time.Hour - age}, 0)
		if _, _, err := ch.Acquire(t.Context()); !errors.Is(err, want) {
			t.Errorf("a message that seems %v old: got %v, want %v", age, err, want)
		}
	}
}

func TestSnapshotExplainsAcquire(t *testing.T) {
	for _, c := range []struct {
		plan        Plan
		held, sent  int
		call, state inspect.Text
		waitsFor    int
	}{
		{Plan{Src: 1}, 0, 0, "channel recv", "empty", 1},
		{Plan{Dst: 1}, 0, 2, "channel send", "full", 1},
		{Plan{Dst: 1}, 2, 0, "channel send", "all buffers in hand", 0},
	} {
		s := newScript(t)
		c.plan.Tag, c.plan.Len, c.plan.Buffers = 7, 8, 2
		ch := s.open(t, false, c.plan)[0]
		before := s.describe()
		for i := range c.held + c.sent {
			buf, _, err := ch.Acquire(t.Context())
			if err == nil && i < c.sent {
				err = ch.Release(buf)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		go func() { _, _, _ = ch.Acquire(t.Context()) }()
		got := s.describe()
		for ; got.Waits == nil; got = s.describe() {
			runtime.Gosched()
		}
		want := inspect.Request{Call: c.call, Message: inspect.Message{Peer: 1, Tag: 7, Bytes: 8, State: c.state, Count: 1}, Blocked: true}
		if !slices.Equal(got.Requests, []inspect.Request{want}) || fmt.Sprint(got.Waits[0].Needs) != fmt.Sprint([][]int{{c.waitsFor}}) {
			t.Errorf("%s: got %+v and %v", c.state, got.Requests, got.Waits)
		}
		// Or ranks that are busy on channels would pass for stuck.
		if (got.Activity != before.Activity) != (c.sent > 0) {
			t.Errorf("%s: the activity went from %d to %d", c.state, before.Activity, got.Activity)
		}
	}
}

func (s *script) describe() (snapshot inspect.Snapshot) {
	s.do(func() { s.set.Describe(&snapshot, 0, 0) })
	return snapshot
}

func TestOnlyALowerPriorityHasRivals(t *testing.T) {
	s := newScript(t)
	ends := s.open(t, false, Plan{Dst: 1, Len: 8, Buffers: 1}, Plan{Dst: 1, Tag: 1, Len: 8, Buffers: 1, Priority: 1})
	s.do(func() {
		if lower, higher := ends[0].hasRivals(), ends[1].hasRivals(); !lower || higher {
			t.Errorf("the lower yields: %t, and the higher: %t", lower, higher)
		}
	})
}
