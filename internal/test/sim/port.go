package sim

import (
	"errors"
	"net"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/transport"
)

// A linkKind is the transport that a link behaves like.
type linkKind int

const (
	shm linkKind = iota
	tcp
	rdma
	linkKinds
)

func (k linkKind) String() string { return [...]string{"shm", "tcp", "rdma"}[k] }

func (k linkKind) traits(chunk int) transport.Traits {
	switch k {
	case shm:
		return transport.Traits{
			Chunk: chunk, EagerLimit: 40 << 10, Pipelined: true, Maps: true,
			Latency: 250 * time.Nanosecond, Setup: 2 * time.Microsecond, MoveRate: 8, RelayRate: 16,
		}
	case tcp:
		return transport.Traits{Chunk: chunk, EagerLimit: 20 << 10, Latency: 10 * time.Microsecond, RelayRate: 4}
	}
	return transport.Traits{
		Chunk: 8 << 10, EagerLimit: 8 << 10, Offloaded: true,
		Latency: 2 * time.Microsecond, Setup: 30 * time.Microsecond, MoveRate: 11, RelayRate: 5,
	}
}

// A port is a process's transport.Transport of one kind. It wakes the process only when
// the interface says that it must.
type port struct {
	*process
	kind    linkKind
	armed   bool
	ready   []*link // have something to deliver
	refused []*link // have refused a record since the last Arm
	lent    []byte  // Next has last returned this record,
	lender  *link   // from this link.
}

func (t *port) Name() string          { return t.kind.String() }
func (*port) Device() string          { return "simulated" }
func (*port) Network() string         { return "" }
func (*port) Count(map[string]uint64) {}
func (*port) Close() error            { return nil }

func (*port) Join(net.Conn, int) (transport.Link, error) { return nil, errors.ErrUnsupported }

func (t *port) Poll() bool {
	if len(t.ready) == 0 {
		t.spin()
		return false
	}
	t.idle = 0
	for range 1 + t.random.IntN(2*len(t.ready)) {
		if len(t.ready) == 0 {
			break
		}
		i := t.random.IntN(len(t.ready))
		l := t.ready[i]
		if !l.hasNews() {
			l.listed, t.ready = false, slices.Delete(t.ready, i, i+1)
		} else if !l.deliver() && t.chance(80) {
			break
		}
	}
	t.ready = slices.DeleteFunc(t.ready, func(l *link) bool {
		l.listed = l.hasNews()
		return !l.listed
	})
	return true
}

func (t *port) Arm() bool {
	t.armed = true
	waiting := len(t.refused)
	t.refused = slices.DeleteFunc(t.refused, (*link).hasRoom)
	return len(t.ready) == 0 && len(t.refused) == waiting
}

// alert tells the process that a Poll, or a Send, would now succeed.
func (t *port) alert() {
	if h := t.holder; h != nil && h.spinning && h.at > t.now+t.turn && t.stoppedUntil <= t.now {
		t.schedule(&h.event, t.now+t.turn)
	}
	if t.armed {
		t.armed = false
		t.ring()
	}
}
