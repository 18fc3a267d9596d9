package rdma

// Progress has two steps. Harvesting takes completions from the device and only
// updates the adapter, so any locked method may do it. Poll alone then hands
// the results to receivers (deliver.go).

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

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
	armed    bool // the device owes a notice
	inbox    []arrival
	next     int // the first arrival not yet delivered
	finished []finishedMove
	failing  []*link
	telling  []*link      // have notes to send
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
		if !f.link.fenced() {
			f.link.receiver.Moved(f.move)
		}
	}
	clear(a.finished)
	a.finished = a.finished[:0]
	a.deliver(down > 0)
	for _, l := range a.failing[:down] {
		l.deaf = true
		if !l.fenced() {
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
		a.sendNotes()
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
	// A completion that was there before Notify brings no notice.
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

// watch registers the device's descriptors, when the first link starts.
func (a *adapter) watch() error {
	if a.watching {
		return nil
	}
	err := a.host.Watch(a.queues.NoticeFD(), unix.EPOLLIN, func() {
		a.queues.ClearNotices()
		a.armed = false
		a.host.Wake()
	})
	if err != nil {
		return err
	}
	if err := a.host.Watch(a.device.EventFD(), unix.EPOLLIN, a.readEvents); err != nil {
		a.host.Unwatch(a.queues.NoticeFD())
		return err
	}
	a.watching = true
	return nil
}

// readEvents handles the device's asynchronous events. A port that goes down is
// left to the queue pairs' retries, since it may come back.
func (a *adapter) readEvents() {
	for {
		event, ok := a.device.NextEvent()
		if !ok {
			return
		}
		switch l := a.links[event.Pair]; {
		case event.Kind == cgo.DeviceFailed:
			// A removed device's descriptors stay readable for ever.
			a.host.Unwatch(a.queues.NoticeFD())
			a.host.Unwatch(a.device.EventFD())
			a.failAll(errors.New(event.Text))
		case event.Kind == cgo.PairFailed && l != nil:
			l.fail(fmt.Errorf("%s: %s", a.port.device, event.Text))
		case event.Kind == cgo.PairQuiet && l != nil:
			l.quiet = true
			a.harvestAll() // a failed completion names the cause
			l.fail(fmt.Errorf("%s: the device broke the queue pair", a.port.device))
		case event.Kind == cgo.PairQuiet:
			a.reap(event.Pair)
		case event.Kind == cgo.PortDown && event.Port == a.port.number:
			a.host.Logger().Warn("an RDMA port is down: its peers will count as dead unless it returns",
				"device", a.port.device, "port", event.Port, "peer_timeout", a.peerTimeout)
		case event.Kind == cgo.PortUp && event.Port == a.port.number:
			a.host.Logger().Warn("an RDMA port is up again", "device", a.port.device, "port", event.Port)
		}
	}
}

// reap notes that a queue pair is quiet, if its link has not started.
func (a *adapter) reap(pair uint32) {
	a.harvestAll()
	a.mu.Lock()
	defer a.mu.Unlock()
	if l := a.unstarted[pair]; l != nil {
		l.quiet = true
		l.destroyIfUnused()
	}
}

// failAll breaks every link, present and future.
func (a *adapter) failAll(err error) {
	err = fmt.Errorf("%s has failed: %w", a.port.device, err)
	a.mu.Lock()
	a.broken = err
	a.mu.Unlock()
	for _, l := range a.links {
		l.fail(err)
	}
}
