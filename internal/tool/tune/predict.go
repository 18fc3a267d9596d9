package tune

import (
	"cmp"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// A scenario is what a prediction assumes besides the protocol.
type scenario struct {
	fabric   *Fabric
	slowness map[copying]float64
	// leads are those that senders lose under a protocol that makes them wait for their receivers.
	leads map[*pair]time.Duration
}

// predict fills in the predicted of every end.
func (s sample) predict(in scenario) {
	for _, c := range s.calls {
		for _, protocol := range rendezvous.Forceable() {
			c.predict(in, protocol)
		}
	}
}

// callCost is what a call takes that has nothing to wait for.
const callCost = 200 * time.Nanosecond

// predict finds how long a call takes, and divides that among the ends that it has to wait for.
// The call ends with its last message, and its CPU works on one message at a time.
func (c call) predict(in scenario, protocol rendezvous.Protocol) {
	type task struct {
		end         *end
		ready, work time.Duration // from the call's start
	}
	var tasks []task
	var sampled float64
	for _, e := range c {
		p := in.play(e, protocol)
		e.predicted[protocol], sampled = p.Posting+callCost, sampled+e.share()
		if left := p.Done - p.Back(); left > 0 {
			tasks = append(tasks, task{e, max(left-p.Work, 0), min(p.Work, left)})
		}
	}
	slices.SortFunc(tasks, func(a, b task) int { return cmp.Compare(a.ready, b.ready) })
	var took, work time.Duration
	for _, t := range tasks {
		took, work = max(took, t.ready)+t.work, work+t.work
	}
	if sampled > 0 && sampled < 1 {
		took = max(times(took, sampled), work) // the rest falls to requests that are not in the sample
	}
	for _, t := range tasks {
		t.end.predicted[protocol] += took / time.Duration(len(tasks))
	}
}

// play returns how e fares if protocol is forced.
func (in scenario) play(e *end, protocol rendezvous.Protocol) rendezvous.Party {
	p := e.pair
	forced := protocol != rendezvous.Auto && p.send.Size > selector.SmallLimit
	if !forced {
		protocol = p.send.Protocol
	}
	t := rendezvous.Transfer{Sender: in.party(&p.send, protocol), Receiver: in.party(&p.receive, protocol), Size: p.send.Size, Sync: p.sync()}
	if forced && !protocol.Buffers() {
		t.Sender.Start += in.leads[p]
	}
	t.Play(protocol)
	if e.Sends {
		return t.Sender
	}
	return t.Receiver
}

func (in scenario) party(e *end, protocol rendezvous.Protocol) rendezvous.Party {
	p := rendezvous.Party{Link: costsOf(e.link()), Start: e.Start, Compute: e.Wait - e.Posted, Shared: e.Shared}
	if f := in.fabric; f != nil {
		p.Latency, p.Setup, p.MoveRate = f.Latency, 0, f.Rate
		p.Maps, p.Offloaded = false, true
	} else if by, ok := in.slowness[e.copying(protocol)]; ok {
		l := &p.Link
		l.Setup, l.MoveRate, l.CopyRate, l.RelayRate = times(l.Setup, by), l.MoveRate/by, l.CopyRate/by, l.RelayRate/by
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

// costsOf returns l as the cost model takes it.
func costsOf(l trace.Link) rendezvous.Link {
	return rendezvous.Link{
		Latency: l.Latency, Setup: l.Setup, MoveRate: l.MoveRate, CopyRate: l.CopyRate, RelayRate: l.RelayRate, Maps: l.Maps, Offloaded: l.Offloaded,
	}
}
