package collective

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/tryst/tryst/internal/core/errs"
)

// ReduceScatter leaves in each rank's part of buf the combination of every rank's copy of that part,
// and anything in the rest. Rank r's part is from starts[r] to starts[r+1].
func ReduceScatter(g Group, buf []byte, starts []int, op Op) error {
	if err := g.compareStarts(starts); err != nil {
		return err
	}
	if len(buf) < Long {
		return Allreduce(g, buf, op)
	}
	if err := g.prepare(Nobody, buf, &op); err != nil {
		return err
	}
	scratch := g.call.link.Scratch(len(buf))
	if op.Unit == 0 {
		return g.allreduce(buf, scratch, &op)
	}
	return g.reduceBlocks(blocks{buf, func(rank int) int { return starts[rank] }}, scratch, &op)
}

// compareStarts fails on every rank unless all cut their buffers alike. They combine a hash, which
// becomes 0 where two differ.
func (g Group) compareStarts(starts []int) error {
	const hashSize, prime = 8, 0x100_0000_01b3
	var sum uint64
	for _, start := range starts {
		sum = (sum ^ sum>>32 ^ uint64(start)) * prime
	}
	own := binary.LittleEndian.AppendUint64(g.call.take(hashSize)[:0], sum<<1|1)
	err := g.double(own, g.call.take(hashSize), &Op{Combine: func(acc, in []byte) {
		if !bytes.Equal(acc, in) {
			clear(acc)
		}
	}})
	if err == nil && own[0] == 0 {
		return fmt.Errorf("%w: the ranks give ReduceScatter different counts", errs.ErrMismatch)
	}
	return err
}
