// Package list is a doubly linked list whose nodes live inside their owners,
// so that queueing allocates nothing.
//
// It is a part of the engine; programs import package engine instead.
package list

import (
	"cmp"
	"maps"
	"slices"
)

// A Node is in at most one List.
type Node[T any] struct {
	Value      T
	next, prev *Node[T]
	list       *List[T]
}

// Next returns the following node, or nil.
func (n *Node[T]) Next() *Node[T] { return n.next }

// Listed reports whether n is in a list.
func (n *Node[T]) Listed() bool { return n.list != nil }

// Remove takes n out of its list, if it is in one.
func (n *Node[T]) Remove() {
	l := n.list
	if l == nil {
		return
	}
	if n.prev == nil {
		l.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.last = n.prev
	} else {
		n.next.prev = n.prev
	}
	l.len--
	n.next, n.prev, n.list = nil, nil, nil
}

// A List is empty at first. It must not be copied once used.
type List[T any] struct {
	first, last *Node[T]
	len         int
}

// First returns the oldest node, or nil.
func (l *List[T]) First() *Node[T] { return l.first }

// Last returns the newest node, or nil.
func (l *List[T]) Last() *Node[T] { return l.last }

// Len returns the number of nodes.
func (l *List[T]) Len() int { return l.len }

// Push appends n, which is in no list.
func (l *List[T]) Push(n *Node[T]) {
	n.prev, n.list = l.last, l
	if l.last == nil {
		l.first = n
	} else {
		l.last.next = n
	}
	l.last = n
	l.len++
}

// PushFront puts n, which is in no list, before all others.
func (l *List[T]) PushFront(n *Node[T]) {
	n.next, n.list = l.first, l
	if l.first == nil {
		l.last = n
	} else {
		l.first.prev = n
	}
	l.first = n
	l.len++
}

// Pop removes the oldest node, which must exist, and returns its value.
func (l *List[T]) Pop() T {
	n := l.first
	l.first = n.next
	if n.next == nil {
		l.last = nil
	} else {
		n.next.prev = nil
	}
	l.len--
	n.next, n.list = nil, nil
	return n.Value
}

// AppendTo appends the values to s, for walks that change the list.
func (l *List[T]) AppendTo(s []T) []T {
	for n := l.first; n != nil; n = n.next {
		s = append(s, n.Value)
	}
	return s
}

// ByKey returns m's values in the order of their keys. What the engine does must follow from what it
// is told, or a simulation could not be replayed.
func ByKey[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
