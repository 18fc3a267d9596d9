package match

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tryst/tryst/internal/wire"
)

// A world is one receiver and two senders, joined by queues that a seed drains in
// any order. Plain slices, searched from the front, say what MPI would match.
type world struct {
	t          *testing.T
	random     *rand.Rand
	posted     Posted[*receive]
	unexpected Unexpected[*message]
	senders    [2]sender

	modelPosted     []*receive
	modelUnexpected []*message
	seen            *coverage
	receives        int
}

type coverage struct{ used, crossed, withdrawn, cancelLost int }

type sender struct {
	offers     RTRs
	seen       uint64 // by the receiver
	toReceiver []func()
	toSender   []func()
}

type receive struct {
	entry    Receive[*receive]
	id       int
	key      Key
	offered  bool
	canceled bool
}

type message struct {
	entry Message[*message]
	// target is the receive whose buffer the sender has written to, or 0.
	target int
}

func (w *world) send() {
	source, tag := w.random.IntN(2), uint32(w.random.IntN(2))
	s, m := &w.senders[source], &message{}
	m.entry.Owner, m.entry.Key = m, Key{int32(source), int32(tag)}
	if rtr := s.offers.Peek(0, tag); rtr != nil {
		m.target = rtr.Length
	}
	s.offers.Number(0, tag)
	s.toReceiver = append(s.toReceiver, func() { s.seen++; w.arrive(m) })
}

func (w *world) arrive(m *message) {
	got := w.posted.Match(m.entry.Key)
	i := slices.IndexFunc(w.modelPosted, func(r *receive) bool { return accepts(r.key, m.entry.Key) })
	if i < 0 {
		if got != nil || m.target != 0 {
			w.t.Fatalf("a message with no receive matched %v and was written to receive %d", got, m.target)
		}
		w.unexpected.Add(&m.entry)
		w.modelUnexpected = append(w.modelUnexpected, m)
		return
	}
	want := w.modelPosted[i]
	w.modelPosted = slices.Delete(w.modelPosted, i, i+1)
	if got == nil || got.Owner != want || m.target != 0 && m.target != want.id {
		w.t.Fatalf("the message belongs to receive %d; it matched %v and was written to %d", want.id, got, m.target)
	}
	switch {
	case want.canceled:
		w.seen.cancelLost++
	case m.target != 0:
		w.seen.used++
	case want.offered:
		w.seen.crossed++
	}
}

func accepts(r, m Key) bool {
	return (r.Source == Any || r.Source == m.Source) && (r.Tag == Any || r.Tag == m.Tag)
}

func (w *world) post() {
	part := func() int32 { return max(w.random.Int32N(9)-1, Any) % 2 }
	w.receives++
	r := &receive{id: w.receives, key: Key{part(), part()}}
	r.entry.Owner = r
	got := w.unexpected.Find(r.key)
	if i := slices.IndexFunc(w.modelUnexpected, func(m *message) bool { return accepts(r.key, m.entry.Key) }); i >= 0 {
		if got == nil || got.Owner != w.modelUnexpected[i] {
			w.t.Fatalf("receive %v found %v, not the earliest message", r.key, got)
		}
		w.unexpected.Remove(got)
		w.modelUnexpected = slices.Delete(w.modelUnexpected, i, i+1)
		return
	}
	if got != nil {
		w.t.Fatalf("receive %v found a message with key %v", r.key, got.Key)
	}
	w.posted.Post(&r.entry, r.key)
	w.modelPosted = append(w.modelPosted, r)
	if w.random.IntN(4) == 0 {
		return
	}
	if ahead, ok := w.posted.NoteRTR(&r.entry); ok {
		s := &w.senders[r.key.Source]
		rtr := wire.Control{Tag: uint32(r.key.Tag), Seq: s.seen, Offset: ahead, Length: r.id}
		r.offered = true
		s.toSender = append(s.toSender, func() { s.offers.Add(&rtr) })
	}
}

func (w *world) cancel() {
	if len(w.modelPosted) == 0 {
		return
	}
	r := w.modelPosted[w.random.IntN(len(w.modelPosted))]
	r.canceled = true
	switch w.posted.Cancel(&r.entry) {
	case Removed:
		w.forget(r)
	case MustWithdraw:
		s := &w.senders[r.key.Source]
		s.toSender = append(s.toSender, func() {
			s.offers.Withdraw(0, uint32(r.key.Tag))
			s.toReceiver = append(s.toReceiver, func() {
				for _, removed := range w.posted.Withdrawn(r.key) {
					w.seen.withdrawn++
					w.forget(removed)
				}
			})
		})
	case Withdrawing:
	}
}

func (w *world) forget(r *receive) {
	if !r.canceled {
		w.t.Fatalf("receive %d was removed without being cancelled", r.id)
	}
	w.modelPosted = slices.DeleteFunc(w.modelPosted, func(other *receive) bool { return other == r })
}

func deliver(queue *[]func()) bool {
	if len(*queue) == 0 {
		return false
	}
	next := (*queue)[0]
	*queue = (*queue)[1:]
	next()
	return true
}

func TestMatchingAndOffersAgreeWithMPI(t *testing.T) {
	var seen coverage
	for seed := range uint64(3000) {
		w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), seen: &seen}
		for range 120 {
			s := &w.senders[w.random.IntN(2)]
			[]func(){
				w.send, w.send, w.post, w.post, w.post, w.cancel,
				func() { deliver(&s.toReceiver) }, func() { deliver(&s.toReceiver) }, func() { deliver(&s.toReceiver) },
				func() { deliver(&s.toSender) }, func() { deliver(&s.toSender) },
			}[w.random.IntN(11)]()
		}
		for i := range w.senders {
			for more := true; more; {
				more = deliver(&w.senders[i].toSender) || deliver(&w.senders[i].toReceiver)
			}
		}
		if slices.ContainsFunc(w.modelPosted, func(r *receive) bool { return r.canceled }) {
			t.Fatalf("seed %d: a cancelled receive never ended", seed)
		}
		if w.posted.Len() != len(w.modelPosted) || w.unexpected.Len() != len(w.modelUnexpected) {
			t.Fatalf("seed %d: the queues' lengths differ from the model's", seed)
		}
	}
	if min(seen.used, seen.crossed, seen.withdrawn, seen.cancelLost) < 100 {
		t.Errorf("a rare case hardly ran: %+v", seen)
	}
}

func TestOfferOlderThanTheLogIsDropped(t *testing.T) {
	var offers RTRs
	offers.Number(0, 1)
	for range logLength {
		offers.Number(0, 2)
	}
	offers.Add(&wire.Control{Tag: 1})
	if offers.Peek(0, 1) != nil {
		t.Error("the RTR of a message that has left was given to the next")
	}
}

func TestStateDoesNotGrowWithTagsUsed(t *testing.T) {
	var posted Posted[int]
	receives := make([]Receive[int], 100_000)
	for tag := range receives {
		posted.Post(&receives[tag], Key{0, int32(tag)})
	}
	for tag := range receives {
		if posted.Match(Key{0, int32(tag)}) != &receives[tag] {
			t.Fatalf("tag %d matched another receive", tag)
		}
	}
	if posted.table.len != 0 || len(posted.table.buckets) > keptBuckets {
		t.Errorf("%d queues in %d buckets remain", posted.table.len, len(posted.table.buckets))
	}
}
