package rdmacases

import (
	"runtime/debug"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestARepeatedTransferRegistersNothing(t *testing.T) {
	const size = 512 << 10
	// Where cooperative splits a message depends on timing, and so does what each side registers.
	for _, protocol := range slices.DeleteFunc(slices.Clone(protocols), func(p string) bool { return p == "cooperative" }) {
		t.Run(protocol, func(t *testing.T) {
			inGoroutines(t, protocol, func(r rank) {
				allocated, err := engine.Alloc[uint64](r.world, size/8)
				must(r.T, err)
				for name, buf := range slices.All([][]uint64{words(size), allocated}) {
					var registrations [3]uint64
					for round := range registrations {
						r.transfer(buf, round)
						r.barrier()
						registrations[round] = r.total(r.counter("rdma.registrations"))
						if r.world.Rank() == 0 {
							debug.FreeOSMemory()
						}
					}
					if registrations[0] == 0 || registrations[2] != registrations[0] {
						r.Errorf("with buffer %d, the rounds end with %v registrations", name, registrations)
					}
				}
				r.wantNoRelay()
			})
		})
	}
}

// Free gives pages back to the kernel, and Alloc then gives their addresses out again.
func TestAllocAfterFreeGetsTheRightBytes(t *testing.T) {
	inGoroutines(t, "sender-get", func(r rank) {
		for round := range 3 {
			buf, err := engine.Alloc[uint64](r.world, 20_000)
			must(r.T, err)
			r.transfer(buf, round)
			must(r.T, engine.Free(r.world, buf))
		}
		r.wantNoRelay()
	})
}
