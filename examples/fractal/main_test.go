package main

import (
	"bytes"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

func TestEveryPixelLandsInItsPlace(t *testing.T) {
	const frame, size = 3, 17
	var want []byte
	for i := range size * size {
		want = append(want, pixel(frame, size, i/size, i%size))
	}
	for _, ranks := range []int{1, 2, 5} {
		enginetest.Run(t, ranks, func(t *testing.T, c *engine.Comm) {
			for _, interleave := range []bool{false, true} {
				got, err := draw(t.Context(), c, frame, size, interleave)
				if err != nil || c.Rank() == 0 && !bytes.Equal(got, want) {
					t.Errorf("%d ranks, interleave %t: got %v, %v", ranks, interleave, got, err)
				}
			}
		})
	}
}
