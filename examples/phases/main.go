// Phases passes long signals down a pipeline of ranks, each of which smooths them. The heavy
// work lies first with the even ranks, then with the odd ones, and then with each in turn, so
// the same two calls meet in a different order in each phase.
//
//	go build ./examples/phases
//	tryst run -n 2 ./phases
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/tryst/tryst/engine"
)

const (
	phases       = 3
	light, heavy = 1, 6 // passes of smoothing
	burst        = 8    // signals, before the heavy work changes sides in the last phase
)

var (
	signals = flag.Int("signals", 400, "the number of signals in each phase")
	samples = flag.Int("samples", 65536, "the length of a signal, in samples of 8 bytes")
)

func main() {
	flag.Parse()
	if *signals < 1 || *samples < 1 {
		log.Fatal("-signals and -samples must be at least 1")
	}
	if err := engine.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *engine.Comm) error {
	energy, err := pipeline(ctx, world, *signals, *samples)
	if err == nil && world.Rank() == world.Size()-1 {
		fmt.Printf("energy by phase %.6g\n", energy)
	}
	return err
}

// pipeline returns, on the last rank, the energy that is left in the signals of each phase.
func pipeline(ctx context.Context, c *engine.Comm, signals, samples int) (energy [phases]float64, err error) {
	from, to := c.Rank()-1, c.Rank()+1
	if from < 0 {
		from = engine.NoRank
	}
	if to == c.Size() {
		to = engine.NoRank
	}
	signal, next := make([]float64, samples), make([]float64, samples)
	if _, err := engine.Recv(ctx, c, from, 0, signal); err != nil {
		return energy, err
	}
	for n := range phases * signals {
		// The next signal can arrive while this one is worked on.
		var arrival engine.Request
		if n+1 < phases*signals {
			arrival = engine.Irecv(c, from, 0, next)
		}
		if from == engine.NoRank {
			generate(signal, n)
		}
		for range passes(c.Rank(), n/signals, n) {
			smooth(signal)
		}
		if to == engine.NoRank {
			energy[n/signals] += sumOfSquares(signal)
		}
		if err := engine.Send(ctx, c, to, 0, signal); err != nil {
			return energy, err
		}
		if _, err := arrival.Wait(ctx); err != nil {
			return energy, err
		}
		signal, next = next, signal
	}
	return energy, nil
}

// passes is how often a rank smooths signal n.
func passes(rank, phase, n int) int {
	busy := [phases]int{0, 1, n / burst % 2}[phase]
	if rank%2 == busy {
		return heavy
	}
	return light
}

// generate makes a sawtooth whose pitch depends on n.
func generate(signal []float64, n int) {
	for i := range signal {
		signal[i] = float64(int8(i * (n + 1)))
	}
}

func smooth(signal []float64) {
	for i := range len(signal) - 1 {
		signal[i] = (signal[i] + signal[i+1]) / 2
	}
}

func sumOfSquares(signal []float64) (sum float64) {
	for _, sample := range signal {
		sum += sample * sample
	}
	return sum
}
