package selector

import (
	"time"

	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// transfer returns m in the cost model. A receive that is known began a latency before its send;
// any other is taken to begin with it.
func (c *Costs) transfer(m *Message, known bool) *rendezvous.Transfer {
	if c.model == nil {
		c.model = new(rendezvous.Transfer)
	}
	t := c.model
	*t = rendezvous.Transfer{
		Sender:   rendezvous.Party{Link: c.link, Compute: m.Sender.Compute, Shared: m.Sender.Shared},
		Receiver: rendezvous.Party{Link: c.link, Compute: m.Receiver.Compute, Shared: m.Receiver.Shared},
		Size:     m.Size,
	}
	if known {
		t.Receiver.Start = -c.link.Latency
	}
	return t
}

// cost returns what a protocol costs both sides together. Among those that cost the same, the one
// that ends first is best.
func (c *Costs) cost(m *Message, t *rendezvous.Transfer, protocol rendezvous.Protocol) time.Duration {
	const tieBreak = 1024
	t.Play(protocol)
	s, r := &t.Sender, &t.Receiver
	if c.savesWork(m) {
		return tieBreak*(s.Posting+s.Work+r.Work) + max(s.Done, r.Done)
	}
	return tieBreak*(s.Waiting()+r.Waiting()) + max(s.Done, r.Done)
}

// Choose says how a message moves, given the RTR or CTS of its receive, which is nil if there is none.
func (c *Costs) Choose(m *Message, h *History, target *wire.Control) rendezvous.Plan {
	if protocol := c.evident(m, h, target); protocol != rendezvous.Auto {
		return rendezvous.Plan{Protocol: protocol, Sync: m.Sync}
	}
	t := c.transfer(m, target != nil)
	plan := rendezvous.Plan{Protocol: m.Forced, Sync: m.Sync}
	cleared := target != nil && target.Kind == wire.CTS
	switch read, _ := c.link.Alone(m.Size, m.Sender.Shared); {
	case m.Forced == rendezvous.Auto && target == nil && m.Sender.Compute < read/2 && !c.savesWork(m) && !c.mayClaim(m):
		// A sender that is back so soon keeps its buffer to itself, so that it can stage if no receiver comes.
		plan.Protocol = rendezvous.SenderPut
	case m.Forced == rendezvous.Auto:
		plan.Protocol = c.cheapest(m, t, cleared)
		if plan.Protocol.Claims() && c.mayBuffer(m) && h.stagesNext(target != nil && m.Receiver.Compute == 0) {
			plan.Protocol = rendezvous.Hybrid
		}
	case cleared && !m.Forced.NeedsRTR():
		plan.Protocol = rendezvous.ReceiverPut
	case m.Sync && m.Forced.Buffers():
		plan.Protocol = rendezvous.SenderGet
	}
	if plan.Protocol.NeedsRTR() && target != nil {
		bothMapped := m.Sender.Shared && m.Receiver.Shared
		plan.Share, plan.Relay = t.Share(), c.traits.Pipelined && !bothMapped && (target.Flags&wire.Relay != 0 || m.Busy && m.Forced == rendezvous.Auto || c.link.MoveRate == 0)
	}
	return plan
}

// evident returns the protocol for a device, if that needs no cost model, and otherwise Auto.
func (c *Costs) evident(m *Message, h *History, target *wire.Control) rendezvous.Protocol {
	switch {
	case !c.traits.Offloaded || m.Forced != rendezvous.Auto:
	case c.traits.MovesAll:
		return rendezvous.ReceiverPut
	case target != nil:
	case c.traits.MovesNothing:
		return rendezvous.SenderGet
	case h.punctual == punctualStreak && m.Receiver.Compute < c.Handshake():
		// The read saves a CTS. The price is that the sender cannot stage, should this receiver be late.
		return rendezvous.SenderGet
	}
	return rendezvous.Auto
}

// cheapest tries each protocol of the table that may run. Receiver-put wins a tie, since without an RTR it
// leaves the most choices for later; but one that Claims wins whenever it may run, since it relies on no prediction.
func (c *Costs) cheapest(m *Message, t *rendezvous.Transfer, cleared bool) rendezvous.Protocol {
	best, least := rendezvous.ReceiverPut, c.cost(m, t, rendezvous.ReceiverPut)
	bothWait := c.bothWait(m)
	for p := range rendezvous.All {
		switch {
		case p == rendezvous.ReceiverPut, cleared && !p.NeedsRTR():
		case p.Buffers() && (!c.mayBuffer(m) || bothWait):
		case p.Together() && (!bothWait || c.savesWork(m)):
		case p.Claims() && !c.mayClaim(m):
		case p.Claims():
			return p
		default:
			if cost := c.cost(m, t, p); cost < least {
				best, least = p, cost
			}
		}
	}
	return best
}

// mayClaim reports whether the choice can be left to whichever side comes. Two that both wait do better with a relay.
func (c *Costs) mayClaim(m *Message) bool { return m.HasClaim && c.link.MoveRate > 0 && !c.bothWait(m) }

// mayBuffer reports whether a copy in shared memory is worth considering. It is not if a side that may
// have time can map the other's buffer, and so needs only one copy.
func (c *Costs) mayBuffer(m *Message) bool {
	return c.traits.Maps && !m.Sync && !m.Sender.Shared && (!m.Receiver.Shared || m.Sender.Compute > 0)
}

// Reads reports whether the receiver of a sender-get envelope should read the
// message, rather than answer with a CTS and leave the choice to the sender.
func (c *Costs) Reads(m *Message) bool {
	if m.Forced != rendezvous.Auto || c.traits.MovesAll || c.traits.Offloaded && m.Receiver.Compute == 0 {
		return true
	}
	t := c.transfer(m, false)
	return c.cost(m, t, rendezvous.SenderGet) <= c.cost(m, t, rendezvous.SenderPut)
}
