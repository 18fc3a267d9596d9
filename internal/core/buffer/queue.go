package buffer

import "encoding/binary"

const lengthSize = 4

// A Queue holds records in order. An empty one keeps no memory, as every peer has one.
type Queue struct {
	bytes []byte // Each record follows its length.
	start int
}

// Len returns the bytes in use.
func (q *Queue) Len() int { return len(q.bytes) - q.start }

// Empty reports whether there is no record.
func (q *Queue) Empty() bool { return len(q.bytes) == 0 }

// Push appends a record. A short queue takes its memory from pool.
func (q *Queue) Push(pool *Pool, head, body []byte) {
	size := lengthSize + len(head) + len(body)
	if wanted := 2 * (q.Len() + size); len(q.bytes)+size > cap(q.bytes) && wanted <= MaxPooled {
		grown := pool.Get(wanted)[:q.Len()]
		copy(grown, q.bytes[q.start:])
		pool.Put(q.bytes)
		q.bytes, q.start = grown, 0
	}
	if q.start > len(q.bytes)/2 {
		q.bytes, q.start = q.bytes[:copy(q.bytes, q.bytes[q.start:])], 0
	}
	q.bytes = binary.LittleEndian.AppendUint32(q.bytes, uint32(len(head)+len(body)))
	q.bytes = append(append(q.bytes, head...), body...)
}

// First returns the oldest record.
func (q *Queue) First() []byte {
	return q.bytes[q.start+lengthSize:][:binary.LittleEndian.Uint32(q.bytes[q.start:])]
}

// Pop drops it.
func (q *Queue) Pop(pool *Pool) {
	q.start += lengthSize + len(q.First())
	if q.start == len(q.bytes) {
		pool.Put(q.bytes)
		*q = Queue{}
	}
}
