package main

import (
	"math"
	"math/rand/v2"
)

const learningRate = 0.2

// A layer is square and dense, with tanh for its activation. It keeps the latest samples that
// went through it, for the backward pass.
type layer struct {
	width             int
	weights, gradient []float64 // They have a row for each output.
	inputs, outputs   [][]float64
}

type network []*layer

// newNetwork returns the same weights on every rank.
func newNetwork(depth, width int) (n network) {
	random := rand.New(rand.NewPCG(1, 1))
	for range depth {
		l := &layer{width: width, weights: make([]float64, width*width), gradient: make([]float64, width*width)}
		for i := range l.weights {
			l.weights[i] = random.NormFloat64() / math.Sqrt(float64(width))
		}
		n = append(n, l)
	}
	return n
}

func (n network) width() int { return n[0].width }

// samples returns those numbered from first up to end. The network is to halve its input, and rotate it by one.
func samples(first, end, width int) (inputs, targets [][]float64) {
	for number := first; number < end; number++ {
		random := rand.New(rand.NewPCG(2, uint64(number)))
		input, target := make([]float64, width), make([]float64, width)
		for i := range input {
			input[i] = random.Float64() - 0.5
			target[(i+1)%width] = input[i] / 2
		}
		inputs, targets = append(inputs, input), append(targets, target)
	}
	return inputs, targets
}

func (n network) forward(values [][]float64) [][]float64 {
	for _, l := range n {
		l.inputs, l.outputs = values, nil
		for _, input := range values {
			output := make([]float64, l.width)
			for row := range output {
				for i, x := range input {
					output[row] += l.weights[row*l.width+i] * x
				}
				output[row] = math.Tanh(output[row])
			}
			l.outputs = append(l.outputs, output)
		}
		values = l.outputs
	}
	return values
}

// compare returns these samples' share of a batch's squared error, and its slope at each output.
func compare(outputs, targets [][]float64) (loss float64, slopes [][]float64) {
	for s, output := range outputs {
		slope := make([]float64, len(output))
		for i, y := range output {
			miss := y - targets[s][i]
			loss, slope[i] = loss+miss*miss/(2*batch), miss/batch
		}
		slopes = append(slopes, slope)
	}
	return loss, slopes
}

// backward sets the gradient from the slopes at the layer's outputs, and returns those at its inputs.
func (l *layer) backward(slopes [][]float64) (earlier [][]float64) {
	clear(l.gradient)
	for s, input := range l.inputs {
		slope := make([]float64, l.width)
		for row, y := range l.outputs[s] {
			delta := slopes[s][row] * (1 - y*y)
			for i, x := range input {
				l.gradient[row*l.width+i] += delta * x
				slope[i] += delta * l.weights[row*l.width+i]
			}
		}
		earlier = append(earlier, slope)
	}
	return earlier
}

func (n network) descend() {
	for _, l := range n {
		for i, g := range l.gradient {
			l.weights[i] -= learningRate * g
		}
	}
}
