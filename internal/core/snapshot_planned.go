package core

import (
	"slices"

	"github.com/tryst/tryst/internal/inspect"
)

// describePlanned adds the planned channels on which goroutines are blocked.
func (e *Engine) describePlanned(s *inspect.Snapshot) {
	for _, c := range inOrder(e.comms) {
		for _, ch := range c.channels.AppendTo(nil) {
			if s.Activity += ch.seq + ch.stats.Messages; len(ch.waiters) == 0 {
				continue
			}
			if len(s.Requests) == inspect.MaxRows {
				s.Omitted.Requests += len(ch.waiters)
				s.Omitted.Waits += len(ch.waiters)
				continue
			}
			call, peer := inspect.Text("channel recv"), int(c.members[ch.peerRank()].world)
			if ch.sending {
				call = "channel send"
			}
			state, needs := ch.describeWait(peer)
			message := c.messages.describe(peer, ch.plan.Tag, ch.size, state)
			message.Count = len(ch.waiters)
			s.Requests = append(s.Requests, inspect.Request{Call: call, Message: message, Blocked: true})
			s.Waits = append(s.Waits, inspect.Wait{Needs: needs})
		}
	}
}

// describeWait says what the goroutines blocked on ch wait for, and whose call that takes.
func (ch *Channel) describeWait(peer int) (state inspect.Text, needs [][]int) {
	switch {
	case ch.closed:
		return "closing", nil
	case ch.held == ch.plan.Buffers:
		return "all buffers in hand", [][]int{{ch.engine.rank}}
	case ch.sending:
		return "full", [][]int{{peer}}
	case slices.ContainsFunc(ch.slots, func(s slot) bool { return s.state == inward }):
		return inspect.Text(transferring), nil
	}
	return "empty", [][]int{{peer}}
}
