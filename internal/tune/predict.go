package tune

import (
	"cmp"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

// A scenario is what a prediction assumes besides the protocol.
type scenario struct {
	fabric *Fabric
	// leads are those that senders lose under a protocol that makes them wait for their receivers.
	leads map[*pair]time.Duration
}

// predict fills in the predicted of every end.
func (s sample) predict(in scenario) {
	for _, c := range s.calls {
		for _, protocol := range wire.Forceable() {
			c.predict(in, protocol)
		}
	}
}

// predict finds how long a call takes, and gives each end its share. The call ends with
// its last message, and its CPU works on one message at a time.
func (c call) predict(in scenario, protocol wire.Protocol) {
	parties, sampled := make([]party, len(c)), 0.0
	for i, e := range c {
		parties[i] = in.play(e, protocol)
		e.predicted[protocol] = parties[i].posting + callCost
		sampled += e.share()
	}
	ready := func(p party) time.Duration { return p.done - p.work - p.back() }
	slices.SortFunc(parties, func(a, b party) int { return cmp.Compare(ready(a), ready(b)) })
	var took, work time.Duration
	for _, p := range parties {
		left := min(p.work, max(p.done-p.back(), 0))
		took, work = max(took, ready(p))+left, work+left
	}
	if sampled > 0 {
		took = max(took, times(work, 1/sampled)) // the others are taken to be alike
	}
	for _, e := range c {
		e.predicted[protocol] += times(took, e.share())
	}
}

// play returns how e fares if protocol is forced.
func (in scenario) play(e *end, protocol wire.Protocol) party {
	p := e.pair
	t := transfer{sender: in.party(&p.send), receiver: in.party(&p.receive), size: p.send.Size, sync: p.sync()}
	switch {
	case protocol == wire.Auto || t.size <= selector.SmallLimit:
		protocol = p.send.Protocol
	case protocol != wire.Hybrid:
		t.sender.start += in.leads[p]
	}
	sender, receiver := t.under(protocol)
	if e.Sends {
		return sender
	}
	return receiver
}

func (in scenario) party(e *end) party {
	p := party{link: e.link(), start: e.Start, away: e.Wait - e.Posted, shared: e.Shared}
	if f := in.fabric; f != nil {
		p.link.Latency, p.link.Setup, p.link.MoveRate = f.Latency, 0, f.Rate
		p.link.Maps, p.link.Offloaded = false, true
	}
	return p
}

// leads finds the senders that had run ahead by more than a message, and by how much as of the
// message before. Made to wait, such a sender would lose its lead once, and not with every message.
func (s sample) leads() map[*pair]time.Duration {
	leads, previous := map[*pair]time.Duration{}, map[stream]*pair{}
	lead := func(p *pair) time.Duration { return max(p.receive.End-p.send.End, 0) }
	for _, p := range s.pairs {
		key := p.send.stream()
		if before := previous[key]; before != nil && p.buffered() && p.send.Index > before.send.Index {
			step := 1 / float64(p.send.Index-before.send.Index)
			if lastReceived := p.receive.End - times(p.receive.End-before.receive.End, step); lastReceived > p.send.Start {
				leads[p] = lead(p) - times(lead(p)-lead(before), step)
			}
		}
		previous[key] = p
	}
	return leads
}
