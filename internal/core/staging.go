package core

import (
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/trial"
	"github.com/tryst/tryst/rendezvous"
)

// A staged message has been copied to memory that its receiver can read, so its send has completed.
// A send is staged at once if the selector chooses hybrid, or later if it blocks and no receiver comes.

const (
	// A rank may have this many bytes staged by its own choice, and when hybrid is forced.
	autoStagingLimit   = 64 << 20
	forcedStagingLimit = 1 << 30
)

// A stager holds the sendings that are to be staged.
type stager struct {
	atOnce       list.List[*sending]
	blocked      list.List[*sending] // Each is staged from its stageAt on, unless a CTS comes first.
	bytes, limit int                 // They are the size of all staging copies, and the most that it may be.
}

func (t *stager) queued() int { return t.atOnce.Len() + t.blocked.Len() }

// stageAtOnce queues s, if there is memory for its copy.
func (s *sending) stageAtOnce() bool {
	reserved := s.reserveStaging()
	if reserved {
		s.peer.engine.stager.atOnce.Push(&s.node)
	}
	return reserved
}

// stagesAtOnce reports whether s is in that queue.
func (s *sending) stagesAtOnce() bool { return s.node.Listed() && s.machine.Protocol().Buffers() }

// blocks is told that the program waits for s. If no receiver turns up soon, the
// sender's idle time is better spent on a copy that sets it free.
func (s *sending) blocks() {
	e := s.peer.engine
	if s.machine.MayStage() && s.peer.job.forced == rendezvous.Auto && s.op.kind != syncSendOp && !s.retracting && !s.node.Listed() {
		s.stageAt = e.now() + s.peer.costs.Patience(len(s.data), s.history)
		e.stager.blocked.Push(&s.node)
	}
}

func (s *sending) reserveStaging() bool {
	e := s.peer.engine
	limit := e.stager.limit
	if s.peer.job.forced == rendezvous.Auto {
		limit = min(limit, autoStagingLimit)
	}
	if len(s.data) > limit-e.stager.bytes {
		return false
	}
	staging, err := e.memory.Stage(len(s.data))
	if err != nil {
		return false // The message can wait in its own buffer.
	}
	s.staging, s.copied = staging, 0
	e.stager.bytes += len(staging)
	return true
}

// dropStaging takes s out of its queue, and frees its copy.
func (s *sending) dropStaging() {
	s.node.Remove()
	if s.staging != nil {
		s.peer.engine.stager.bytes -= len(s.staging)
		s.peer.engine.memory.Unstage(s.staging)
		s.staging = nil
	}
}

// stage copies a step of one message. A copy that may prove needless gives way to any other work.
func (e *Engine) stage(busy bool) (worked bool) {
	e.Flush() // The envelope must not wait for the copy, and a message to self may be answered.
	switch t := &e.stager; {
	case t.atOnce.Len() > 0:
		t.atOnce.First().Value.stage()
	case t.blocked.Len() > 0 && !busy && e.now() >= t.blocked.First().Value.stageAt:
		t.blocked.First().Value.stage()
	default:
		return false
	}
	return true
}

func (s *sending) stage() {
	p := s.peer
	// Nobody could fetch a copy once the link is down, so the send must fail with that.
	if !p.up() || s.staging == nil && !s.reserveStaging() {
		s.node.Remove()
		return
	}
	piece, streams, start := s.data[s.copied:min(s.copied+shortStep, len(s.data))], p.copier.Next(), p.engine.now()
	trial.Copy(s.staging[s.copied:], piece, streams)
	took := p.engine.now() - start
	p.costs.Copied(len(piece), took)
	p.copier.Copied(streams, len(piece), took)
	s.copied, s.own.work = s.copied+len(piece), s.own.work+took
	if s.copied == len(s.data) {
		s.staged()
	}
}

func (s *sending) staged() {
	if !s.machine.Seize() {
		s.dropStaging()
		return
	}
	o := s.op
	s.node.Remove()
	s.dropClaim()
	s.peer.unexpose(&s.region)
	s.data, s.op, o.sending = s.staging, nil, nil
	s.peer.staged++
	s.history.ReceiverCame(s.arrival, s.history.ReceiverCompute())
	s.machine.Staged()
	o.ran(rendezvous.Hybrid)
	o.finishOnceSent(rendezvous.Hybrid)
	if s.peer.costs.NeedsBothSides() {
		s.peer.engine.sched.Hurry()
	}
}
