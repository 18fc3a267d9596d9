package main

import "math/rand/v2"

const (
	features     = 4
	samples      = 512
	learningRate = 0.01
)

// A model has no pointers, so it can be sent as bytes.
type model struct {
	Step    int
	Weights [features]float64
}

// sample makes up the same data on every rank: y is x₀ + 2x₁ + 3x₂ + 4x₃, and noise.
func sample(i int) (x [features]float64, y float64) {
	random := rand.New(rand.NewPCG(uint64(i), 0))
	for j := range x {
		x[j] = random.NormFloat64()
		y += float64(j+1) * x[j]
	}
	return x, y + random.NormFloat64()/10
}

// gradient returns that of the squared error, over one of several shares of the samples.
func (m *model) gradient(share, shares int) []float64 {
	gradient := make([]float64, features)
	for i := share; i < samples; i += shares {
		x, y := sample(i)
		residual := -y
		for j := range x {
			residual += m.Weights[j] * x[j]
		}
		for j := range x {
			gradient[j] += residual * x[j] / samples
		}
	}
	return gradient
}

func (m *model) descend(gradient []float64) {
	for j := range m.Weights {
		m.Weights[j] -= learningRate * gradient[j]
	}
	m.Step++
}
