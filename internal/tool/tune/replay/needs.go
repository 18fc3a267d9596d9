package replay

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// This file finds what each step needs of other ranks. Where the protocol leaves that open, the order of
// the measured times decides: a step cannot have needed what came after it had ended.

// A route is the way from one rank to another.
type route struct{ from, to int }

func (o *operation) route() route {
	if o.Kind == trace.Sends {
		return route{o.rank, o.Peer}
	}
	return route{o.Peer, o.rank}
}

// buffered reports whether o is a send that ends without its receiver.
func (g *graph) buffered(o *operation) bool {
	name := g.sites[o.Site].Call
	return o.Kind == trace.Sends && o.Protocol.Buffers() && !strings.EqualFold(name, "Ssend") && name != "Issend"
}

// joinMessages pairs sends with receives, and gives both their needs.
func (g *graph) joinMessages() {
	type name struct {
		route
		number uint64
	}
	sends, receives := map[name]*operation{}, map[route][]*operation{}
	for _, o := range g.operations {
		if o.Kind == trace.Sends {
			sends[name{o.route(), o.Number}] = o
		}
	}
	for _, o := range g.operations {
		if send := sends[name{o.route(), o.Number}]; o.Kind == trace.Receives && send != nil && send.other == nil {
			o.other, send.other = send, o
			receives[o.route()] = append(receives[o.route()], o)
		}
	}
	for _, o := range g.operations {
		switch {
		case o.Kind == trace.Joins:
		case g.buffered(o):
			g.needRoom(o, receives[o.route()])
		case o.other != nil:
			g.need(o.wait, entering(o.other.post))
			if g.needsAttention(o) && o.other.wait != o.other.post && o.other.Wait < o.End && o.Peer != o.rank {
				g.need(o.wait, entering(o.other.wait))
			}
		}
	}
}

// needsAttention reports whether the other side has more to do for o's message than to start it.
func (g *graph) needsAttention(o *operation) bool {
	mover := rendezvous.SenderGet
	if o.Kind == trace.Sends {
		mover = rendezvous.ReceiverPut
	}
	return o.Protocol != rendezvous.Eager && (o.Protocol != mover || g.link(o).MoveRate == 0)
}

// needRoom covers flow control. A buffered send that took long, far ahead of its receiver, has waited for the
// room that the last receive before its end has made.
func (g *graph) needRoom(send *operation, receives []*operation) {
	const long, farAhead = 20 * time.Microsecond, 8
	if send.End-send.Wait < long {
		return
	}
	if i := sort.Search(len(receives), func(i int) bool { return receives[i].End >= send.End }) - 1; i >= 0 {
		if r := receives[i]; r.End > send.Wait && r.Number+farAhead <= send.Number {
			g.need(send.wait, leaving(r.wait))
		}
	}
}

// joinCollectives makes a rank's part in a collective need the ranks that had come before it left. In an
// Allreduce these are all, and in a Bcast they include the root. A gate is a step that is left once the first
// so many ranks have come, which keeps the needs of n ranks to 3n.
func (g *graph) joinCollectives() {
	parts := slices.DeleteFunc(slices.Clone(g.operations), func(o *operation) bool { return o.Kind != trace.Joins })
	compare := func(a, b *operation) int { return cmp.Or(a.Peer-b.Peer, cmp.Compare(a.Number, b.Number)) }
	slices.SortFunc(parts, func(a, b *operation) int { return cmp.Or(compare(a, b), cmp.Compare(a.Start, b.Start)) })
	for len(parts) > 0 {
		round := parts[:sort.Search(len(parts), func(i int) bool { return compare(parts[i], parts[0]) > 0 })]
		parts = parts[len(round):]
		firstGate := len(g.steps)
		for i, o := range round {
			gate := g.addStep(call{rank: o.rank, site: noSite}, true, 0, g.measured[entering(o.post)])
			g.need(gate, entering(o.post))
			if i > 0 {
				g.need(gate, leaving(gate-1))
			}
		}
		for _, o := range round {
			come := sort.Search(len(round), func(i int) bool { return round[i].Start > o.End })
			g.need(o.wait, leaving(firstGate+max(come-1, 0)))
		}
	}
}
