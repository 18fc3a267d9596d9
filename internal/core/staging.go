package core

import (
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/wire"
)

const (
	// The bytes that a rank may have staged, by its own choice and when hybrid is forced.
	autoStagingLimit   = 64 << 20
	forcedStagingLimit = 1 << 30
)

type stagingState struct {
	stagingQueue list.List[*sending] // are to be staged, unless a CTS comes first
	stagedBytes  int
}

// stagesAtOnce reports whether s is hybrid from the start, and not yet copied.
func (s *sending) stagesAtOnce() bool { return s.op != nil && s.machine.Protocol() == wire.Hybrid }

// blocks is told that the program waits for s. If no receiver turns up soon, the
// sender's idle time is better spent on a copy that sets it free.
func (s *sending) blocks() {
	e := s.peer.engine
	if s.machine.Open() && s.machine.Protocol() == wire.SenderPut && e.forced == wire.Auto &&
		s.op.kind != syncSendOp && !s.retracting && !s.node.Listed() {
		s.stageAt = e.now() + s.peer.costs.Patience(len(s.data), s.history)
		e.stagingQueue.Push(&s.node)
	}
}

func (s *sending) reserveStaging() bool {
	e := s.peer.engine
	limit := e.maxStaged
	if e.forced != wire.Hybrid {
		limit = min(limit, autoStagingLimit)
	}
	if len(s.data) > limit-e.stagedBytes {
		return false
	}
	staging, err := e.memory.Stage(len(s.data))
	if err != nil {
		return false // the message can wait in its own buffer
	}
	s.staging, s.stagingCopy = staging, stagingCopy{}
	e.stagedBytes += len(staging)
	return true
}

// dropStaging takes s out of its queue, and frees its copy.
func (s *sending) dropStaging() {
	s.node.Remove()
	if s.staging != nil {
		s.peer.engine.stagedBytes -= len(s.staging)
		s.peer.engine.memory.Unstage(s.staging)
		s.staging = nil
	}
}

// stage copies a step of the oldest impatient message. A copy that may prove
// needless gives way to any other work.
func (e *Engine) stage(busy bool) (worked bool) {
	s := e.stagingQueue.First().Value
	if busy && !s.stagesAtOnce() {
		return false
	}
	e.Flush() // the envelope must not wait for the copy
	if e.stagingQueue.Len() == 0 || s != e.stagingQueue.First().Value {
		return true // a message to self has been answered
	}
	if !s.peer.up() {
		s.node.Remove() // nobody could fetch the copy, so the send must fail with its link
		return true
	}
	start := e.now()
	if s.staging == nil {
		if start < s.stageAt {
			return false
		}
		if !s.reserveStaging() {
			s.node.Remove()
			return true
		}
	}
	n := s.step(s.staging, s.data)
	took := e.now() - start
	s.peer.costs.Copied(n, took)
	if s.stepped(n, len(s.data), took); s.copied == len(s.data) {
		s.staged()
	}
	return true
}

func (s *sending) staged() {
	o := s.op
	s.node.Remove()
	s.data, s.op, o.sending = s.staging, nil, nil
	s.peer.staged++
	s.history.ReceiverCame(s.arrival, s.history.ReceiverAway())
	s.machine.Staged()
	o.ran(wire.Hybrid)
	o.finishOnceSent(wire.Hybrid)
	if s.peer.costs.NeedsBothSides() {
		s.peer.engine.sched.Hurry()
	}
}
