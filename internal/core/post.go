package core

// Every record to a peer leaves through here, except on the fast path (sendFast).

import (
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/loopback"
	"github.com/tryst/tryst/internal/wire"
)

// send puts a record in the ordered channel to p. It never fails: what the link
// has no room for waits in the backlog, and what is for a lost peer is dropped.
func (p *peer) send(head, body []byte) {
	if p.trySend(head, body) || p.state >= fencing {
		return
	}
	if p.backlog.Empty() {
		p.maxBacklog = 0
	}
	p.maxBacklog = max(p.maxBacklog, p.window.Backlog(len(p.sendings), p.held.envelopes+len(p.receivings)+len(p.job.comms)))
	p.backlog.Push(&p.engine.spare.buffers, head, body)
	p.markBusy()
	if p.backlog.Len() > p.maxBacklog {
		p.Down(errs.ErrUnread)
	}
}

func (p *peer) trySend(head, body []byte) bool {
	transport.RaceSync()
	if !p.backlog.Empty() || !p.up() || !p.link.Send(head, body) {
		return false
	}
	p.markDirty()
	return true
}

func (p *peer) post(record *wire.Control) { p.send(record.Put(&p.engine.spare.control), nil) }

func (p *peer) pieceHead(piece wire.Piece) []byte {
	piece.Put(&p.engine.spare.piece)
	return p.engine.spare.piece[:]
}

func (p *peer) markDirty() {
	if !p.dirty {
		p.dirty = true
		p.engine.dirty = append(p.engine.dirty, p)
	}
}

func (p *peer) flush() {
	p.dirty = false
	switch {
	case !p.up():
	case p.rank == p.job.rank:
		p.link.(*loopback.Link).Deliver()
	default:
		p.link.Flush()
	}
}

func (p *peer) drainBacklog() (worked bool) {
	for !p.backlog.Empty() {
		record := p.backlog.First()
		head := min(len(record), wire.PieceSize)
		if !p.link.Send(record[:head], record[head:]) {
			break
		}
		p.backlog.Pop(&p.engine.spare.buffers)
		p.markDirty()
		worked = true
	}
	return worked
}
