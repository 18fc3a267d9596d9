package sim

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tryst/tryst/internal/core/errs"
)

// These are the rules of docs/planned.md, by which the programs of channels.go are judged.

// The branches that those programs see. Run reaches none of them, so they are not in allBranches.
const (
	commitRefused  Branch = "Commit refused the channels"
	commitBroken   Branch = "Commit failed on a fault"
	messageDropped Branch = "DropOldest dropped a message"
	messageLate    Branch = "a message missed its deadline"
	channelEnded   Branch = "a channel ended with io.EOF"
	channelHurried Branch = "a channel's Close dropped messages"
	channelLeft    Branch = "a channel failed on an exit"
	channelDied    Branch = "a channel failed on a death"
	channelRevoked Branch = "a channel failed on a revocation"
	channelHalted  Branch = "a channel failed on its world's Close"
)

var channelBranches = []Branch{
	commitRefused, commitBroken, messageDropped, messageLate, channelEnded,
	channelHurried, channelLeft, channelDied, channelRevoked, channelHalted,
}

// disturbed reports whether any rank has revoked, died or closed the world.
func (j *channelJob) disturbed() bool { return j.revoked || slices.ContainsFunc(j.ranks, j.leaving) }

// judgeCommit holds all ranks to one verdict, and a refusal to having a cause.
func (j *channelJob) judgeCommit(r *rank, attempt int, err error) {
	j.note("rank %d's Commit ends: %v", r.id, err)
	refused := errors.Is(err, errs.ErrLimit)
	switch {
	case j.disturbed():
		if err != nil {
			j.saw(commitBroken)
		}
	case err != nil && (!refused || j.refusals == 0 && j.channels[0].Deadline == 0):
		j.fail("rank %d's Commit fails for no reason: %v", r.id, err)
	case attempt == len(j.verdicts):
		j.verdicts = append(j.verdicts, fmt.Sprint(err))
	case j.verdicts[attempt] != fmt.Sprint(err):
		j.fail("rank %d's Commit gives %v, and another's %s", r.id, err, j.verdicts[attempt])
	case refused:
		j.saw(commitRefused)
	}
}

// judgeMessage checks what the receiver has acquired, or with an error has missed.
func (j *channelJob) judgeMessage(r *rank, c *channel, seq int, buf []byte, late error) {
	j.note("rank %d acquires message %d of channel %d: %v", r.id, seq, c.Tag, late)
	switch e := &c.receiver; {
	case j.leaving(r):
	case seq < c.next || seq > c.next && !c.DropOldest || seq >= len(c.releasedAt):
		j.fail("%v gives message %d where %d is next, of %d released", e, seq, c.next, len(c.releasedAt))
	case late != nil && (c.Deadline == 0 || j.now-c.releasedAt[seq] <= c.Deadline):
		j.fail("message %d of %v is called late after %v", seq, e, j.now-c.releasedAt[seq])
	case late != nil:
		j.saw(messageLate)
	case !bytes.Equal(buf, c.text(seq)):
		j.fail("message %d of %v has the wrong bytes", seq, e)
	case seq > c.next:
		j.saw(messageDropped)
	}
	c.next = seq + 1
}

// judgeError fails the run unless err is nil, or has its cause.
func (j *channelJob) judgeError(r *rank, c *channel, call string, err error) {
	if err == nil || !r.alive() {
		return
	}
	j.note("%s on channel %d at rank %d ends: %v", call, c.Tag, r.id, err)
	if b := j.cause(r, c, err); b != "" {
		j.saw(b)
	} else {
		j.fail("%s on %v at rank %d fails for no reason, with %d of %d messages acquired: %v", call, c.end(r), r.id, c.next, len(c.releasedAt), err)
	}
}

// cause returns what explains an error at r's end of c, or "".
func (j *channelJob) cause(r *rank, c *channel, err error) Branch {
	peer := j.ranks[c.Src+c.Dst-r.id]
	here, there := c.end(r), c.end(peer)
	blame, blames := errors.AsType[*errs.PeerError](err)
	// Not even DropOldest drops the newest message.
	complete := r.id == c.Src || c.next == len(c.releasedAt)
	switch {
	case errors.Is(err, errs.ErrRevoked) && j.revoked:
		return channelRevoked
	case errors.Is(err, errs.ErrClosed) && j.leaving(r):
		return channelHalted
	case errors.Is(err, errs.ErrCanceled) && here.hurried:
		return channelHurried
	case blames && blame.Rank != peer.id:
	case blames && !peer.alive():
		return channelDied
	case blames && blame.Exited && (there.left || j.leaving(peer)):
		// A sender that leaves patiently delivers what it has released.
		if complete || there.hurried || peer.hurried || j.revoked {
			return channelLeft
		}
	case blames && peer.hurried:
		return channelLeft
	case errors.Is(err, io.EOF) && r.id == c.Dst && there.left && complete:
		return channelEnded
	}
	return ""
}

// judgeChannels checks what can be known only once all programs have ended.
func (j *channelJob) judgeChannels() {
	for _, c := range j.channels {
		if _, blames := errors.AsType[*errs.PeerError](c.receiver.outcome); blames && c.handedOver && j.ranks[c.Dst].alive() {
			j.fail("the sender's Close of %v succeeded, yet the receiver got: %v", &c.sender, c.receiver.outcome)
		}
	}
	if j.failure == nil && !j.disturbed() && slices.ContainsFunc(j.buffers, func(b *buffer) bool { return b.lent }) {
		j.fail("every channel is closed and every buffer released, yet some memory has not been freed")
	}
}
