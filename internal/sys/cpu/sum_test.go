package cpu

import (
	"math/rand/v2"
	"testing"
)

func TestSumBytesAgreesWithALoop(t *testing.T) {
	random, words := rand.New(rand.NewPCG(1, 2)), make([]byte, 5*CacheLine)
	for i := range words {
		words[i] = byte(random.Uint32())
	}
	for length := 0; length <= len(words); length += 8 {
		mask, want := random.Uint64(), 0
		for i, b := range words[:length] {
			want += int(b ^ byte(mask>>(i%8*8)))
		}
		if got := SumBytes(words[:length], mask); got != want {
			t.Errorf("%d bytes add up to %d, want %d", length, got, want)
		}
	}
}
