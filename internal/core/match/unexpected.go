package match

import "github.com/tryst/tryst/internal/list"

// A Message is the part of a message, of type M, that Unexpected queues.
type Message[M any] struct {
	Owner M
	Key   Key

	nodes [shapes]list.Node[*Message[M]]
}

// Pending reports whether m is queued and unmatched.
func (m *Message[M]) Pending() bool { return m.nodes[anyBoth].Listed() }

// Unexpected holds one context's unmatched messages. Each is queued under every
// shape of key that receives have used so far, so wildcards cost only their users.
type Unexpected[M any] struct {
	all     list.List[*Message[M]] // the queue of shape anyBoth
	table   table[*Message[M], struct{}]
	indexed [anyBoth]bool
}

// Len returns the number of unmatched messages.
func (u *Unexpected[M]) Len() int { return u.all.Len() }

// Add queues m, whose Key is set, behind every earlier message.
func (u *Unexpected[M]) Add(m *Message[M]) {
	m.nodes[anyBoth].Value = m
	u.all.Push(&m.nodes[anyBoth])
	for s := range anyBoth {
		if u.indexed[s] {
			u.index(m, s)
		}
	}
}

func (u *Unexpected[M]) index(m *Message[M], s shape) {
	m.nodes[s].Value = m
	u.table.obtain(m.Key.as(s).packed()).Push(&m.nodes[s])
}

// Find returns the earliest message that a receive accepts, or nil.
func (u *Unexpected[M]) Find(receive Key) *Message[M] {
	if u.all.Len() == 0 {
		return nil
	}
	return u.search(receive)
}

func (u *Unexpected[M]) search(receive Key) *Message[M] {
	// A program that receives in the order of arrival never needs an index.
	if oldest := u.all.First().Value; receive.Accepts(oldest.Key) {
		return oldest
	}
	if s := receive.shape(); !u.indexed[s] {
		u.indexed[s] = true
		for n := u.all.First(); n != nil; n = n.Next() {
			u.index(n.Value, s)
		}
	}
	if q := u.table.find(receive.packed()); q != nil {
		return q.First().Value
	}
	return nil
}

// Remove takes m out.
func (u *Unexpected[M]) Remove(m *Message[M]) {
	m.nodes[anyBoth].Remove()
	for s := range anyBoth {
		if !u.indexed[s] {
			continue
		}
		m.nodes[s].Remove()
		if q := u.table.find(m.Key.as(s).packed()); q.Len() == 0 {
			u.table.drop(q)
		}
	}
}

// AppendTo appends the owners of all unmatched messages to s, oldest first.
func (u *Unexpected[M]) AppendTo(s []M) []M {
	for n := u.all.First(); n != nil; n = n.Next() {
		s = append(s, n.Value.Owner)
	}
	return s
}
