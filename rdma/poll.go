package rdma

// Progress has two steps. Harvesting takes completions from the device and only
// updates the adapter, as does a look at the rings, so any locked method may do them.
// Poll and Next alone then hand the results to receivers (deliver.go).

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
	// ringStreak is how many packets may come from rings before the completion queue has a turn.
	ringStreak = 256
)

// progress is what has been harvested and not yet handed on. The receive slots, the
// rings, the requests and the links bound its queues.
type progress struct {
	news     bool // Poll has something to report
	armed    bool // the device owes a CQ event
	inbox    []arrival
	next     int    // the first arrival not yet delivered
	unread   []byte // that arrival's rest before its last record was cut
	finished []finishedMove
	failing  []*link
	telling  []*link      // have control messages to send
	spent    []cgo.Buffer // receive slots to post again

	unsettled []*link // may have requests that are not known to have completed
	unprobed  bool    // requests have been posted since those were last probed

	ringLast bool // the last packet came by a ring, so the next is likely to
	streak   int  // looks at the rings that have found a packet since the last harvest
	moves    int  // requests of Moves that have not completed
	backlog  int  // receives that were harvested since the queue was last found empty

	lastLink    *link // of the last completion, which saves a look in the map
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
		a.sweepAll()
	} else if a.settle(); len(a.inbox) == 0 && !a.ringsSuffice() {
		a.harvest()
	}
	if !a.news {
		return false
	}
	a.news = false

	finished := len(a.finished) // A receiver that sends may add to the list.
	for _, f := range a.finished {
		if !f.link.fencing() {
			f.link.receiver.Moved(f.move)
		}
	}
	a.finished = slices.Delete(a.finished, 0, finished)
	for n := 1; a.deliver(down > 0) && n < cgo.Batch && a.moves == 0 && a.ringLast && a.lookAtRings(); n++ {
		a.streak++
	}
	for _, l := range a.failing[:down] {
		l.deaf = true
		if !l.fencing() {
			l.receiver.Down(l.err)
		}
	}
	a.failing = slices.Delete(a.failing, 0, down)
	a.tidy()
	a.news = a.news || len(a.inbox)+len(a.failing)+len(a.finished) > 0
	return true
}

// ringsSuffice looks at the rings, and reports whether what it found lets the completion queue wait.
// The end of a Move is not overtaken by the records that the peer sent after it.
func (a *adapter) ringsSuffice() bool {
	if !a.lookAtRings() {
		return false
	}
	a.streak++
	return a.moves == 0 && a.streak < ringStreak
}

// tidy does what deliveries have left to do.
func (a *adapter) tidy() {
	if len(a.spent) >= repostBatch {
		a.repost()
	}
	if len(a.telling) > 0 {
		a.sendControls()
	}
}

// harvest takes one batch of completions, and returns its size.
func (a *adapter) harvest() int {
	n, err := a.queues.Poll(a.completions[:])
	if err != nil {
		a.failAll(err)
	}
	for i := range n {
		c := &a.completions[i]
		a.news = true
		if a.lastLink == nil || a.lastLink.number != c.Pair {
			a.lastLink = a.links[c.Pair]
		}
		l := a.lastLink
		if l != nil && c.Err != nil {
			l.fail(fmt.Errorf("%s: %w", a.port.device, c.Err))
		}
		if c.ID&receiveFlag != 0 {
			a.received(l, c)
		} else if l != nil && c.ID != trialID {
			l.complete(c.ID, c.Err == nil)
		}
	}
	a.streak = 0
	if n < cgo.Batch {
		a.backlog = 0
	}
	return n
}

// harvestAll empties the completion queue. It ends, since it posts no receive.
func (a *adapter) harvestAll() {
	for n := cgo.Batch; n == cgo.Batch; {
		n = a.harvest()
	}
	if a.news && a.watching {
		a.host.Wake()
	}
}

// received files a receive's completion; l is nil unless its link has started.
func (a *adapter) received(l *link, c *cgo.Completion) {
	slot := int(c.ID &^ receiveFlag)
	switch {
	case c.Err != nil:
	case l == nil:
		a.keepEarly(c, slot)
	case c.Length == 0:
		l.peerStarted = true
		l.tally.empty++
		l.police()
	default:
		a.backlog++
		l.tally = tally{undelivered: l.tally.undelivered + 1}
		l.police()
		a.arrive(l, a.receiveSlot(slot).bytes[:c.Length], slot)
		return
	}
	a.spend(slot)
}

// keepEarly copies a packet for a link that has not started, so that it does
// not hold a slot which other peers need.
func (a *adapter) keepEarly(c *cgo.Completion, slot int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch l := a.unstarted[c.Pair]; {
	case l == nil || l.abandoned():
	case c.Length == 0:
		l.peerStarted = true
	case len(l.early) == earlyPackets:
		l.overrun = true
	default:
		l.early = append(l.early, bytes.Clone(a.receiveSlot(slot).bytes[:c.Length]))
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
		a.sweepAll()
	}
	if !a.news {
		a.doze()
	}
	if !a.news && a.unprobed {
		a.alarm.set(probeDelay)
	}
	return !a.news
}

// announce makes sure that Poll runs and reports something.
func (a *adapter) announce() {
	a.news = true
	a.host.Wake()
}
