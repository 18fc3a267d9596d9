package core

import "encoding/binary"

// A backlog is a queue of records. Credits bound the messages in it; the other
// records are a few for each request of ours and each envelope of the peer's.
type backlog struct {
	bytes []byte // records, each after its length
	start int
}

func (b *backlog) empty() bool { return len(b.bytes) == 0 }

// reserve makes room for size more bytes from the pool, unless they are too many for that.
func (b *backlog) reserve(size int, pool *bufferPool) {
	if wanted := 2 * (len(b.bytes) - b.start + size); len(b.bytes)+size > cap(b.bytes) && wanted <= maxPooledBuffer {
		grown := pool.get(wanted)[:0]
		grown = append(grown, b.bytes[b.start:]...)
		pool.put(b.bytes)
		b.bytes, b.start = grown, 0
	}
}

func (b *backlog) push(head, body []byte) {
	if b.start > len(b.bytes)/2 {
		b.bytes, b.start = b.bytes[:copy(b.bytes, b.bytes[b.start:])], 0
	}
	b.bytes = binary.LittleEndian.AppendUint32(b.bytes, uint32(len(head)+len(body)))
	b.bytes = append(append(b.bytes, head...), body...)
}

func (b *backlog) first() []byte {
	return b.bytes[b.start+4:][:binary.LittleEndian.Uint32(b.bytes[b.start:])]
}

// pop drops the first record. An empty backlog keeps no memory, as every peer has one.
func (b *backlog) pop(pool *bufferPool) {
	b.start += 4 + len(b.first())
	if b.start == len(b.bytes) {
		pool.put(b.bytes)
		*b = backlog{}
	}
}
