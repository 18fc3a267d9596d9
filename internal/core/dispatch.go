package core

import (
	"fmt"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// Deliver implements transport.Receiver. A record that makes no sense ends the link.
func (p *peer) Deliver(record []byte) bool {
	transport.RaceSync()
	if p.state == greeted && len(record) > 0 && wire.Kind(record[0]) == wire.Short {
		if envelope, ok := wire.ParseEnvelope(record); ok {
			p.onEager(envelope, record[wire.EnvelopeSize:], false)
			return p.engine.sched.WantsMore()
		}
	}
	if p.up() {
		if err := p.dispatch(record); err != nil {
			p.Down(err)
		}
	}
	return p.engine.sched.WantsMore()
}

func (p *peer) dispatch(record []byte) error {
	if len(record) == 0 || (p.state == linked) != (wire.Kind(record[0]) == wire.Hello) {
		return errs.ErrMalformed
	}
	switch wire.Kind(record[0]) {
	case wire.Planned:
		return p.planned.Deliver(record)
	case wire.More, wire.Data:
		place := p.Land(record, len(record))
		if place == nil {
			return errs.ErrMalformed
		}
		p.landing.sum.Land(place, record[wire.PieceSize:])
		p.Landed()
		return nil
	case wire.Payload, wire.Members, wire.SendInfo:
		piece, ok := wire.ParsePiece(record)
		switch {
		case !ok:
			return errs.ErrMalformed
		case piece.Kind == wire.Members:
			return p.onMembers(record[wire.PieceSize:])
		case piece.Kind == wire.SendInfo:
			return p.job.checker.OnSendInfo(p.rank, piece, record[wire.PieceSize:])
		}
		return p.onPayload(piece, record[wire.PieceSize:])
	}
	var c wire.Control
	if !c.Parse(record) {
		return errs.ErrMalformed
	}
	return p.onControl(&c)
}

func (p *peer) onControl(c *wire.Control) error {
	switch c.Kind {
	case wire.Long:
		return p.onLong(c)
	case wire.RTS:
		return p.onRTS(c)
	case wire.RTR:
		p.rtrs.Add(c)
	case wire.CTS, wire.Taken, wire.Fetch, wire.Retracted, wire.Refused:
		return p.toSending(c)
	case wire.Share, wire.Staged, wire.Written, wire.Retract:
		return p.toReceiving(c)
	case wire.Withdraw:
		p.rtrs.Withdraw(c.Context, c.Tag)
		p.post(&wire.Control{Kind: wire.Withdrawn, Context: c.Context, Tag: c.Tag})
	case wire.Withdrawn:
		p.onWithdrawn(c)
	case wire.Credit:
		return p.onCredit(c)
	case wire.Recall:
		p.onRecall()
	case wire.Release:
		return p.onRelease(c.Length)
	case wire.Stalled:
		p.onStalled()
	case wire.Hello:
		if c.Flags != p.job.helloFlags() {
			return errCheckDiffers
		}
		p.onHello()
	case wire.Goodbye:
		p.departure = saidGoodbye
		p.job.failures.Exited()
		return p.pullStaged()
	case wire.Died:
		return p.job.failures.Reported(p.rank, c)
	case wire.Exits:
		p.job.failures.Exited()
	case wire.Join:
		p.onJoin(c)
	case wire.Leave:
		p.onLeave(c)
	case wire.Revoked:
		p.onRevoked(c)
	case wire.Agreement:
		return p.onAgreement(c)
	case wire.Broken:
		if comm := p.job.comms[c.Context]; comm != nil {
			comm.rounds.Hear(c)
		}
	case wire.DeadlockProbe:
		return p.job.checker.OnProbe(p.rank, c)
	case wire.AskTime:
		p.job.clocks.OnAskTime(p.rank, *c)
	case wire.Time:
		return p.job.clocks.OnTime(p.rank, c)
	default:
		return fmt.Errorf("%w of kind %d", errs.ErrMalformed, c.Kind)
	}
	return nil
}

// toSending routes a record about one of our messages. It may have crossed the
// record that ended that message.
func (p *peer) toSending(c *wire.Control) error {
	s := p.sendings[c.Seq]
	switch {
	case s == nil:
	case c.Kind == wire.CTS:
		s.onCTS(c)
	case c.Kind == wire.Taken:
		return s.onTaken(c)
	case c.Kind == wire.Fetch:
		return s.onFetch(c)
	default:
		return s.onReturned(c.Kind)
	}
	return nil
}

// toReceiving routes a record about one of the peer's messages, matched or not.
func (p *peer) toReceiving(c *wire.Control) error {
	switch r := p.receivings[c.Seq]; {
	case c.Kind == wire.Retract:
		if m := p.announced[c.Seq]; m != nil && m.entry.Pending() {
			m.giveBack(wire.Retracted)
		}
	case r == nil && c.Kind == wire.Staged:
		if m := p.announced[c.Seq]; m != nil {
			return m.onStaged(c)
		}
	case r == nil:
		return rendezvous.ErrOutOfTurn
	default:
		return r.handle(c)
	}
	return nil
}

// landing is what Landed has to do for the last Land.
type landing struct {
	more    bool
	planned bool
	fetched *part
	written *receiving
	sum     *collective.Sum
}

// Land implements transport.Receiver.
func (p *peer) Land(start []byte, size int) []byte {
	if p.state == greeted && wire.IsPlanned(start) {
		p.landing = landing{planned: true}
		return p.planned.Land(start, size)
	}
	piece, ok := wire.ParsePiece(start)
	if !ok || p.state != greeted {
		return nil
	}
	p.landing = landing{more: piece.Kind == wire.More}
	if piece.Kind == wire.More {
		p.landing.sum = p.filling.sum
		return p.filling.place(size - wire.PieceSize)
	}
	if r := p.receivings[piece.Seq]; r != nil && piece.Kind == wire.Data {
		if r.op != nil {
			p.landing.sum = r.op.sum
		}
		if piece.Flags&wire.Last != 0 {
			p.landing.written = r
		}
		return r.place(piece.Offset, size-wire.PieceSize)
	}
	return nil
}

// Landed implements transport.Receiver.
func (p *peer) Landed() bool {
	switch pt := p.landing.fetched; {
	case !p.up():
	case p.landing.planned:
		p.planned.Landed()
	case p.landing.more && p.filling.filled == len(p.filling.buf):
		p.filled()
	case p.landing.written != nil:
		if err := p.landing.written.machine.PeerMoved(); err != nil {
			p.Down(err)
		}
	case pt != nil && pt.move.Done == len(pt.move.Local):
		pt.finish()
	}
	return p.engine.sched.WantsMore()
}
