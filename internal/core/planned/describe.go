package planned

import (
	"slices"

	"github.com/tryst/tryst/internal/inspect"
)

// Describe adds to a snapshot the channels on which goroutines are blocked, as those of the communicator with a number.
func (s *Set) Describe(snapshot *inspect.Snapshot, communicator, worldRank int) {
	for _, ch := range s.channels.AppendTo(nil) {
		snapshot.Activity += ch.seq + ch.stats.Messages
		switch blocked := len(ch.waiters); {
		case blocked == 0:
		case len(snapshot.Requests) == inspect.MaxRows:
			snapshot.Omitted.Requests += blocked
			snapshot.Omitted.Waits += blocked
		default:
			call, peer := inspect.Text("channel recv"), ch.link.peerRank
			if ch.sending {
				call = "channel send"
			}
			state, needs := ch.describeWait(worldRank, peer)
			message := inspect.Message{Communicator: communicator, Peer: peer, Tag: ch.plan.Tag, Bytes: ch.size, State: state, Count: blocked}
			snapshot.Requests = append(snapshot.Requests, inspect.Request{Call: call, Message: message, Blocked: true})
			snapshot.Waits = append(snapshot.Waits, inspect.Wait{Needs: needs})
		}
	}
}

// describeWait says what the goroutines blocked on ch wait for, and whose call that takes.
func (ch *Channel) describeWait(own, peer int) (state inspect.Text, needs [][]int) {
	switch {
	case ch.closed:
		return "closing", nil
	case ch.held == ch.plan.Buffers:
		return "all buffers in hand", [][]int{{own}}
	case ch.sending:
		return "full", [][]int{{peer}}
	case slices.ContainsFunc(ch.slots, func(s slot) bool { return s.state == inward }):
		return "transferring", nil
	}
	return "empty", [][]int{{peer}}
}
