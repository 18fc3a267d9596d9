package vet

import (
	"fmt"
	"go/ast"
	"path/filepath"
	"slices"
)

// mayBe reports whether v is n, or is not known.
func (v value) mayBe(n int) bool {
	known, ok := v.integer()
	return !ok || known == n
}

func (v value) exact() bool {
	_, ok := v.integer()
	return ok
}

// mayMatch reports whether e, on rank a, and other, on rank b, could be the two ends of a message.
func mayMatch(e event, a int, other event, b int) bool {
	tag, known := e.tag.integer()
	return other.kind == hidden || opposite(e, other) && e.peer.mayBe(b) && other.peer.mayBe(a) && (!known || other.tag.mayBe(tag))
}

func opposite(a, b event) bool {
	return a.kind == sends && b.kind == receives || a.kind == receives && b.kind == sends
}

func agree(a, b event) bool { return a.element == nil || b.element == nil || a.element == b.element }

// An end is an event and its rank.
type end struct {
	event
	rank int
}

// partners returns all that could be the other end of a message of rank a.
func (j *job) partners(e event, a int) (found []end) {
	for b, events := range j.ranks {
		for _, other := range events {
			if e.peer.mayBe(b) && mayMatch(e, a, other, b) {
				found = append(found, end{other, b})
			}
		}
	}
	return found
}

// bothSides reports whether the program evidently has both ends of a message: they are in
// branches for different ranks, or every rank computes its neighbours.
func (j *job) bothSides(x, y end) bool {
	if x.rank == y.rank || x.foreign || y.foreign || x.failing || y.failing || !x.peer.exact() && !y.peer.exact() {
		return false
	}
	return !makes(j.ranks[y.rank], x.call) || !makes(j.ranks[x.rank], y.call) || j.symmetric && x.peer.exact() && y.peer.exact()
}

// checkMatching reports tags and element types that cannot match.
func (j *job) checkMatching() {
	if j.elsewhere(func(c call) bool { return halves[c.name] != nil }) {
		return
	}
	var unmatched []end
	for rank, events := range j.ranks {
		for _, e := range events {
			if e.kind != sends && e.kind != receives || e.foreign {
				continue
			}
			if partners := j.partners(e, rank); len(partners) == 0 {
				unmatched = append(unmatched, end{e, rank})
			} else {
				j.checkElements(end{e, rank}, partners)
			}
		}
	}
	// One unmatched call may be meant for another program. Two that lack only each other are not.
	for _, send := range unmatched {
		for _, recv := range unmatched {
			if send.kind == sends && recv.kind == receives && send.peer.mayBe(recv.rank) && recv.peer.mayBe(send.rank) && j.bothSides(send, recv) {
				j.report(send.event, fmt.Sprintf("rank %d sends with tag %s here, but rank %d receives from it with tag %s on %s, and nothing matches either; use one tag",
					send.rank, send.tag.constant, recv.rank, recv.tag.constant, j.place(recv.event, send.event)))
			}
		}
	}
}

func (j *job) checkElements(own end, partners []end) {
	if slices.ContainsFunc(partners, func(other end) bool { return other.foreign || agree(own.event, other.event) }) {
		return
	}
	for _, other := range partners {
		send, recv := own, other
		if own.kind == receives {
			send, recv = other, own
		}
		if j.bothSides(send, recv) {
			j.report(recv.event, fmt.Sprintf("rank %d receives %s here, but rank %d sends %s on %s; use one element type",
				recv.rank, recv.element, send.rank, send.element, j.place(send.event, recv.event)))
			return
		}
	}
}

// place says where n is, for a report at from.
func (u *unit) place(n, from ast.Node) string {
	at := u.Fset.Position(n.Pos())
	if at.Filename == u.Fset.Position(from.Pos()).Filename {
		return fmt.Sprintf("line %d", at.Line)
	}
	return fmt.Sprintf("line %d of %s", at.Line, filepath.Base(at.Filename))
}

// checkSendCycles reports sends that wait for each other. It lets every other call return at
// once, so ranks that are stuck here would be stuck in any run.
func (j *job) checkSendCycles() {
	if j.open && !j.symmetric {
		return
	}
	at := make([]int, len(j.ranks))
	waitsFor := func(rank int) (peer int, waits bool) {
		peer, receive := j.receiveOf(rank, at[rank])
		return peer, receive >= 0 && at[peer] <= receive
	}
	for moved := true; moved; {
		moved = false
		for rank, events := range j.ranks {
			for ; at[rank] < len(events); at[rank], moved = at[rank]+1, true {
				if _, waits := waitsFor(rank); waits {
					break
				}
			}
		}
	}
	// A rank that is stuck waits for one that is stuck, so following them leads into a cycle.
	for rank, events := range j.ranks {
		if at[rank] == len(events) {
			continue
		}
		var chain []int
		for ; !slices.Contains(chain, rank); rank, _ = waitsFor(rank) {
			chain = append(chain, rank)
		}
		rank = slices.Min(chain[slices.Index(chain, rank):])
		peer, _ := waitsFor(rank)
		send, other := j.ranks[rank][at[rank]], j.ranks[peer][at[peer]]
		j.report(send, fmt.Sprintf("rank %d waits in this %s for rank %d, which itself waits in the %s on %s before it receives; use Sendrecv, or start the receive first with Irecv",
			rank, send.name, peer, other.name, j.place(other, send)))
		return
	}
}

// receiveOf returns the peer of a rank's event and the index of the earliest receive that could let
// it return. That is -1 if the event need not wait, or if it is not sure which receive it waits for.
func (j *job) receiveOf(rank, index int) (peer, receive int) {
	send := j.ranks[rank][index]
	peer, known := send.peer.integer()
	if !send.blocks || send.failing || !known || peer == rank || peer >= len(j.ranks) {
		return 0, -1
	}
	ahead := 0 // messages that surely take the first receives
	for _, e := range j.ranks[rank][:index] {
		if e.kind == sends && !e.foreign && e.guard == send.guard && e.peer.symbol == send.peer.symbol && e.tag.exact() && e.tag.symbol == send.tag.symbol {
			ahead++
		}
	}
	receive = -1
	for i, e := range j.ranks[peer] {
		switch {
		case !mayMatch(send, rank, e, peer):
		case receive >= 0 && send.guard == 0:
			// It comes too late to help.
		case e.kind == hidden, e.foreign, e.guard != send.guard:
			return 0, -1
		case receive < 0 && ahead > 0:
			ahead--
		case receive < 0:
			receive = i
		}
	}
	return peer, receive
}
