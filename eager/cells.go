package eager

import "slices"

// A cell is the reference of the cell published before it, its record's length, a
// kind, and the record.
const cellHeader = 16

var cellSizes = [...]int{128, 512, 2<<10 + Apart, 8<<10 + Apart, MaxBody + Apart}

const (
	// PoolSize is the memory that a sender spends on whichever peers are busy. Once it
	// is all in flight, a peer that has no cell gets one from the overflow, so that
	// peers that have stopped reading cannot hold up the others.
	PoolSize = 512 << 10
	// The overflow also completes the Bursts of small messages, while it has fewer than
	// burstCells in flight. That is enough for eight peers that are stopped at once.
	burstCells = 8 * Burst
	smallClass = 3 // holds a message of 8 KiB
	// A cell of the overflow may be of any size, and each size is cut by itself.
	everySize = 128 + 512 + 2<<10 + 8<<10 + MaxBody + 3*Apart

	// sweepStep bounds the peers that one Write asks for cells.
	sweepStep = 8
)

// CellsSize returns the address space that a sender's cells may need. Only what is
// in use at the same time is ever touched.
func CellsSize(peers int) int { return PoolSize + (peers+burstCells)*everySize }

type cell struct {
	next     *cell // among the free ones of its class, or those in flight to its peer
	offset   uint32
	class    uint8
	inFlight bool
}

// A stock is a range of memory, from which cells are cut as they are needed.
type stock struct {
	uncut, end int
	cells      []*cell // by offset
	free       [len(cellSizes)]*cell
}

func (s *stock) put(c *cell) { c.next, s.free[c.class] = s.free[c.class], c }

// take returns nil if the class has no free cell, and there is no room to cut one.
func (s *stock) take(class int) *cell {
	if c := s.free[class]; c != nil {
		s.free[class] = c.next
		return c
	}
	if s.uncut+cellSizes[class] > s.end {
		return nil
	}
	c := &cell{offset: uint32(s.uncut), class: uint8(class)}
	s.cells, s.uncut = append(s.cells, c), s.uncut+cellSizes[class]
	return c
}

// trim forgets the cells that lie past the last one in flight.
func (s *stock) trim() {
	kept := len(s.cells)
	for ; kept > 0 && !s.cells[kept-1].inFlight; kept-- {
		s.uncut = int(s.cells[kept-1].offset)
	}
	s.cells, s.free = slices.Clone(s.cells[:kept]), [len(cellSizes)]*cell{}
	for _, c := range s.cells {
		if !c.inFlight {
			s.put(c)
		}
	}
}

// Cells is a sender's supply of cells, for all its peers.
type Cells struct {
	memory         []byte
	pool, overflow stock
	overflowing    int // cells of the overflow that are in flight
	short          func()
	active         []*Outbox // those that may have cells in flight
	swept          int       // the index in active at which the next sweep begins
}

// NewCells uses memory of CellsSize. A Write that finds the pool used up calls short,
// after which a Trim is due.
func NewCells(memory []byte, short func()) *Cells {
	return &Cells{
		memory: memory, short: short,
		pool: stock{end: PoolSize}, overflow: stock{uncut: PoolSize, end: len(memory)},
	}
}

// take returns a cell of a class or a larger one, or nil, for a peer that has some in flight
// and may have room more bytes of the pool. A peer that has none is never refused.
func (c *Cells) take(class, inFlight, room int) *cell {
	if cellSizes[class] <= room {
		if found := c.takeFromPool(class, room); found != nil {
			return found
		}
	}
	if inFlight > 0 && (inFlight >= Burst || class > smallClass || c.overflowing >= burstCells) {
		return nil
	}
	c.short()
	c.overflowing++
	return c.overflow.take(class)
}

func (c *Cells) takeFromPool(class, room int) *cell {
	if c.pool.free[class] == nil {
		c.sweep(sweepStep)
	}
	if found := c.pool.take(class); found != nil {
		return found
	}
	c.short()
	for larger := class + 1; larger < len(cellSizes) && cellSizes[larger] <= room; larger++ {
		if found := c.pool.take(larger); found != nil {
			return found
		}
	}
	return nil
}

func (c *Cells) put(free *cell) {
	if free.inFlight = false; free.offset < PoolSize {
		c.pool.put(free)
	} else {
		c.overflowing--
		c.overflow.put(free)
	}
}

// sweep collects the cells that the next few peers have finished with.
func (c *Cells) sweep(peers int) {
	for range min(peers, len(c.active)) {
		if c.swept >= len(c.active) {
			c.swept = 0
		}
		o := c.active[c.swept]
		if o.collect(); o.inFlight > 0 {
			c.swept++
			continue
		}
		last := len(c.active) - 1
		o.active, c.active[c.swept], c.active = false, c.active[last], c.active[:last]
	}
}

// Trim undoes the cutting of cells, as far as those in flight allow. The pool can
// then be cut to other sizes, and the memory past PoolSize+Overflow holds nothing.
func (c *Cells) Trim() {
	c.swept = 0
	c.sweep(len(c.active))
	c.pool.trim()
	c.overflow.trim()
}

// Overflow returns the bytes past PoolSize that have been cut into cells.
func (c *Cells) Overflow() int { return c.overflow.uncut - PoolSize }
