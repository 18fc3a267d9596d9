package main

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// serial trains on whole batches, with no messages.
func serial(n network, steps int) (losses []float64) {
	for step := range steps {
		inputs, targets := samples(step*batch, (step+1)*batch, n.width())
		loss, slopes := compare(n.forward(inputs), targets)
		for _, l := range slices.Backward(n) {
			slopes = l.backward(slopes)
		}
		n.descend()
		losses = append(losses, loss)
	}
	return losses
}

func near(a, b float64) bool { return math.Abs(a-b) < 1e-9 }

func TestRanksLearnWhatOneProcessDoes(t *testing.T) {
	const width, steps = 65, 10 // A gradient is long enough to be cut into blocks.
	model := newNetwork(depth, width)
	want := serial(model, steps)
	if !(want[steps-1] < 0.7*want[0]) {
		t.Fatalf("the losses are %v", want)
	}
	for _, ranks := range []int{1, 2, 3, 6} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			enginetest.Run(t, ranks, func(t *testing.T, c *engine.Comm) {
				n := newNetwork(depth, width)
				if got, err := train(t.Context(), c, n, steps); err != nil || !slices.EqualFunc(got, want, near) {
					t.Errorf("got %v, %v; want %v", got, err, want)
				}
				for i, l := range n {
					if !slices.EqualFunc(l.weights, model[i].weights, near) {
						t.Errorf("layer %d has other weights", i)
					}
				}
			})
		})
	}
}
