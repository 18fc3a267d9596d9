package arena

import "math/bits"

// maxCached bounds the idle staging blocks that keep their pages. Fresh pages
// cost far more to touch than the copy that fills them.
const maxCached = 64 << 20

// stagingCache holds idle blocks by the logarithm of their size.
type stagingCache struct {
	blocks [bits.UintSize][][]byte
	bytes  int
}

// Stage returns size bytes of any content, for the engine's own use.
func (a *Arena) Stage(size int) ([]byte, error) {
	class := bits.Len(uint(size - 1))
	if idle := a.staging.blocks[class]; len(idle) > 0 {
		block := idle[len(idle)-1]
		a.staging.blocks[class] = idle[:len(idle)-1]
		a.staging.bytes -= len(block)
		return block[:size], nil
	}
	_, block, err := a.carve(1 << class)
	if err != nil {
		return nil, err
	}
	return block[:size], nil
}

// Unstage takes back what Stage gave.
func (a *Arena) Unstage(block []byte) {
	block = block[:cap(block)]
	if len(block) > maxCached {
		a.release(block)
		return
	}
	// Make room at the expense of other sizes, which an earlier phase left behind.
	cache := &a.staging
	for class := len(cache.blocks) - 1; cache.bytes+len(block) > maxCached; {
		idle := cache.blocks[class]
		if len(idle) == 0 {
			class--
			continue
		}
		a.release(idle[len(idle)-1])
		cache.blocks[class] = idle[:len(idle)-1]
		cache.bytes -= 1 << class
	}
	class := bits.Len(uint(len(block) - 1))
	cache.blocks[class] = append(cache.blocks[class], block)
	cache.bytes += len(block)
}
