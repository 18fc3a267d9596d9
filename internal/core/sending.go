package core

import (
	"slices"
	"time"

	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

type sendingKind uint8

const (
	rendezvousSending sendingKind = iota
	syncSending                   // small, sent, and waiting to be matched
	deferredSending               // small, with its bytes waiting for credit or a match
)

// A sending is a message whose envelope has left and which is not finished. It
// is the rendezvous.Port of its machine, and is in peer.sendings until release.
//
// Its data is the op's buffer until it is staged. From then on it is the staging copy, and the
// sending has no op. The peer may read data while region is set.
type sending struct {
	kind       sendingKind
	peer       *peer
	op         *op
	seq        uint64
	data       []byte
	machine    rendezvous.Sender
	region     wire.Region
	retracting bool
	node       list.Node[*sending] // It is in Engine.stager or peer.deferred.

	history         *selector.History
	arrival         selector.Arrival
	receiverCompute time.Duration
	onTrial         bool // The selector wants to know how much work it was.

	staging []byte
	stageAt time.Duration
	copied  int

	own, fetched part // its own part, and the receiver's if that has to be relayed
}

// newSending prepares for the next envelope to o's peer.
func (o *op) newSending(kind sendingKind) *sending {
	p := o.peer
	s := o.engine.spare.sendings.Get()
	s.kind, s.peer, s.op, s.seq, s.data, s.history = kind, p, o, p.rtrs.Sent()+1, o.buf, o.history
	s.node.Value, o.sending = s, s
	enter(&p.sendings, s.seq, s)
	o.engine.transfers++
	return s
}

// begin chooses a rendezvous and sends its envelope.
func (s *sending) begin(envelope wire.Envelope, rtr *wire.Control, m *selector.Message) {
	p := s.peer
	p.countEnvelope(envelope)
	if rtr != nil {
		s.arrival, s.receiverCompute, s.own.shared = selector.Early, rtr.Compute, m.Receiver.Shared
	} else {
		s.arrival, m.Receiver.Compute = selector.Late, s.history.ReceiverCompute()
	}
	index := slices.Index(p.claimants[:], nil)
	claimer, ok := p.fastPath.(transport.Claimer)
	m.HasClaim = index >= 0 && ok
	plan := p.costs.Choose(m, s.history, rtr)
	if plan.Protocol.Claims() {
		p.claimants[index], plan.Claim = s, rendezvous.Claim{Word: claimer.ClaimWord(true, index), Index: index, Seq: s.seq}
	}
	if plan.Protocol.Buffers() && !s.stageAtOnce() {
		plan.Protocol = rendezvous.SenderGet
	}
	s.onTrial = m.Forced == rendezvous.Auto && (plan.Protocol.Claims() || plan.Protocol.Buffers())
	rts := wire.Control{Kind: wire.RTS, Context: envelope.Context, Tag: envelope.Tag, Length: len(s.data), Compute: m.Sender.Compute}
	s.machine.Start(s, plan, rts, rtr)
}

// party describes the side that sent a record.
func party(record *wire.Control) selector.Party {
	return selector.Party{Compute: record.Compute, Shared: record.Flags&wire.Shared != 0}
}

func (s *sending) onCTS(cts *wire.Control) {
	if s.kind == deferredSending {
		s.sendPayload(0)
		return
	}
	if !s.machine.Open() {
		return // Staged has crossed it
	}
	s.arrival, s.receiverCompute = selector.OnTime, cts.Compute
	if cts.Flags&wire.Crossed != 0 || cts.Flags&wire.Relay == 0 && s.peer.costs.Borderline(len(s.data)) {
		s.arrival = selector.Early
	}
	s.dropStaging()
	s.own.shared = party(cts).Shared
	s.machine.Clear(cts, func() rendezvous.Plan {
		m := s.op.asSender()
		m.Receiver = party(cts)
		return s.peer.costs.Choose(&m, s.history, cts)
	})
}

func (s *sending) dropClaim() {
	if index := slices.Index(s.peer.claimants[:], s); index >= 0 {
		s.peer.claimants[index] = nil
	}
}

func (s *sending) onTaken(taken *wire.Control) error {
	if s.kind == syncSending {
		s.succeed(rendezvous.Eager)
		return nil
	}
	s.arrival = s.arrival.After(taken)
	s.receiverCompute, s.own.work = taken.Compute, s.own.work+time.Duration(taken.Length)
	return s.machine.PeerMoved()
}

// deferPayload sends the envelope of a small message that has no credit.
func (s *sending) deferPayload(envelope wire.Envelope) {
	s.peer.countEnvelope(envelope)
	s.Post(wire.Control{
		Kind: wire.RTS, Protocol: uint8(rendezvous.Eager), Context: envelope.Context, Tag: envelope.Tag, Length: len(s.data),
	})
	if s.op.kind != syncSendOp {
		s.peer.deferred.Push(&s.node)
	}
}

func (s *sending) sendPayload(flags wire.Flags) {
	p := s.peer
	if flags&wire.Charged != 0 {
		p.credit -= len(s.data)
	}
	p.send(p.pieceHead(wire.Piece{Kind: wire.Payload, Flags: flags, Seq: s.seq}), s.data)
	s.succeed(rendezvous.Eager)
}

// retract asks the receiver to take the envelope back, unless it is too late.
func (s *sending) retract() {
	if s.kind != rendezvousSending || s.machine.Open() {
		s.dropStaging()
		s.retracting = true
		s.Post(wire.Control{Kind: wire.Retract})
	}
}

// onReturned handles Retracted and Refused.
func (s *sending) onReturned(kind wire.Kind) error {
	if s.own.active || kind == wire.Retracted && !s.retracting {
		return rendezvous.ErrOutOfTurn
	}
	switch o := s.release(); {
	case o == nil:
	case o.cause != nil:
		o.finish(o.cause)
	default:
		o.fail(leftComm)
	}
	return nil
}

// Post implements rendezvous.Port, as do Expose, Move, Finish and Volunteer.
func (s *sending) Post(record wire.Control) {
	if record.Kind == wire.Written && s.own.reported {
		return
	}
	record.Seq = s.seq
	s.peer.post(&record)
}

func (s *sending) Expose() (wire.Region, wire.Flags) {
	return s.peer.expose(&s.region, s.data, false)
}

func (s *sending) Move(target wire.Region, from, to int) {
	s.peer.startPart(&s.own, &s.machine, true, s.seq, s.data, target, from, to)
}

func (s *sending) Finish() {
	s.history.ReceiverCame(s.arrival, s.receiverCompute)
	if s.onTrial {
		s.history.Worked(s.op == nil, len(s.data), s.own.work)
	}
	s.op.ran(s.machine.Protocol())
	s.succeed(s.machine.Protocol())
}

func (s *sending) Volunteer() { s.peer.volunteer(&s.own, &s.machine) }

func (s *sending) succeed(protocol rendezvous.Protocol) {
	confirmed := s.kind == syncSending || protocol == rendezvous.SenderGet // the receiver needs no further record
	switch o := s.release(); {
	case o == nil:
	case confirmed:
		o.finishSend(protocol)
	default:
		o.finishOnceSent(protocol)
	}
}

// release frees s, and returns its op for the caller to finish, if it has one.
func (s *sending) release() *op {
	p, o := s.peer, s.op
	p.unexpose(&s.region)
	s.dropStaging()
	s.dropClaim()
	s.own.node.Remove()
	s.fetched.node.Remove()
	if o != nil {
		o.sending = nil
	} else {
		p.staged--
	}
	delete(p.sendings, s.seq)
	p.engine.transfers--
	*s = sending{}
	p.engine.spare.sendings.Put(s)
	return o
}
