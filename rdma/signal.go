package rdma

// A completion costs the device a write and the host a poll, so most requests ask for none, and a
// later one's completion retires them. A link may therefore fall silent with an unsignalled tail,
// which keeps its share of the pool. Whoever needs that back, or needs to know that the tail has
// arrived, posts a signal: an empty write, which needs no key and takes no receive slot. A server
// accepts no write, and gets an empty SEND.

import (
	"slices"
	"time"

	"github.com/tryst/tryst/cgo"
)

const (
	// signalsPerQueue is how many of the requests in a full send queue are signalled.
	signalsPerQueue = 4
	// signalFlag marks the ID of a signal. The rest of it is that of the request before.
	signalFlag = 1 << 62
	// probeDelay is how long a sleeping rank leaves a tail that may have been lost.
	probeDelay = 20 * time.Millisecond
)

// signalling is a link's account of that. While its last posted request is unsignalled, it
// holds room for a signal.
type signalling struct {
	unsignalled int // requests since the last signalled one
	holdsRoom   bool
	signals     int    // in flight
	isUnsettled bool   // it is in adapter.unsettled
	probed      uint64 // the value of posted at its last probe
}

// planSignal decides whether the last request of a batch is signalled.
func (l *link) planSignal(batch []cgo.Work) {
	a, last := l.adapter, &batch[len(batch)-1]
	if !l.isUnsettled {
		l.isUnsettled, a.unsettled = true, append(a.unsettled, l)
	}
	// A send may be made while the engine already sleeps, and then no Arm follows.
	if !a.unprobed && a.armed {
		a.alarm.set(probeDelay)
	}
	a.unprobed = true
	l.unsignalled += len(batch)
	if !last.Signaled && l.unsignalled < a.depth/signalsPerQueue && 2*l.heldSlots <= a.pool.share.spare && l.holdRoom() {
		return
	}
	last.Signaled, l.unsignalled = true, 0
	l.giveRoom()
}

func (l *link) giveRoom() {
	if l.holdsRoom {
		l.holdsRoom = false
		l.adapter.requests.give(&l.heldRequests)
	}
}

func (l *link) holdRoom() bool {
	if !l.holdsRoom && l.hasRoom() {
		l.holdsRoom = true
		l.adapter.requests.take(&l.heldRequests)
	}
	return l.holdsRoom
}

// signal makes sure that a completion will retire all that has been posted.
func (l *link) signal() {
	if !l.holdsRoom {
		return
	}
	l.holdsRoom, l.unsignalled = false, 0
	l.signals++
	l.adapter.counts.workRequests++
	if err := l.pair.PostAlone(cgo.Work{Op: l.adapter.peers.signalOp(), Signaled: true, Buffer: cgo.Buffer{ID: signalFlag | (l.posted - 1)}}); err != nil {
		l.fail(err)
	}
}

// signalAll is for a link that has been refused a slot or a request, which any other may be keeping.
func (a *adapter) signalAll() {
	a.forgetSettled()
	for _, l := range a.unsettled {
		l.signal()
	}
}

func (a *adapter) forgetSettled() {
	a.unsettled = slices.DeleteFunc(a.unsettled, func(l *link) bool {
		l.isUnsettled = l.err == nil && l.retired < l.posted
		return !l.isUnsettled
	})
}

// probeTails follows each link's last request with a signal, once. A device learns that a packet was
// lost from the answer to a later one, and without that only from its timeout. That takes seconds,
// since a few of them must add up to the peer timeout.
func (a *adapter) probeTails() {
	a.unprobed = false
	a.forgetSettled()
	for _, l := range a.unsettled {
		if l.probed != l.posted {
			l.probed = l.posted
			l.holdRoom()
			l.signal()
		}
	}
}

// complete handles a completion of the send queue. Every request that fails has one, so
// those before it that had none have succeeded.
func (l *link) complete(id uint64, succeeded bool) {
	end := min(id&^signalFlag+1, l.posted)
	if id&signalFlag != 0 {
		l.endSignal()
		succeeded = true
	} else if !succeeded && end > 0 {
		l.retire(end-1, true)
	}
	l.retire(end, succeeded)
}

func (l *link) endSignal() {
	l.signals--
	l.adapter.requests.give(&l.heldRequests)
}

// abandonRequests gives back all that a destroyed queue pair held.
func (l *link) abandonRequests() {
	l.retire(l.queued, false)
	for l.signals > 0 {
		l.endSignal()
	}
}
