package sim

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"sort"
	"sync"

	"github.com/tryst/tryst/internal/sys/arena"
)

const (
	maxLength = 160 << 10 // of a buffer
	maxBlock  = 2 << 20   // of memory from Alloc
	slabSize  = 32 << 20
	guardSize = 16

	blankByte  = 0xff // fills guards, and receive buffers until a message does
	poisonByte = 0xee // fills a buffer that the engine has given back
)

var (
	blank  = bytes.Repeat([]byte{blankByte}, maxBlock+2*guardSize)
	poison = bytes.Repeat([]byte{poisonByte}, maxBlock+2*guardSize)
	noise  = func() []byte {
		b := make([]byte, 2*maxLength)
		_, _ = rand.NewChaCha8([32]byte{}).Read(b)
		return b
	}()

	slabs = sync.Pool{New: func() any { return new([slabSize]byte) }}
)

// A ledger knows whose turn it is with every buffer of a run. They all lie in one slab and
// none is reused, so any slice that a link is given can be traced to its buffer.
type ledger struct {
	slab    *[slabSize]byte
	used    int
	buffers []*buffer // by address
}

type buffer struct {
	bytes, guarded []byte
	owner          *process
	writable       bool // by the engine
	shared         bool // as if from Alloc
	lent           bool // to the engine
	exposures      int
}

// lend returns a blank buffer that is the engine's from now on.
func (p *process) lend(size int, writable, shared bool) *buffer {
	guarded := p.slab[p.used : p.used+size+2*guardSize]
	p.used += len(guarded)
	copy(guarded, blank)
	b := &buffer{
		bytes: guarded[guardSize : guardSize+size : guardSize+size], guarded: guarded,
		owner: p, writable: writable, shared: shared, lent: true,
	}
	p.buffers = append(p.buffers, b)
	return b
}

// reclaim ends the engine's time with b. What it reads there later is wrong, and audit
// finds what it writes.
func (b *buffer) reclaim() {
	p := b.owner
	switch {
	case p.dead:
	case b.exposures > 0:
		p.fail("rank %d got back a buffer of %d bytes that is still exposed", p.rank, len(b.bytes))
	case !isBlank(b.guarded[:guardSize]) || !isBlank(b.guarded[guardSize+len(b.bytes):]):
		p.fail("rank %d has bytes written outside a buffer of %d", p.rank, len(b.bytes))
	}
	b.lent = false
	copy(b.guarded, poison)
}

func isBlank(b []byte) bool { return bytes.Equal(b, blank[:len(b)]) }

// find returns the buffer that b lies in, or nil if b is the engine's own memory.
func (l *ledger) find(b []byte) *buffer {
	address := arena.Address(b)
	if len(b) == 0 || address-arena.Address(l.slab[:]) >= uintptr(l.used) {
		return nil
	}
	return l.buffers[sort.Search(len(l.buffers), func(i int) bool { return arena.Address(l.buffers[i].guarded) > address })-1]
}

// touch checks an access by a link.
func (f *fabric) touch(part []byte, write bool) {
	switch b := f.find(part); {
	case b == nil || b.owner.dead:
	case !b.lent:
		f.fail("a link touches a buffer of %d bytes that rank %d has got back", len(b.bytes), b.owner.rank)
	case write && !b.writable:
		f.fail("a link writes to a buffer of %d bytes that rank %d is sending", len(b.bytes), b.owner.rank)
	}
}

// audit looks for writes that came after a buffer's time.
func (f *fabric) audit() {
	for _, b := range f.buffers {
		if !b.lent && !b.owner.dead && !bytes.Equal(b.guarded, poison[:len(b.guarded)]) {
			f.fail("a buffer of %d bytes was written after rank %d had got it back", len(b.bytes), b.owner.rank)
		}
	}
}

// memory is a process as its engine's buffer.Memory.
type memory struct{ *process }

var errNoMemory = errors.New("no memory")

// Alloc serves the scratch space of collectives, and the buffers of planned channels.
func (m memory) Alloc(size int) ([]byte, error) {
	if m.chance(m.refusals) {
		return nil, errNoMemory
	}
	return m.lend(size, true, true).bytes, nil
}

func (m memory) Free(block []byte) bool {
	b := m.find(block)
	if b != nil {
		b.reclaim()
	}
	return b != nil
}

func (m memory) Stage(size int) ([]byte, error) {
	if m.chance(m.refusals) {
		m.saw(stagingRefused)
		return nil, errNoMemory
	}
	m.staged++
	return m.lend(size, false, true).bytes, nil
}

func (m memory) Unstage(block []byte) {
	m.staged--
	m.find(block).reclaim()
}

func (m memory) Locate(part []byte) (arena.Segment, int, bool) {
	b := m.find(part)
	return arena.Segment{}, 0, b != nil && b.shared
}

func (m memory) Close() error {
	if m.staged != 0 {
		m.fail("rank %d has closed with %d staging copies not freed", m.rank, m.staged)
	}
	return nil
}
