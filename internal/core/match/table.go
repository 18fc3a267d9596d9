package match

import (
	"math/bits"

	"github.com/tryst/tryst/internal/list"
)

// A queue holds, in order, the entries that share a key. S is what its user
// keeps per key.
type queue[T, S any] struct {
	list.List[T]
	key   uint64
	chain *queue[T, S]
	state S
}

// A table maps keys to queues. It is written out because a key is added and
// dropped for nearly every message, which costs a Go map several times as much.
// Its size follows the keys in use, not those ever used.
type table[T, S any] struct {
	latest  *queue[T, S] // the last added, if it is still there: messages tend to come in runs
	buckets []*queue[T, S]
	shift   uint8
	len     int
	spare   list.Pool[queue[T, S]]
}

const (
	minBuckets = 16
	// Smaller tables never shrink, so that bursts do not allocate again and again.
	keptBuckets = 4096
)

func (t *table[T, S]) bucket(key uint64) **queue[T, S] {
	const goldenRatio = 0x9e3779b97f4a7c15
	return &t.buckets[key*goldenRatio>>(t.shift&63)]
}

func (t *table[T, S]) find(key uint64) *queue[T, S] {
	if q := t.latest; q != nil && q.key == key {
		return q
	}
	return t.search(key)
}

func (t *table[T, S]) search(key uint64) *queue[T, S] {
	if t.len == 0 {
		return nil
	}
	q := *t.bucket(key)
	for q != nil && q.key != key {
		q = q.chain
	}
	return q
}

// obtain returns key's queue, adding an empty one if need be.
func (t *table[T, S]) obtain(key uint64) *queue[T, S] {
	if q := t.find(key); q != nil {
		return q
	}
	return t.add(key)
}

func (t *table[T, S]) add(key uint64) *queue[T, S] {
	if t.len >= len(t.buckets)/2 {
		t.resize(max(minBuckets, 2*len(t.buckets)))
	}
	q, head := t.spare.Get(), t.bucket(key)
	var fresh S
	q.key, q.chain, q.state = key, *head, fresh
	*head, t.latest = q, q
	t.len++
	return q
}

// drop removes q, which is empty.
func (t *table[T, S]) drop(q *queue[T, S]) {
	link := t.bucket(q.key)
	for *link != q {
		link = &(*link).chain
	}
	*link, q.chain = q.chain, nil
	if t.latest == q {
		t.latest = nil
	}
	t.len--
	t.spare.Put(q)
	if len(t.buckets) > keptBuckets && t.len < len(t.buckets)/16 {
		t.resize(len(t.buckets) / 2)
	}
}

func (t *table[T, S]) resize(buckets int) {
	old := t.buckets
	t.buckets = make([]*queue[T, S], buckets)
	t.shift = uint8(64 - bits.TrailingZeros(uint(buckets)))
	for _, q := range old {
		for q != nil {
			next, head := q.chain, t.bucket(q.key)
			q.chain, *head = *head, q
			q = next
		}
	}
}
