package core

import (
	"github.com/tryst/tryst/internal/core/check"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/match"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

type messageState uint8

const (
	whole     messageState = iota // data holds it
	announced                     // rts says how to get it
	staged                        // rts says where its copy is
	deferred                      // it is small, and a Payload will bring it
	pulling                       // it is being read from a sender that is closing
	lost                          // its sender went before it could be had
)

// A message has arrived, at least its envelope, before its receive.
type message struct {
	entry   match.Message[*message]
	peer    *peer
	box     *mailbox
	seq     uint64
	length  int
	state   messageState
	sync    bool
	pulled  bool
	sent    bool // it was staged, so its send has completed
	charged int  // credit that data uses
	data    []byte
	rts     *wire.Control // kept for reuse
	info    *check.SendInfo
	// claimant is its receive, if that came while the bytes were on their way.
	claimant *op
}

func (p *peer) newMessage(box *mailbox, tag uint32, length int) *message {
	m := p.engine.spare.messages.Get()
	m.entry.Owner, m.entry.Key = m, match.Key{Source: int32(p.rank), Tag: int32(tag)}
	m.peer, m.box, m.seq, m.length, m.info = p, box, p.seen, length, p.job.checker.Latest(p.rank)
	p.hold(0, 1)
	return m
}

// enter adds to one of a peer's tables of messages. They are made when first needed, since
// most peers of a large job see only small messages.
func enter[V *message | *sending | *receiving](table *map[uint64]V, seq uint64, v V) {
	if *table == nil {
		*table = map[uint64]V{}
	}
	(*table)[seq] = v
}

func (m *message) announce(rts *wire.Control) {
	enter(&m.peer.announced, m.seq, m)
	if rendezvous.Protocol(rts.Protocol) == rendezvous.Eager {
		m.state = deferred
		return
	}
	if m.rts == nil {
		m.rts = new(wire.Control)
	}
	m.state, *m.rts = announced, *rts
}

// keep makes m whole.
func (m *message) keep(data []byte, flags wire.Flags) {
	m.state, m.data = whole, data
	if flags&wire.Charged != 0 {
		m.charged = len(data)
		m.peer.hold(m.charged, 0)
	}
}

// enqueue makes m available to receives, and shows it to the probes that wait.
func (m *message) enqueue() {
	m.box.unexpected.Add(&m.entry)
	for n := m.box.probes.First(); n != nil; {
		o := n.Value
		n = n.Next()
		if o.key().Accepts(m.entry.Key) {
			o.queued.Remove()
			m.meet(o)
		}
	}
}

// meet matches m with a receive, or shows it to a probe.
func (m *message) meet(o *op) {
	p, tag := m.peer, int(m.entry.Key.Tag)
	if o.kind == probeOp {
		o.describe(p, tag, m.length)
		if m.state != lost {
			o.finish(nil)
			return
		}
		o.fail(p.departure)
		if o.rank == AnySource {
			m.discard() // or it would hide the messages of the living
		}
		return
	}
	if m.entry.Pending() {
		m.box.unexpected.Remove(&m.entry)
	}
	if o.observed {
		o.observeMatch(p, m.seq, m.info)
	}
	buf := o.accept(p, tag, m.length)
	switch m.state {
	case whole:
		if m.sync {
			p.post(&wire.Control{Kind: wire.Taken, Seq: m.seq})
		}
		m.deliver(o)
	case announced, staged:
		if err := m.fetch(p.newReceiving(m.seq, o, buf, 0)); err != nil {
			p.Down(err)
		}
		m.discard()
	case deferred:
		m.claimant = o
		p.post(&wire.Control{Kind: wire.CTS, Seq: m.seq})
	case pulling:
		m.claimant = o
	case lost:
		o.fail(p.departure)
		m.discard()
	}
}

// fetch replays to r the records that have come for m.
func (m *message) fetch(r *receiving) error {
	if err := r.begin(m.rts); err != nil || m.state == announced {
		return err
	}
	return r.handle(&wire.Control{Kind: wire.Staged, Flags: m.rts.Flags, Region: m.rts.Region})
}

// unread returns the bytes of a whole message, less those that RecvSome has taken.
func (m *message) unread() []byte { return m.data[len(m.data)-m.length:] }

func (m *message) deliver(o *op) {
	copy(o.buf, m.unread())
	if m.pulled {
		o.ran(rendezvous.Hybrid)
	}
	o.finish(nil)
	m.discard()
}

// completed takes the bytes of a deferred or pulled message.
func (m *message) completed(data []byte, flags wire.Flags) {
	m.keep(data, flags)
	delete(m.peer.announced, m.seq)
	switch {
	case m.claimant != nil:
		m.deliver(m.claimant)
	case !m.entry.Pending():
		m.discard() // its communicator was closed meanwhile
	}
}

func (p *peer) onPayload(piece wire.Piece, data []byte) error {
	m := p.announced[piece.Seq]
	switch {
	case m == nil && piece.Flags&wire.Charged != 0:
		p.repay(len(data), 0) // it crossed Refused
	case m == nil || m.state != deferred || len(data) != m.length || m.claimant == nil && piece.Flags&wire.Charged == 0:
		return rendezvous.ErrOutOfTurn
	default:
		m.completed(p.copyToKeep(data), piece.Flags)
	}
	return nil
}

func (m *message) onStaged(record *wire.Control) error {
	if m.state != announced {
		return rendezvous.ErrOutOfTurn
	}
	m.state, m.rts.Protocol, m.rts.Flags, m.rts.Region = staged, uint8(rendezvous.Hybrid), record.Flags, record.Region
	m.sent = true
	if m.peer.departure != nil {
		return m.pull()
	}
	return nil
}

// pullStaged takes over the messages that a closing or dead peer has staged.
func (p *peer) pullStaged() error {
	for _, m := range list.ByKey(p.announced) {
		if m.state != staged {
			continue
		}
		if err := m.pull(); err != nil {
			return err
		}
	}
	return nil
}

func (m *message) pull() error {
	p := m.peer
	if m.length > forcedStagingLimit-p.pulled {
		return errs.ErrOverLimit
	}
	if !p.window.TakeOver(m.length) {
		return nil // It stays with its sender, whose Close waits for the receive.
	}
	p.pulled += m.length
	m.state, m.pulled = pulling, true
	r := p.newReceiving(m.seq, nil, make([]byte, m.length), 0)
	r.pulled = m
	return m.fetch(r)
}

// giveBack removes an unmatched message, and tells its sender if that waits to hear.
func (m *message) giveBack(answer wire.Kind) {
	if m.state == pulling {
		m.box.unexpected.Remove(&m.entry)
		return
	}
	if m.state != whole || m.sync {
		m.peer.post(&wire.Control{Kind: answer, Seq: m.seq})
	}
	m.discard()
}

// discard frees m, and returns its credit.
func (m *message) discard() {
	p := m.peer
	if m.entry.Pending() {
		m.box.unexpected.Remove(&m.entry)
	}
	if m.state != whole || m.sync {
		delete(p.announced, m.seq)
	}
	if m.pulled {
		p.window.TakeOver(-m.length)
	}
	p.unhold(m.charged)
	p.engine.spare.buffers.Put(m.data)
	m.box, m.data, m.claimant, m.sync, m.pulled, m.sent, m.charged = nil, nil, nil, false, false, false, 0
	p.engine.spare.messages.Put(m)
}
