package rdma

// Progress has two steps. Harvesting takes completions from the device and only
// updates the adapter, so any locked method may do it. Poll alone then hands
// the results to receivers (deliver.go).

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
)

const (
	// receiveFlag marks the IDs of receive slots, since a failed completion does
	// not say what kind of request it ends.
	receiveFlag = 1 << 63
	noSlot      = -1
	// repostBatch is how many spent receive slots are worth a call into C.
	repostBatch = 16
)

// progress is what has been harvested and not yet handed on. The receive slots,
// the requests and the links bound its queues.
type progress struct {
	news     bool // Poll has something to report
	armed    bool // the device owes a CQ event
	inbox    []arrival
	next     int // the first arrival not yet delivered
	finished []finishedMove
	failing  []*link
	telling  []*link      // have control messages to send
	spent    []cgo.Buffer // receive slots to post again

	completions [cgo.Batch]cgo.Completion
}

type finishedMove struct {
	link *link
	move *transport.Move
}

func (a *adapter) Poll() bool {
	if !a.watching {
		return false
	}
	// Whatever reached these links before they broke is in the queue by now.
	down := len(a.failing)
	if down > 0 {
		a.harvestAll()
	} else if len(a.inbox) == 0 {
		a.harvest()
	}
	if !a.news {
		return false
	}
	a.news = false

	for _, f := range a.finished {
		if !f.link.fencing() {
			f.link.receiver.Moved(f.move)
		}
	}
	clear(a.finished)
	a.finished = a.finished[:0]
	a.deliver(down > 0)
	for _, l := range a.failing[:down] {
		l.deaf = true
		if !l.fencing() {
			l.receiver.Down(l.err)
		}
	}
	a.failing = slices.Delete(a.failing, 0, down)

	if len(a.spent) >= repostBatch {
		if err := a.queues.Receive(a.spent); err != nil {
			a.failAll(err)
		}
		a.spent = a.spent[:0]
	}
	if len(a.telling) > 0 {
		a.sendControls()
	}
	a.news = a.news || len(a.inbox) > 0 || len(a.failing) > 0
	return true
}

func (a *adapter) receiveBuffer(i int) cgo.Buffer {
	s := a.receives.slot(i)
	return cgo.Buffer{ID: receiveFlag | uint64(i), Addr: s.addr, Length: slotSize, Key: s.key}
}

func (a *adapter) spend(slot int) {
	if slot != noSlot {
		a.spent = append(a.spent, a.receiveBuffer(slot))
	}
}

// harvest takes one batch of completions, and returns its size.
func (a *adapter) harvest() int {
	n, err := a.queues.Poll(a.completions[:])
	if err != nil {
		a.failAll(err)
	}
	for _, c := range a.completions[:n] {
		a.news = true
		l := a.links[c.Pair]
		if l != nil && c.Err != nil {
			l.fail(fmt.Errorf("%s: %w", a.port.device, c.Err))
		}
		if c.ID&receiveFlag != 0 {
			a.received(l, c)
		} else if l != nil && c.ID != trialID {
			l.retire(min(c.ID+1, l.posted), c.Err == nil)
		}
	}
	return n
}

// harvestAll empties the completion queue. It ends, since it posts nothing.
func (a *adapter) harvestAll() {
	for n := cgo.Batch; n == cgo.Batch; {
		n = a.harvest()
	}
	if a.news {
		a.host.Wake()
	}
}

// received files a receive's completion; l is nil unless its link has started.
func (a *adapter) received(l *link, c cgo.Completion) {
	slot := int(c.ID &^ receiveFlag)
	switch {
	case c.Err != nil:
	case l == nil:
		a.keepEarly(c, slot)
	case c.HasImmediate:
		a.inbox = append(a.inbox, arrival{link: l, slot: slot, inRing: true, position: c.Immediate, length: c.Length})
		return
	case c.Length == 0:
		l.peerStarted = true
	default:
		a.inbox = append(a.inbox, arrival{link: l, slot: slot, rest: a.receives.slot(slot).bytes[:c.Length]})
		return
	}
	a.spend(slot)
}

// keepEarly copies a packet for a link that has not started, so that it does
// not hold a slot which other peers need.
func (a *adapter) keepEarly(c cgo.Completion, slot int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch l := a.unstarted[c.Pair]; {
	case l == nil || l.abandoned:
	case c.Length == 0:
		l.peerStarted = true
	case len(l.early) == earlyPackets || c.HasImmediate:
		l.overrun = true
	default:
		l.early = append(l.early, bytes.Clone(a.receives.slot(slot).bytes[:c.Length]))
	}
}

func (a *adapter) Arm() bool {
	if !a.watching {
		return true
	}
	if !a.news && !a.armed {
		a.armed = true
		if err := a.queues.Notify(); err != nil {
			a.failAll(err)
		}
	}
	// A completion that was there before Notify brings no CQ event.
	if !a.news {
		a.harvest()
	}
	return !a.news
}

// announce makes sure that Poll runs and reports something.
func (a *adapter) announce() {
	a.news = true
	a.host.Wake()
}
