// Package buffer holds the bytes that the core keeps for later: those of unexpected messages, and
// records that wait for room in a link. It also keeps account of the memory that Alloc hands out.
package buffer

import "math/bits"

const (
	minPooled = 16
	// MaxPooled is the size of the longest buffer.
	MaxPooled      = 1 << 20
	maxPooledBytes = 16 << 20
)

// A Pool keeps spare buffers, by the logarithm of their size.
type Pool struct {
	classes [21][][]byte
	bytes   int
}

func bufferClass(size int) int { return bits.Len(uint(max(size, minPooled) - 1)) }

// Capacity returns that of the buffer which Get returns for a size.
func Capacity(size int) int { return 1 << bufferClass(size) }

// Get returns size bytes, MaxPooled at most, of any content.
func (p *Pool) Get(size int) []byte {
	class := bufferClass(size)
	spare := p.classes[class]
	if len(spare) == 0 {
		return make([]byte, size, 1<<class)
	}
	b := spare[len(spare)-1]
	p.classes[class] = spare[:len(spare)-1]
	p.bytes -= cap(b)
	return b[:size]
}

// Put keeps b if it is like those that Get returns.
func (p *Pool) Put(b []byte) {
	if class := bufferClass(cap(b)); cap(b) == 1<<class && cap(b) <= MaxPooled && p.bytes+cap(b) <= maxPooledBytes {
		p.classes[class] = append(p.classes[class], b)
		p.bytes += cap(b)
	}
}
