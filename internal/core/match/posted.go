package match

import "github.com/tryst/tryst/internal/list"

// A Receive is the part of a receive, of type R, that Posted queues.
type Receive[R any] struct {
	Owner R

	node     list.Node[*Receive[R]]
	queue    *queue[*Receive[R], rtrState] // It is nil until the receive is in the table.
	order    uint64
	key      Key
	canceled bool
}

// Pending reports whether r is posted and unmatched.
func (r *Receive[R]) Pending() bool { return r.node.Listed() }

// rtrState is what a receiver knows of the RTRs with one key.
type rtrState struct {
	newest      uint64 // the order of the last receive with an RTR out
	withdrawing bool
}

// Posted holds one context's unmatched receives. Most are matched in the order posted, so a receive
// is entered in the table only once a message has passed it, or for an RTR. Every receive in the
// table is therefore older than every recent one.
type Posted[R any] struct {
	recent    list.List[*Receive[R]]
	table     table[*Receive[R], rtrState]
	order     uint64
	indexed   int // Receives in the table.
	wildcards int // Those of them that have one.
}

// Len returns the number of unmatched receives.
func (p *Posted[R]) Len() int { return p.recent.Len() + p.indexed }

// Post queues r behind every earlier receive.
func (p *Posted[R]) Post(r *Receive[R], key Key) {
	r.node.Value, r.key, r.queue = r, key, nil
	p.recent.Push(&r.node)
}

// index enters the oldest of the recent receives, which has been popped, in the table.
func (p *Posted[R]) index(r *Receive[R]) {
	p.order++
	p.indexed++
	if r.key.shape() != exact {
		p.wildcards++
	}
	r.order, r.canceled, r.queue = p.order, false, p.table.obtain(r.key.packed())
	r.queue.Push(&r.node)
}

// Takes reports whether a message would match one of the receives.
func (p *Posted[R]) Takes(message Key) bool {
	p.indexAll()
	return p.earliest(message) != nil
}

func (p *Posted[R]) indexAll() {
	for p.recent.Len() > 0 {
		p.index(p.recent.Pop())
	}
}

// Match removes and returns the earliest receive that accepts a message, or nil.
func (p *Posted[R]) Match(message Key) *Receive[R] {
	if p.indexed > 0 {
		if r := p.earliest(message); r != nil {
			p.Remove(r)
			return r
		}
	}
	for p.recent.Len() > 0 {
		r := p.recent.Pop()
		if r.key == message || r.key.Accepts(message) {
			return r
		}
		p.index(r)
	}
	return nil
}

func (p *Posted[R]) earliest(message Key) *Receive[R] {
	r := p.first(message)
	if p.wildcards > 0 {
		if w := p.firstWildcard(message); w != nil && (r == nil || w.order < r.order) {
			r = w
		}
	}
	return r
}

func (p *Posted[R]) first(key Key) *Receive[R] {
	if q := p.table.find(key.packed()); q != nil && q.Len() > 0 {
		return q.First().Value
	}
	return nil
}

func (p *Posted[R]) firstWildcard(message Key) (earliest *Receive[R]) {
	for s := anySource; s < shapes; s++ {
		if r := p.first(message.as(s)); r != nil && (earliest == nil || r.order < earliest.order) {
			earliest = r
		}
	}
	return earliest
}

// Remove takes r out whatever RTRs are out, which is safe if its sender is gone.
func (p *Posted[R]) Remove(r *Receive[R]) {
	r.node.Remove()
	if r.queue == nil {
		return
	}
	p.indexed--
	if r.key.shape() != exact {
		p.wildcards--
	}
	if r.queue.Len() == 0 && !r.queue.state.withdrawing {
		p.table.drop(r.queue)
	}
}

// AppendTo appends the owners of all unmatched receives to s, in no order.
func (p *Posted[R]) AppendTo(s []R) []R {
	for _, q := range p.table.buckets {
		for ; q != nil; q = q.chain {
			for n := q.First(); n != nil; n = n.Next() {
				s = append(s, n.Value.Owner)
			}
		}
	}
	for n := p.recent.First(); n != nil; n = n.Next() {
		s = append(s, n.Value.Owner)
	}
	return s
}

// NoteRTR reports whether r, which was posted last, may send an RTR, and if so
// counts the RTR as out. It may if nothing but the order of messages with its own
// key decides which one it gets: the one after the number that it has ahead.
func (p *Posted[R]) NoteRTR(r *Receive[R]) (ahead int, ok bool) {
	p.indexAll()
	if r.key.shape() != exact || r.queue.state.withdrawing ||
		p.wildcards > 0 && p.firstWildcard(r.key) != nil {
		return 0, false
	}
	r.queue.state.newest = r.order
	return r.queue.Len() - 1, true
}

// A Cancellation says what became of a receive in Cancel.
type Cancellation int

const (
	// Removed means that the receive is gone.
	Removed Cancellation = iota
	// MustWithdraw means that it stays matchable until the sender has answered a
	// WITHDRAW of its key, which the caller now sends.
	MustWithdraw
	// Withdrawing is the same, with the WITHDRAW already under way.
	Withdrawing
)

// Cancel removes r, unless that would shift a receive that has an RTR out.
func (p *Posted[R]) Cancel(r *Receive[R]) Cancellation {
	if r.queue == nil || r.order > r.queue.state.newest {
		p.Remove(r)
		return Removed
	}
	state := &r.queue.state
	r.canceled = true
	if state.withdrawing {
		return Withdrawing
	}
	state.withdrawing = true
	return MustWithdraw
}

// Withdrawn takes the sender's answer to a WITHDRAW. It removes and returns the
// cancelled receives that are still unmatched.
func (p *Posted[R]) Withdrawn(key Key) (removed []R) {
	q := p.table.find(key.packed())
	if q == nil || !q.state.withdrawing {
		return nil
	}
	for _, r := range q.AppendTo(nil) {
		if r.canceled {
			p.Remove(r)
			removed = append(removed, r.Owner)
		}
	}
	q.state = rtrState{}
	if q.Len() == 0 {
		p.table.drop(q)
	}
	return removed
}
