package core

import (
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// Bytes move directly, by the link, where it can reach the peer's buffer. Where it
// cannot, or finds halfway that it cannot, they are relayed as Data records: a
// write sends them, and a read asks for them with Fetch.

const (
	// relayStep is sent in one round of progress, so that arrivals are not kept waiting.
	relayStep = 64 << 10
	// launchSteps fill a socket's buffer, or a device's queue.
	launchSteps = 16
)

// A job is one side's part of a message.
type job struct {
	node     list.Node[*job] // in peer.direct or peer.relayed
	move     transport.Move
	owner    interface{ moved() } // nil when it serves a Fetch
	active   bool
	reported bool // its last Data record has said that it is done
	shared   bool // the peer's buffer is from Alloc
}

func (p *peer) startJob(j *job, owner interface{ moved() }, write bool, seq uint64, local []byte, remote wire.Region, from, to int) {
	j.node.Value, j.owner, j.active = j, owner, true
	j.move = transport.Move{Write: write, Local: local[from:to], Remote: remote, Offset: from, ID: seq}
	if from == to || uint64(to) <= remote.Len {
		p.direct.Push(&j.node)
		p.markBusy()
		return
	}
	p.startRelay(j)
}

func (p *peer) startRelay(j *job) {
	if m := &j.move; !m.Write {
		p.post(&wire.Control{Kind: wire.Fetch, Seq: m.ID, Offset: m.Offset + m.Done, Length: m.Offset + len(m.Local)})
		j.move.Remote = wire.Region{}
		return
	}
	p.relayed.Push(&j.node)
	p.markBusy()
}

// fetching reports whether j is a read that waits for Data.
func (j *job) fetching() bool { return j.active && j.move.Remote.Len == 0 && !j.node.Listed() }

func (j *job) finish() {
	j.node.Remove()
	j.active = false
	if j.owner != nil {
		j.owner.moved()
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
	for p.direct.Len() > 0 {
		j := p.direct.First().Value
		if len(j.move.Local) == 0 {
			j.finish()
			return true
		}
		if p.dirty && p.traits.Pipelined {
			p.flush() // a peer that has to wake up does so during the copy
		}
		switch p.step(j) {
		case transport.Retry:
			return worked
		case transport.Pending:
			j.node.Remove()
			p.markDirty()
			worked = true
			continue
		case transport.Finished:
			p.engine.moved[j.move.Mover] += uint64(len(j.move.Local))
			j.finish()
		case transport.Refused:
			if j.move.Done > 0 {
				p.engine.moved[j.move.Mover] += uint64(j.move.Done)
			}
			p.costs.Relayed()
			j.node.Remove()
			p.startRelay(j)
		case transport.Advanced:
		}
		return true
	}
	return worked
}

// step calls the link's Move, and now and then tells the selector how long it took.
func (p *peer) step(j *job) transport.Outcome {
	const timeEvery = 3 // odd, so that both directions of an exchange are timed
	if p.steps++; p.traits.Offloaded || p.steps%timeEvery != 1 {
		return p.link.Move(&j.move)
	}
	before, start := j.move.Done, p.engine.now()
	outcome := p.link.Move(&j.move)
	if j.move.Done > before {
		p.costs.Moved(j.move.Done-before, j.shared, p.engine.now()-start)
	}
	return outcome
}

// Moved implements transport.Receiver.
func (p *peer) Moved(m *transport.Move) {
	if !p.up() {
		return
	}
	if m.ID&plannedMove != 0 {
		p.planned.onMoved(m)
		return
	}
	p.engine.moved[m.Mover] += uint64(len(m.Local))
	if m.Write {
		p.sendings[m.ID].own.finish()
	} else {
		p.receivings[m.ID].own.finish()
	}
}

// relay sends a step of Data records, as far as there is room.
func (p *peer) relay() (worked bool) {
	sent := 0
	for p.relayed.Len() > 0 && sent < relayStep {
		j := p.relayed.First().Value
		m := &j.move
		if piece := m.Local[m.Done:min(len(m.Local), m.Done+p.traits.Chunk)]; len(piece) > 0 {
			head := wire.Piece{Kind: wire.Data, Seq: m.ID, Offset: m.Offset + m.Done}
			if j.owner != nil && m.Done+len(piece) == len(m.Local) {
				head.Flags = wire.Last
			}
			if !p.trySend(p.pieceHead(head), piece) {
				break
			}
			j.reported = head.Flags == wire.Last
			m.Done += len(piece)
			sent += len(piece)
		}
		if worked = true; m.Done == len(m.Local) {
			j.finish()
		}
	}
	if sent > 0 {
		p.engine.moved["relay"] += uint64(sent)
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
	s.peer.startJob(&s.fetched, nil, true, s.seq, s.data, wire.Region{}, fetch.Offset, fetch.Length)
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
