package arena

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func open(t *testing.T) *Arena {
	a, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = a.Close() })
	return a
}

func fill(b []byte, value byte) { copy(b, bytes.Repeat([]byte{value}, len(b))) }

func TestBlocksAreZeroedSeparateAndReused(t *testing.T) {
	a, random := open(t), rand.New(rand.NewPCG(1, 1))
	var live [][]byte
	free := func(i int) {
		block := live[i]
		if bytes.Count(block, block[:1]) != len(block) || !a.Free(block) || a.Free(block) {
			t.Fatal("a block was overwritten, or not freed exactly once")
		}
		fill(block, 0xff) // a program's mistake, which the next owner must not see
		live = slices.Delete(live, i, i+1)
	}
	for step := range 2000 {
		if len(live) > random.IntN(30) {
			free(random.IntN(len(live)))
			continue
		}
		block, err := a.Alloc(1 + random.IntN(1<<random.IntN(17)))
		if err != nil || bytes.Count(block, []byte{0}) != len(block) {
			t.Fatalf("step %d: not zeroed, or %v", step, err)
		}
		fill(block, byte(step%250+1))
		live = append(live, block)
	}
	for len(live) > 0 {
		free(0)
	}
	if len(a.segments) != 1 || a.holes.bestFit(1).size() != minSegment {
		t.Errorf("the free space did not merge: %v", a.segments[0].holeFrom)
	}
}

func TestPeerSeesTheSameBytes(t *testing.T) {
	a := open(t)
	_, err1 := a.Alloc(minSegment)
	block, err2 := a.Alloc(100)
	where, offset, ok := a.Locate(block[10:])
	mapped, err3 := Map(a.File(), where.Start, where.Size)
	if err := errors.Join(err1, err2, err3); err != nil || !ok {
		t.Fatal(ok, err)
	}
	defer func() { _ = Unmap(mapped) }()
	if mapped[offset] = 42; block[10] != 42 {
		t.Error("the mapping shows other bytes")
	}
	if _, err := Map(a.File(), where.Start, where.Size+Granule); err == nil {
		t.Error("a mapping past the end of the file, where a touch is SIGBUS, was allowed")
	}
}

func TestIdleStagingIsBounded(t *testing.T) {
	a := open(t)
	var blocks [][]byte
	for range 12 {
		block, err := a.Stage(8 << 20)
		if err != nil {
			t.Fatal(err)
		}
		fill(block, 1)
		blocks = append(blocks, block)
	}
	for _, block := range blocks {
		a.Unstage(block)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(a.File(), &stat); err != nil || stat.Blocks*512 > maxCached {
		t.Errorf("%d bytes stay resident (%v)", stat.Blocks*512, err)
	}
}

func TestMoreThanTheMachineIsRefused(t *testing.T) {
	if _, err := open(t).Alloc(MachineMemory() + 1); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}
