package collective

import "math/bits"

// Long data is cut into one block for each rank. In the steps below a rank deals with
// the run of blocks that starts at its own and goes round the end. The run halves, or
// doubles, each time, so there are ⌈log₂ n⌉ steps that move n−1 blocks in all, whatever n is.
type blocks struct {
	buf   []byte
	start func(block int) int // of 0 to the number of ranks
}

func evenBlocks(buf []byte, ranks, unit int) blocks {
	return blocks{buf, func(block int) int { return len(buf) / unit * block / ranks * unit }}
}

// run returns count blocks from first on, in two pieces of which the second is mostly empty.
func (g Group) run(b blocks, first, count int) [2][]byte {
	first %= g.size
	end := first + count
	return [2][]byte{b.buf[b.start(first):b.start(min(end, g.size))], b.buf[:b.start(max(end-g.size, 0))]}
}

func eachPiece(run [2][]byte, rank int, add func(int, []byte)) {
	for _, piece := range run {
		if len(piece) > 0 {
			add(rank, piece)
		}
	}
}

// runLength is the number of blocks that a rank holds after halving that many times.
func (g Group) runLength(halvings int) int { return (g.size-1)>>halvings + 1 }

func (g Group) halvings() int { return bits.Len(uint(g.size - 1)) }

// reduceBlocks leaves each rank with the combination of everyone's copy of its own block.
func (g Group) reduceBlocks(b blocks, scratch []byte, op *Op) error {
	for h := range g.halvings() {
		had, kept := g.runLength(h), g.runLength(h+1)
		mine := g.run(b, g.rank, had-kept)
		in := [2][]byte{scratch[:len(mine[0])], scratch[len(mine[0]):][:len(mine[1])]}
		eachPiece(g.run(b, g.rank+kept, had-kept), g.rank+kept, g.send)
		eachPiece(in, g.rank+g.size-kept, g.recv)
		sum := &g.call.sum
		if *sum = (Sum{kind: op.Adds, acc: mine[0], scratch: in[0]}); len(in[0]) > 0 {
			g.call.recvs[0].Sum = sum
		}
		err := g.step()
		added := sum.added
		if *sum = (Sum{}); err != nil {
			return err
		}
		op.apply(mine[0][added:], in[0][added:])
		op.apply(mine[1], in[1])
	}
	return nil
}

// shareBlocks gives every rank the block of every other. One rank may have them all
// already, and its buffer is then left alone.
func (g Group) shareBlocks(b blocks, complete int) error {
	for h := g.halvings(); h > 0; h-- {
		has, will := g.runLength(h), g.runLength(h-1)
		if dst := (g.rank + g.size - has) % g.size; dst != complete {
			eachPiece(g.run(b, g.rank, will-has), dst, g.send)
		}
		if g.rank != complete {
			eachPiece(g.run(b, g.rank+has, will-has), g.rank+has, g.recv)
		}
		if err := g.step(); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) subtree(b blocks, place, span int) [2][]byte {
	return t.run(b, t.root+place, min(span, t.size-place))
}

// scatterBlocks gives each rank the root's copy of its block.
func (t tree) scatterBlocks(b blocks) error {
	if t.place > 0 {
		eachPiece(t.subtree(b, t.place, t.span), t.parent(), t.recv)
		if err := t.step(); err != nil {
			return err
		}
	}
	for place, span := range t.children {
		eachPiece(t.subtree(b, place, span), t.root+place, t.send)
	}
	return t.step()
}

// gatherBlocks is the reverse.
func (t tree) gatherBlocks(b blocks) error {
	for place, span := range t.children {
		eachPiece(t.subtree(b, place, span), t.root+place, t.recv)
	}
	if err := t.step(); err != nil || t.place == 0 {
		return err
	}
	eachPiece(t.subtree(b, t.place, t.span), t.parent(), t.send)
	return t.step()
}
