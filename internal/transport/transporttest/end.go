package transporttest

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

const headSize = wire.MaxHead

// An End is one side of a link, with a Receiver that notes what it is given and
// checks that the call was allowed.
type End struct {
	Node *Node
	Link transport.Link

	Records [][]byte
	Err     error // from Down
	// OnRecord, if set, takes the place of Records, and returns Deliver's hint.
	OnRecord func(record []byte) bool

	started, fenced, closed bool
	landing                 []byte
	refuseLanding           bool
	landings                int
	pending                 map[*transport.Move]bool
	exposed                 []wire.Region
}

// Begin starts the link.
func (e *End) Begin() {
	e.started, e.pending = true, map[*transport.Move]bool{}
	e.Node.allowDelivery(func() bool {
		must(e.Node.t, e.Link.Start(e))
		return true
	})
}

func (e *End) called(method string) {
	switch t := e.Node.t; {
	case !e.Node.delivering:
		t.Errorf("%s was called outside Start, Poll and callbacks", method)
	case e.fenced:
		t.Errorf("%s was called after Fence", method)
	case e.Err != nil:
		t.Errorf("%s was called after Down", method)
	}
}

// Deliver implements transport.Receiver.
func (e *End) Deliver(record []byte) bool {
	e.called("Deliver")
	if e.landing != nil {
		e.Node.t.Error("a record came between Land and Landed")
	}
	if e.OnRecord != nil {
		return e.OnRecord(record)
	}
	e.Records = append(e.Records, bytes.Clone(record))
	return true
}

// Land implements transport.Receiver.
func (e *End) Land(start []byte, size int) []byte {
	e.called("Land")
	e.landings++
	if size <= transport.MinRecord || len(start) < headSize || e.landing != nil {
		e.Node.t.Errorf("Land got %d bytes of %d, with %d still landing", len(start), size, len(e.landing))
		return nil
	}
	if e.refuseLanding {
		return nil
	}
	e.landing = make([]byte, size)
	copy(e.landing, start[:headSize])
	return e.landing[headSize:]
}

// Landed implements transport.Receiver.
func (e *End) Landed() bool {
	record := e.landing
	if record == nil {
		e.Node.t.Error("Landed was called without Land")
	}
	e.landing = nil
	return e.Deliver(record)
}

// Moved implements transport.Receiver.
func (e *End) Moved(m *transport.Move) {
	e.called("Moved")
	if !e.pending[m] {
		e.Node.t.Error("Moved was called for a Move that was not pending")
	}
	delete(e.pending, m)
}

// Down implements transport.Receiver.
func (e *End) Down(err error) {
	e.called("Down")
	if err == nil {
		e.Node.t.Error("Down was given no error")
	}
	e.Err = err
}

// Expose exposes buf until the end is closed, or skips the test if the link cannot.
func (e *End) Expose(buf []byte, writable bool) wire.Region {
	region := e.Link.Expose(buf, writable)
	if region == (wire.Region{}) {
		e.Node.t.Skipf("%s gives the zero Region, so there is nothing to move", e.Node.Transport.Name())
	}
	e.exposed = append(e.exposed, region)
	if region.Len != uint64(len(buf)) {
		e.Node.t.Fatalf("a region of %d bytes has Len %d", len(buf), region.Len)
	}
	return region
}

func (e *End) fence() bool {
	e.fenced = true
	return e.Link.Fence()
}

func (e *End) tryClose() bool {
	if e.closed {
		return true
	}
	if e.started && !e.fence() {
		return false
	}
	for _, region := range e.exposed {
		e.Link.Unexpose(region)
	}
	e.Link.Close()
	e.closed = true
	return true
}

// TrySend sends record as a head and a body, which it then overwrites, since the
// link may keep neither.
func (e *End) TrySend(record []byte) bool {
	scratch := bytes.Clone(record)
	defer clear(scratch)
	split := min(len(scratch), headSize)
	return e.Link.Send(scratch[:split], scratch[split:])
}

// Sending returns a Task that sends records as room allows.
func (e *End) Sending(records [][]byte) func() bool {
	return func() bool {
		before := len(records)
		for len(records) > 0 && e.TrySend(records[0]) {
			records = records[1:]
		}
		if before > 0 { // A task that has finished may outlive its link.
			e.Link.Flush()
		}
		return len(records) < before
	}
}

// Expect runs the cluster until e has got as many records as want, and compares them.
func (c *Cluster) Expect(e *End, want [][]byte) {
	c.t.Helper()
	c.Until("records", func() bool { return len(e.Records) >= len(want) || e.Err != nil })
	if len(e.Records) != len(want) {
		c.t.Fatalf("got %d records, want %d; the link's error is %v", len(e.Records), len(want), e.Err)
	}
	for i, got := range e.Records {
		if !bytes.Equal(got, want[i]) {
			c.t.Fatalf("record %d differs: it has %d bytes, and %d were sent", i, len(got), len(want[i]))
		}
	}
	e.Records = nil
}

// moving returns a Task that pushes moves on, and removes them from the list as
// they end or become pending. Those that the link refuses go to refused.
func (e *End) moving(moves, refused *[]*transport.Move) func() bool {
	return func() (worked bool) {
		*moves = slices.DeleteFunc(*moves, func(m *transport.Move) bool {
			outcome := e.Link.Move(m)
			switch outcome {
			case transport.Pending:
				e.pending[m] = true
			case transport.Refused:
				*refused = append(*refused, m)
			}
			worked = worked || outcome != transport.Retry
			return outcome != transport.Retry && outcome != transport.Advanced
		})
		return worked
	}
}

// Move carries out moves at once, and returns those that the link refused.
func (c *Cluster) Move(e *End, moves ...*transport.Move) (refused []*transport.Move) {
	c.t.Helper()
	moves = slices.Clone(moves)
	e.Node.Task = e.moving(&moves, &refused)
	c.Until("moves", func() bool { return len(moves)+len(e.pending) == 0 || e.Err != nil })
	e.Node.Task = nil
	return refused
}

// Noise returns size bytes that depend only on seed.
func Noise(seed, size int) []byte {
	buf := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(buf) // never fails
	return buf
}

// Records returns count different records, whose sizes cycle through sizes.
func Records(seed, count int, sizes ...int) [][]byte {
	noise := Noise(seed, count+slices.Max(sizes))
	records := make([][]byte, count)
	for i := range records {
		records[i] = noise[i : i+sizes[i%len(sizes)]]
	}
	return records
}
