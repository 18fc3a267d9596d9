package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// These are the changes to the calls of one site. Each takes the site's operations, by rank and in order.
// A trace does not show what a program does with its buffers, so a finding says what the change presumes.

// tally counts the messages that a change has touched.
type tally struct {
	count, bytes int
	last         *operation
}

func (t *tally) add(o *operation) { t.count, t.bytes, t.last = t.count+1, t.bytes+o.Size, o }

// size names the class of their mean size.
func (t *tally) size() string { return profile.ClassName(profile.Class(t.bytes / t.count)) }

// successive yields each operation of a kind that has its other end, after the one before it with the same peer.
func successive(operations []*operation, kind trace.Kind) func(func(previous, o *operation) bool) {
	return func(yield func(previous, o *operation) bool) {
		latest := map[route]*operation{}
		for _, o := range operations {
			if o.Kind != kind || o.other == nil {
				continue
			}
			previous := latest[o.route()]
			latest[o.route()] = o
			if previous != nil && previous.wait < o.post && !yield(previous, o) {
				return
			}
		}
	}
}

// alone reports whether o is a blocking call with no other operation in it.
func (c changer) alone(o *operation) bool { return o.Blocks() && len(c.calls[o.wait].waits) == 1 }

// moveNeeds lets step from go on without other ranks, and has step to wait for those in its place.
func (s steps) moveNeeds(from, to int, needs []need) {
	s[from].needs = slices.DeleteFunc(slices.Clone(s[from].needs), func(n need) bool { return slices.Contains(needs, n) })
	s[to].needs = slices.Concat(s[to].needs, needs)
}

// postEarlier posts each receive as soon as the one before it has ended. Its sender then need not wait for it to
// be posted and, if it can reach the buffer, fills that while the receiver computes.
func (c changer) postEarlier(s steps, operations []*operation) (Finding, bool) {
	var t tally
	for previous, o := range successive(operations, trace.Receives) {
		send, link := o.other, c.link(o.other)
		tooFarAhead := c.buffered(send) && send.Start < previous.End // It would be buffered all the same.
		if !c.alone(o) || send.Start > o.Start || tooFarAhead || c.buffered(send) && send.Protocol == rendezvous.Eager {
			continue
		}
		t.add(o)
		posted := need{moment: leaving(previous.wait)}
		s[send.wait].needs = append(slices.DeleteFunc(slices.Clone(s[send.wait].needs), func(n need) bool { return n.moment.step() == o.wait }), posted)
		if write, reaches := link.Alone(o.Size, o.Shared); reaches && c.alone(send) {
			s[send.wait].cost, s[o.wait].cost, s[o.wait].needs = fixedCost(write), fixedCost(callCost), []need{{moment: leaving(send.wait)}}
		}
	}
	if t.count == 0 {
		return Finding{}, false
	}
	return Finding{
		Site: c.sites[t.last.Site], Title: "Post this receive earlier",
		Cause: fmt.Sprintf("%d messages of up to %s were ready at %s before this receive was, so they could not move while this rank computed.",
			t.count, t.size(), place(c.sites[t.last.other.Site])),
		Change: "Start the next receive with Irecv, into a second buffer, before you work on the message that has come.",
	}, true
}

// overlapSend has each blocking send waited for only before the next one. A receiver that can reach the
// buffer then moves all the bytes. Only a device frees the sender of their cost: a buffer that another core has
// read takes about as much longer to fill again as the copy did.
func (c changer) overlapSend(s steps, operations []*operation) (Finding, bool) {
	var t tally
	for o, next := range successive(operations, trace.Sends) {
		if !c.alone(o) || o.Protocol == rendezvous.Eager {
			continue
		}
		t.add(o)
		s.moveNeeds(o.wait, next.post, c.steps[o.wait].needs)
		receive, link := o.other, c.link(o.other)
		read, reaches := link.Alone(o.Size, o.Shared)
		if !reaches {
			continue
		}
		if link.Offloaded {
			s[o.wait].cost = fixedCost(callCost)
		}
		s[receive.wait].cost = s[receive.wait].cost.with(func(d time.Duration) time.Duration { return max(d, read) })
		if !c.buffered(o) {
			s[next.post].needs = append(s[next.post].needs, need{moment: leaving(receive.wait)})
		}
	}
	if t.count == 0 {
		return Finding{}, false
	}
	return Finding{
		Site: c.sites[t.last.Site], Title: "Overlap this send",
		Cause:  fmt.Sprintf("%d sends of up to %s kept their rank from computing while they moved or waited for the receiver.", t.count, t.size()),
		Change: "Use Isend, fill a second buffer meanwhile, and wait for the request just before the next send.",
	}, true
}

// useAlloc takes the buffers of long messages from Alloc. In shared memory one plain copy then does the work of
// two, or of one by the kernel that takes about twice as long. A device needs no registration.
func (c changer) useAlloc(s steps, operations []*operation) (Finding, bool) {
	var t tally
	sped := map[int]bool{}
	for _, o := range operations {
		link := c.link(o)
		if o.Kind != trace.Sends || o.other == nil || o.Protocol == rendezvous.Eager || o.Shared || o.other.Shared || !link.Maps && !link.Offloaded {
			continue
		}
		t.add(o)
		for _, i := range []int{o.post, o.wait, o.other.post, o.other.wait} {
			if sped[i] {
				continue
			}
			sped[i] = true
			s[i].cost = s[i].cost.with(func(d time.Duration) time.Duration {
				if link.Offloaded {
					return max(d-link.Setup/2, min(d, callCost))
				}
				return d / 2
			})
		}
	}
	if t.count == 0 {
		return Finding{}, false
	}
	return Finding{
		Site: c.sites[t.last.Site], Title: "Take this buffer from Alloc",
		Cause:  fmt.Sprintf("%d messages of up to %s moved between ordinary buffers, which the other side cannot reach directly.", t.count, t.size()),
		Change: fmt.Sprintf("Make this buffer, and that of the receive at %s, with engine.Alloc. Time the result, since it can lose on cores that share no cache.", place(c.sites[t.last.other.Site])),
	}, true
}

// maxJoined is the longest message that joining makes. It is still eager on shared memory and on TCP.
const maxJoined = 64 << 10

// joinSends makes one message of each burst: the small sends to one peer, from one at this site on, between
// which their rank waits for nothing.
func (c changer) joinSends(s steps, operations []*operation) (Finding, bool) {
	var t tally
	bursts, joined, dropped := 0, map[*operation]bool{}, map[int]int{}
	for _, first := range operations {
		if joined[first] || !c.joinable(first) {
			continue
		}
		burst, size := c.burst(first)
		for _, o := range burst {
			joined[o] = true
		}
		if len(burst) < 2 {
			continue
		}
		bursts++
		// The last send and the first receive stay, and carry all the bytes.
		last := burst[len(burst)-1]
		for i, o := range burst {
			t.add(o)
			if c.alone(o) {
				s[o.wait].needs = nil // It may have waited for room, which a receive of this same burst would have to make.
			}
			if i > 0 {
				o.other.eachStep(func(step int) { dropped[step]++ })
				burst[i-1].eachStep(func(step int) { dropped[step]++ })
			}
		}
		link := c.link(last)
		moving, _ := link.Alone(size, true)
		s[first.other.wait].needs = append(slices.Clip(s[first.other.wait].needs), need{entering(last.post), moving})
		s[last.post].work += moving
		s[first.other.wait].work += moving
	}
	for i, count := range dropped {
		all := max(len(c.calls[i].posts), len(c.calls[i].waits), count)
		s[i].cost = s[i].cost.with(func(d time.Duration) time.Duration { return d * time.Duration(all-count) / time.Duration(all) })
	}
	if t.count == 0 {
		return Finding{}, false
	}
	return Finding{
		Site: c.sites[operations[0].Site], Title: "Join these small messages",
		Cause:  fmt.Sprintf("%d messages of up to %s went to the same rank in runs of about %d, and each paid for a call at both ends.", t.count, t.size(), t.count/bursts),
		Change: "Collect each run in one buffer, and send that once.",
	}, true
}

func (o *operation) eachStep(visit func(step int)) {
	if visit(o.post); o.wait != o.post {
		visit(o.wait)
	}
}

func (c changer) joinable(o *operation) bool {
	return o.other != nil && o.Size <= selector.SmallLimit && c.buffered(o)
}

// burst returns the sends that can join first, which is the first of them, and the sum of their sizes.
func (c changer) burst(first *operation) (sends []*operation, size int) {
	// The search gives up after so many steps for other peers, which keeps its cost in proportion to the burst.
	const maxSends, maxSkipped = 256, 32
	sends, size = []*operation{first}, first.Size
	for i := first.post + 1; i < c.ends[first.rank] && i <= sends[len(sends)-1].post+maxSkipped && len(sends) < maxSends; i++ {
		call := &c.calls[i]
		if slices.ContainsFunc(call.waits, func(o *operation) bool { return !c.buffered(o) }) {
			break
		}
		if len(call.posts) != 1 || call.posts[0].Kind != trace.Sends || call.posts[0].Peer != first.Peer {
			continue
		}
		o := call.posts[0]
		if !c.joinable(o) || size+o.Size > maxJoined {
			break
		}
		sends, size = append(sends, o), size+o.Size
	}
	return sends, size
}

// joinRounds drops each short collective that comes right after another of the same name and communicator. It
// covers all sites at once, since a row of such calls is one change.
func (c changer) joinRounds(s steps) (Finding, bool) {
	const rightAfter = time.Microsecond
	counts, costs, earlier := 0, make([]time.Duration, len(c.sites)), map[trace.Site]trace.Site{}
	for _, o := range c.operations {
		before := c.calls[o.post-1].waits
		if o.Kind != trace.Joins || !c.alone(o) || o.Size > 0 || c.model[o.post].work > rightAfter || len(before) != 1 {
			continue
		}
		if p := before[0]; p.Kind == trace.Joins && p.Peer == o.Peer && p.Number+1 == o.Number && c.sites[p.Site].Call == c.sites[o.Site].Call {
			counts++
			costs[o.Site] += o.End - o.Start
			s[o.post].needs, s[o.post].cost, earlier[c.sites[o.Site]] = nil, cost{}, c.sites[p.Site]
		}
	}
	site := c.siteWithMost(costs)
	return Finding{
		Site: site, Title: "Join these small collectives",
		Cause: fmt.Sprintf("%d calls came right after another of their kind, as this one does after %s, and each paid for a round of messages.",
			counts, place(earlier[site])),
		Change: "If a call does not need the result of the one before, put the values of both in one slice and make one call.",
	}, counts > 0
}
