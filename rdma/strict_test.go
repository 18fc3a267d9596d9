package rdma

import (
	"syscall"
	"testing"

	"github.com/tryst/tryst/cgo"
)

// strictDevice passes everything to a real device, and checks rules that
// hardware enforces and Soft-RoCE may forgive. It can also impose limits.
type strictDevice struct {
	cgo.Device
	t                 *testing.T
	regions           map[uint32]strictRegion // by local key
	registered, limit int                     // bytes; a limit of 0 is none
	maxMessage        int
	events            []cgo.Event // to report before the device's own
}

type strictRegion struct {
	addr   uint64
	length int
	access cgo.Access
}

func newStrictDevice(t *testing.T, device cgo.Device) *strictDevice {
	return &strictDevice{Device: device, t: t, regions: map[uint32]strictRegion{}, maxMessage: 1 << 30}
}

func (d *strictDevice) Register(m *cgo.Memory, buf []byte, access cgo.Access) error {
	if d.limit > 0 && d.registered+len(buf) > d.limit {
		return syscall.ENOMEM
	}
	err := d.Device.Register(m, buf, access)
	if err == nil {
		d.regions[m.LocalKey] = strictRegion{m.Addr, len(buf), access}
		d.registered += len(buf)
	}
	return err
}

func (d *strictDevice) Deregister(m *cgo.Memory) error {
	d.registered -= d.regions[m.LocalKey].length
	delete(d.regions, m.LocalKey)
	return d.Device.Deregister(m)
}

func (d *strictDevice) checkBuffer(b cgo.Buffer, needs cgo.Access) {
	r, ok := d.regions[b.Key]
	if b.Length > 0 && (!ok || b.Addr < r.addr || b.Addr+uint64(b.Length) > r.addr+uint64(r.length) || r.access&needs != needs) {
		d.t.Errorf("buffer %+v needs access %d, and its region is %+v", b, needs, r)
	}
}

func (d *strictDevice) NextEvent() (cgo.Event, bool) {
	if len(d.events) == 0 {
		return d.Device.NextEvent()
	}
	event := d.events[0]
	d.events = d.events[1:]
	return event, true
}

func (d *strictDevice) Close() error {
	if len(d.regions) > 0 {
		d.t.Errorf("%d registrations were never released", len(d.regions))
	}
	return d.Device.Close()
}

type strictQueues struct {
	cgo.Queues
	device             *strictDevice
	completions, depth int
	receives           map[uint64]bool
	pairs              map[uint32]*strictPair
}

func (d *strictDevice) NewQueues(completions, receives int) (cgo.Queues, error) {
	queues, err := d.Device.NewQueues(completions, receives)
	if err != nil {
		return nil, err
	}
	return &strictQueues{queues, d, completions, receives, map[uint64]bool{}, map[uint32]*strictPair{}}, nil
}

func (q *strictQueues) Receive(buffers []cgo.Buffer) error {
	for _, b := range buffers {
		q.device.checkBuffer(b, cgo.LocalWrite)
		if q.receives[b.ID] || len(q.receives) == q.depth {
			q.device.t.Errorf("receive %#x is posted twice, or overflows the queue", b.ID)
		}
		q.receives[b.ID] = true
	}
	return q.Queues.Receive(buffers)
}

func (q *strictQueues) Poll(into []cgo.Completion) (int, error) {
	n, err := q.Queues.Poll(into)
	for _, c := range into[:n] {
		p := q.pairs[c.Pair]
		if p == nil {
			q.device.t.Errorf("completion %+v outlived its queue pair, so hardware may have discarded it", c)
			continue
		}
		delete(q.receives, c.ID)
		for c.ID&receiveFlag == 0 && len(p.posted) > 0 && p.posted[0].ID <= c.ID {
			if !p.posted[0].Inline {
				q.device.checkBuffer(p.posted[0].Buffer, 0) // still registered
			}
			p.posted = p.posted[1:]
		}
	}
	return n, err
}

type strictPair struct {
	cgo.Pair
	queues *strictQueues
	depth  int
	posted []cgo.Work // hardware frees a request only when a completion is polled
}

func (q *strictQueues) NewPair(port, depth int) (cgo.Pair, error) {
	pair, err := q.Queues.NewPair(port, depth)
	if err != nil {
		return nil, err
	}
	p := &strictPair{Pair: pair, queues: q, depth: depth}
	q.pairs[pair.Number()] = p
	return p, nil
}

func (p *strictPair) Post(work []cgo.Work) error {
	d := p.queues.device
	for _, w := range work {
		if w.Op == cgo.Read {
			d.checkBuffer(w.Buffer, cgo.LocalWrite)
		} else {
			d.checkBuffer(w.Buffer, 0)
		}
		if int(w.Length) > d.maxMessage || w.Inline && (w.Op == cgo.Read || int(w.Length) > p.MaxInline()) {
			d.t.Errorf("%+v is too long", w)
		}
	}
	p.posted = append(p.posted, work...)
	owed := len(p.queues.receives)
	for _, pair := range p.queues.pairs {
		owed += len(pair.posted)
	}
	if len(p.posted) > p.depth || owed > p.queues.completions || !work[len(work)-1].Signaled {
		d.t.Errorf("%d requests on a queue of %d, %d completions owed to one of %d, or an unsignalled tail",
			len(p.posted), p.depth, owed, p.queues.completions)
	}
	return p.Pair.Post(work)
}

func (p *strictPair) Close() error {
	delete(p.queues.pairs, p.Number())
	return p.Pair.Close()
}
