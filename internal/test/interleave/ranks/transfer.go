package main

import (
	"bytes"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/test/interleave/sched"
	"github.com/tryst/tryst/internal/transport"
)

const (
	maxTransfers = 8 // that one rank offers
	// maxTransfer takes the rewritten shm three steps.
	maxTransfer = 3 << 10
	poisonByte  = 0xdb
)

// A transfer is a rendezvous. The owner exposes a buffer and tells its peer, which moves
// the bytes and says when it is done. The owner poisons the buffer as soon as it has it back.
type transfer struct {
	owner   *end
	buffer  []byte
	content []byte
	move    transport.Move
	shared  bool // the buffer is in the arena
	revoked bool
}

func poison(buffer []byte) {
	for i := range buffer {
		buffer[i] = poisonByte
	}
}

// newBuffer returns memory that is used for nothing else. It is not from Go's heap, as a
// killed rank could not unpin that.
func (r *rank) newBuffer(length int, shared bool) ([]byte, error) {
	if r.private == nil {
		var stageErr, mapErr error
		r.shared, stageErr = r.arena.Stage(maxTransfers * maxTransfer)
		r.private, mapErr = unix.Mmap(-1, 0, maxTransfers*maxTransfer, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		if err := errors.Join(stageErr, mapErr); err != nil {
			return nil, err
		}
	}
	memory := r.private
	if shared {
		memory = r.shared
	}
	return memory[len(r.transfers)*maxTransfer:][:length], nil
}

func (e *end) offerTransfer() {
	r, j := e.rank, e.rank.job
	if len(r.transfers) == maxTransfers {
		return
	}
	content, shared := cutNoise(j.Rand, 1+j.Rand.IntN(maxTransfer)), j.Rand.IntN(2) == 0
	buffer, err := r.newBuffer(len(content), shared)
	if err != nil {
		j.failf("setup: %v", err)
		return
	}
	t := &transfer{owner: e, buffer: buffer, content: content, shared: shared}
	if j.Rand.IntN(2) == 0 {
		t.move = transport.Move{Write: true, Local: content}
	} else {
		t.move = transport.Move{Local: make([]byte, len(content))}
		copy(buffer, content)
	}
	t.move.Remote = e.link.Expose(buffer, t.move.Write)
	r.transfers = append(r.transfers, t)
	e.records = append(e.records, record{arrived: func() { e.far.moving = append(e.far.moving, t) }})
	e.send(true)
	e.flush()
}

// move takes one step of the oldest transfer that the peer has offered.
func (e *end) move() (worked bool) {
	if e.state != up || len(e.moving) == 0 {
		return false
	}
	t := e.moving[0]
	switch t.step() {
	case transport.Retry:
		return false
	case transport.Advanced:
		return true
	case transport.Finished:
		sched.Mark("a move finishes")
	}
	// The core would relay the rest of a move that is refused, in records like any others.
	e.moving = e.moving[1:]
	e.records = append(e.records, record{arrived: t.finish})
	return true
}

// salvage reads what a peer has left, once its link is down. That must succeed for the shared
// memory of a peer that died with the link up, and otherwise give the right bytes or none.
func (e *end) salvage() {
	for _, t := range e.moving {
		if t.move.Write {
			continue
		}
		outcome := t.step()
		for outcome == transport.Advanced {
			outcome = t.step()
		}
		if outcome != transport.Finished && t.shared && e.far.state == up {
			e.rank.job.failf("refusal: %v cannot read the shared memory of a peer that has died", e)
		}
	}
	e.moving = nil
}

// step is one call of Move, by the owner's peer.
func (t *transfer) step() transport.Outcome {
	e, j := t.owner.far, t.owner.rank.job
	outcome := e.link.Move(&t.move)
	if done := t.move.Done; !t.move.Write && !bytes.Equal(t.move.Local[:done], t.content[:done]) {
		j.failf("wrong move: %v reads other bytes than were exposed%s", e, j.absentees())
	}
	return outcome
}

func (t *transfer) finish() {
	if done := t.move.Done; !bytes.Equal(t.buffer[:done], t.content[:done]) {
		t.owner.rank.job.failf("wrong move: %v has other bytes in its buffer than were moved", t.owner)
	}
	t.revoke()
}

func (t *transfer) revoke() {
	if !t.revoked {
		t.revoked = true
		t.owner.link.Unexpose(t.move.Remote)
		poison(t.buffer)
	}
}

// judgeRevoked checks that no peer has written to a buffer after r had it back.
func (r *rank) judgeRevoked() {
	for _, t := range r.transfers {
		if t.revoked && bytes.Count(t.buffer, []byte{poisonByte}) != len(t.buffer) {
			r.job.failf("wrong move: a buffer was written after %v was fenced", t.owner)
		}
	}
}
