package core

import (
	"time"

	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// Bytes move directly, by the link, where it can reach the peer's buffer. Where it
// cannot, or finds halfway that it cannot, they are relayed as Data records: a
// write sends them, and a read asks for them with Fetch.

const (
	// shortStep is the bytes that are relayed or staged in one round of progress, so that arrivals are not kept waiting.
	shortStep = 64 << 10
	// launchSteps fill a socket's buffer, or a device's queue.
	launchSteps = 16
)

// A part is what one side moves of a message.
type part struct {
	node         list.Node[*part] // It is in peer.direct or peer.relayed.
	move         transport.Move
	owner        partOwner     // It is nil for a part that serves a Fetch.
	work         time.Duration // CPUs have copied the message for this long.
	active       bool
	volunteering bool // It waits for its turn to claim a piece.
	claims       bool // It is moved in such pieces, so none is known to be the last.
	reported     bool // Its last Data record has said that it is done.
	shared       bool // The peer's buffer is from Alloc.
}

// A partOwner is a rendezvous.Sender or Receiver.
type partOwner interface {
	PeerClaims() bool
	Claim() bool
	Posted(ordered bool)
	Moved()
}

func (p *peer) volunteer(pt *part, owner partOwner) {
	pt.node.Value, pt.owner, pt.volunteering, pt.claims = pt, owner, true, true
	if _, sends := owner.(*rendezvous.Sender); sends {
		// A write goes first, since its source is in this core's cache.
		p.direct.PushFront(&pt.node)
	} else {
		p.direct.Push(&pt.node)
	}
	p.markBusy()
}

func (p *peer) startPart(pt *part, owner partOwner, write bool, seq uint64, local []byte, remote wire.Region, from, to int) {
	pt.node.Remove()
	pt.node.Value, pt.owner, pt.active, pt.volunteering = pt, owner, true, false
	pt.move = transport.Move{Write: write, Local: local[from:to], Remote: remote, Offset: from, ID: seq}
	if from == to || uint64(to) <= remote.Len {
		p.direct.Push(&pt.node)
		p.markBusy()
		return
	}
	p.startRelay(pt)
}

func (p *peer) startRelay(pt *part) {
	if m := &pt.move; !m.Write {
		p.post(&wire.Control{Kind: wire.Fetch, Seq: m.ID, Offset: m.Offset + m.Done, Length: m.Offset + len(m.Local)})
		pt.move.Remote = wire.Region{}
		return
	}
	p.relayed.Push(&pt.node)
	p.markBusy()
}

// fetching reports whether pt is a read that waits for Data.
func (pt *part) fetching() bool { return pt.active && pt.move.Remote.Len == 0 && !pt.node.Listed() }

func (pt *part) finish() {
	pt.node.Remove()
	pt.active = false
	if pt.owner != nil {
		pt.owner.Moved()
	}
}

// launch starts the moves that need little of this side's CPU, for a program that
// is about to leave the engine.
func (p *peer) launch() {
	if p.traits.Maps {
		return // copying is all that there is to do
	}
	for range launchSteps {
		if !p.busy.Listed() || !p.advance() {
			return
		}
	}
}

// moveDirect does one step of copying, or hands a device all that it will take.
func (p *peer) moveDirect() (worked bool) {
	for n := p.direct.First(); n != nil; {
		pt := n.Value
		n = n.Next()
		if pt.volunteering {
			if p.engine.sched.Unasked() && pt.owner.PeerClaims() {
				continue // The peer has time for this message, and our program has none.
			}
			pt.node.Remove()
			if !pt.owner.Claim() || p.direct.Last() != &pt.node {
				return true
			}
		}
		if len(pt.move.Local) == 0 {
			pt.finish()
			return true
		}
		if p.dirty && p.traits.Pipelined {
			p.flush() // a peer that has to wake up does so during the copy
		}
		switch p.step(pt) {
		case transport.Retry:
			return worked
		case transport.Pending:
			pt.node.Remove()
			pt.owner.Posted(pt.move.Ordered)
			p.markDirty()
			worked, n = true, p.direct.First()
			continue
		case transport.Finished:
			p.job.totals.moved[pt.move.Mover] += uint64(len(pt.move.Local))
			pt.finish()
		case transport.Refused:
			if pt.move.Done > 0 {
				p.job.totals.moved[pt.move.Mover] += uint64(pt.move.Done)
			}
			p.costs.Relayed()
			pt.node.Remove()
			p.startRelay(pt)
		case transport.Advanced:
		}
		return true
	}
	return worked
}

// step calls the link's Move, and tells the selector how long that took.
func (p *peer) step(pt *part) transport.Outcome {
	if p.traits.Offloaded && (pt.move.Done > 0 || !p.costs.TimesMove()) {
		return p.link.Move(&pt.move)
	}
	before, start := pt.move.Done, p.engine.now()
	outcome := p.link.Move(&pt.move)
	if took := p.engine.now() - start; pt.move.Done > before && p.traits.Offloaded {
		p.costs.Posted(&pt.move, start, took)
	} else if pt.move.Done > before {
		pt.work += took
		p.costs.Moved(pt.move.Done-before, pt.shared, took)
	}
	return outcome
}

// Moved implements transport.Receiver.
func (p *peer) Moved(m *transport.Move) {
	if !p.up() || p.planned.Moved(m) {
		return
	}
	p.job.totals.moved[m.Mover] += uint64(len(m.Local))
	p.costs.Completed(m, &p.engine.sched)
	if m.Write {
		p.sendings[m.ID].own.finish()
	} else {
		p.receivings[m.ID].own.finish()
	}
}

// relay sends a step of Data records, as far as there is room.
func (p *peer) relay() (worked bool) {
	sent := 0
	for p.relayed.Len() > 0 && sent < shortStep {
		pt := p.relayed.First().Value
		m := &pt.move
		if piece := m.Local[m.Done:min(len(m.Local), m.Done+p.traits.Chunk)]; len(piece) > 0 {
			head := wire.Piece{Kind: wire.Data, Seq: m.ID, Offset: m.Offset + m.Done}
			if pt.owner != nil && !pt.claims && m.Done+len(piece) == len(m.Local) {
				head.Flags = wire.Last
			}
			if !p.trySend(p.pieceHead(head), piece) {
				break
			}
			pt.reported = head.Flags == wire.Last
			m.Done += len(piece)
			sent += len(piece)
		}
		worked = true
		if m.Done == len(m.Local) {
			pt.finish()
		}
	}
	if sent > 0 {
		p.job.totals.moved["relay"] += uint64(sent)
	}
	return worked
}

func (s *sending) onFetch(fetch *wire.Control) error {
	if !s.machine.PeerMoves() || s.fetched.active || fetch.Offset >= fetch.Length || fetch.Length > len(s.data) {
		return rendezvous.ErrOutOfTurn
	}
	if s.staging == nil {
		s.peer.costs.Relayed()
	}
	s.peer.startPart(&s.fetched, nil, true, s.seq, s.data, wire.Region{}, fetch.Offset, fetch.Length)
	return nil
}

// place returns where length relayed bytes belong, or nil if none are due there.
func (r *receiving) place(offset, length int) []byte {
	m := &r.own.move
	fetched := r.own.fetching() && offset == m.Offset+m.Done
	if !fetched && !r.machine.PeerMoves() || offset > len(r.buf) || length > len(r.buf)-offset {
		return nil
	}
	if fetched {
		r.peer.landing.fetched = &r.own
		m.Done += length
	}
	return r.buf[offset : offset+length]
}
