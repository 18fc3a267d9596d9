package rdma

import (
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
)

const (
	chunk = 8 << 10
	// eagerLimit is the longest message that the selector may send without a rendezvous.
	eagerLimit = 32 << 10
	// earlyPackets is how many packets a link sends before it hears that its peer
	// has started, which bounds what the peer has to keep.
	earlyPackets = 64
	// quietPatience is how long Fence waits for a provider that does not report
	// a broken queue pair's last completion.
	quietPatience = 200 * time.Millisecond
)

// A link is a queue pair to one peer.
type link struct {
	adapter  *adapter
	pair     cgo.Pair // nil once destroyed
	number   uint32   // the pair's
	lifeline int      // the socket, which is silent until the peer is gone
	maxPiece int

	// The adapter's mu guards these until Start.
	early       [][]byte  // packets that came before Start
	overrun     bool      // more came than the peer may send
	abandonedAt time.Time // when it was closed without Start
	quiet       bool      // the broken pair takes no more receive slots

	receiver    transport.Receiver
	peerStarted bool
	sendQueue
	owedControls
	takenPackets, reportedPackets uint32 // of the peer's records, ever; they wrap
	borrowed                      borrowed
	lent                          lent
	doze                          doze
	arrived                       uint16 // the number of the peer's next packet
	tally                         tally

	err      error     // why the queue pair was broken
	deaf     bool      // the receiver gets no more records
	fencedAt time.Time // of the first Fence
}

func (l *link) Start(r transport.Receiver) error {
	a := l.adapter
	if err := a.watch(); err != nil {
		return err
	}
	if err := a.host.Watch(l.lifeline, unix.EPOLLIN|unix.EPOLLRDHUP, l.checkLifeline); err != nil {
		return err
	}
	l.receiver = r
	a.mu.Lock()
	delete(a.unstarted, l.pair.Number())
	broken := a.broken
	a.mu.Unlock()
	a.links[l.pair.Number()] = l

	for _, packet := range l.early {
		a.arrive(l, packet, noSlot)
	}
	l.early = nil
	switch {
	case broken != nil:
		l.fail(broken)
	case l.overrun:
		l.fail(errors.New("the peer sent too much before the link had started"))
	default:
		// An empty packet tells the peer that this end has started.
		l.push(request{}, cgo.Work{Op: cgo.Send, Signaled: true})
		l.Flush()
	}
	a.announce()
	return nil
}

func (l *link) Traits() transport.Traits {
	rate := max(l.adapter.port.gigabits, 1) / 8
	return transport.Traits{
		Chunk: chunk, EagerLimit: eagerLimit, Offloaded: true,
		MovesAll: l.adapter.peers == Clients, MovesNothing: l.adapter.peers == Servers,
		Latency:  2 * time.Microsecond,
		Setup:    30 * time.Microsecond, // a registration at each end
		MoveRate: 0.9 * rate,
		// A CPU copies relayed bytes at each end, however fast the wire is.
		RelayRate: min(0.8*rate, 5),
	}
}

func (l *link) checkLifeline() {
	var b [1]byte
	n, err := unix.Read(l.lifeline, b[:])
	switch {
	case errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR):
	case err != nil:
		l.fail(fmt.Errorf("the socket beside the queue pair: %w", err))
	case n == 0:
		l.fail(io.EOF)
	default:
		l.fail(errors.New("the peer wrote to the socket beside the queue pair"))
	}
}

// fail breaks the queue pair. Poll then delivers what had arrived, and Down.
func (l *link) fail(err error) {
	if l.err != nil {
		return
	}
	a := l.adapter
	l.err = err
	l.signal() // Fence waits for the last request's completion, so there must be one.
	a.host.Unwatch(l.lifeline)
	_ = l.pair.Break() // Fence destroys the pair whether or not this worked
	a.failing = append(a.failing, l)
	a.announce()
}

// Fence destroys the queue pair, which is what stops the device. It first lets
// the pair's last completions arrive, since a provider may discard them with the
// pair, and the receive slots that they name would be lost.
func (l *link) Fence() bool {
	if l.pair == nil {
		return true
	}
	a := l.adapter
	if l.receiver == nil {
		return true // never started, so nothing is exposed or moving
	}
	if !l.fencing() {
		l.fencedAt, l.deaf = time.Now(), true
		l.fail(errors.New("fenced"))
	}
	a.readEvents()
	a.harvestAll()
	settled := l.quiet && l.retired == l.posted && l.signals == 0
	if !settled && time.Since(l.fencedAt) < quietPatience || l.pair.Close() != nil {
		return false
	}
	l.pair = nil
	a.harvestAll() // nothing may remain under a number that can be reused
	delete(a.links, l.number)
	a.lastLink = nil
	l.abandonRequests()
	a.forgetSettled()
	l.leaveLoan()
	a.mailboxes.give(&l.doze)
	a.mu.Lock()
	a.pairs--
	a.mu.Unlock()
	a.announce() // other links may have room now
	return true
}

// fencing reports whether Fence has been called, though it may not have succeeded yet.
func (l *link) fencing() bool { return !l.fencedAt.IsZero() }

func (l *link) Close() {
	if l.receiver == nil {
		l.abandon()
	}
	if l.lifeline >= 0 {
		_ = unix.Close(l.lifeline)
		l.lifeline = -1
	}
}
