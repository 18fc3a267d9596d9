package collective

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
)

func TestASumAddsEachByteOnceHoweverItsPiecesCome(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		size := 1 + random.IntN(2048)
		message, acc, want := make([]byte, size), make([]byte, size), make([]byte, size)
		for i := range message {
			message[i], acc[i] = byte(random.Int()), byte(random.Int())
			want[i] = message[i] + acc[i]
		}
		sum := Sum{kind: reflect.Uint8, acc: acc, scratch: make([]byte, size)}
		for from := 0; from < size; {
			to := min(size, from+[]int{64, 256, 256, 1 + random.IntN(300)}[random.IntN(4)])
			if random.IntN(8) == 0 {
				copy(sum.scratch[from:], message[from:to]) // This piece is moved directly.
			} else {
				for range 1 + random.IntN(2) {
					sum.Land(sum.scratch[from:to], message[from:to])
				}
			}
			from = to
		}
		for i := sum.added; i < size; i++ {
			acc[i] += sum.scratch[i]
		}
		if !bytes.Equal(acc, want) {
			t.Fatalf("the sum of %d bytes, of which %d were added as they came, is wrong", size, sum.added)
		}
	}
}
