package core

import (
	"math/bits"
	"unsafe"
)

const (
	minPooledBuffer = 16
	maxPooledBuffer = 1 << 20
	maxPooledBytes  = 16 << 20
)

// A bufferPool keeps the buffers of unexpected messages, by the logarithm of their size.
type bufferPool struct {
	classes [21][][]byte
	bytes   int
}

func bufferClass(size int) int { return bits.Len(uint(max(size, minPooledBuffer) - 1)) }

// get returns size bytes, maxPooledBuffer at most, of any content.
func (p *bufferPool) get(size int) []byte {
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

// put keeps b if it is like those that get returns.
func (p *bufferPool) put(b []byte) {
	if class := bufferClass(cap(b)); cap(b) == 1<<class && cap(b) <= maxPooledBuffer && p.bytes+cap(b) <= maxPooledBytes {
		p.classes[class] = append(p.classes[class], b)
		p.bytes += cap(b)
	}
}

// alignedBytes returns memory that may be viewed as any element type: it is
// aligned for the widest, and the collector expects no pointers in it.
func alignedBytes(size int) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(make([]uint64, (size+7)/8)))), size)
}
