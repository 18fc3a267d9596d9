package engine_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
)

type celsius float32

func TestSumIsAdditionForEveryTypeLengthAndAlignment(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	sums(t, func() int8 { return int8(random.Int()) })
	sums(t, func() uint16 { return uint16(random.Int()) })
	sums(t, random.Uint32)
	sums(t, random.Int)
	sums(t, func() celsius { return celsius(random.NormFloat64()) })
	sums(t, random.NormFloat64)
	sums(t, func() complex64 { return complex(random.Float32(), random.Float32()) })
	sums(t, func() complex128 { return complex(random.Float64(), random.Float64()) })
}

func sums[T engine.Number](t *testing.T, number func() T) {
	const half = 160
	memory := make([]T, 2*half)
	for i := range memory {
		memory[i] = number()
	}
	for length := range 140 {
		// The first two overlap acc, which begins at 3.
		for _, in := range []int{2, 3, half, half + 1} {
			got, want := slices.Clone(memory), slices.Clone(memory)
			for i := range length {
				want[3+i] += want[in+i]
			}
			if engine.Sum(got[3:][:length], got[in:][:length]); !slices.Equal(got, want) {
				t.Fatalf("%d of %T, from index %d", length, got[0], in)
			}
		}
	}
}
