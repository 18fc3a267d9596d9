// Particles lets a gas drift round a ring, of which each rank has an arc. A particle that leaves an
// arc is sent to the next rank in a message of its own. With -join all that leave in one step share
// a message, which is the change that tryst tune leads to.
//
//	go build ./examples/particles
//	tryst tune -n 2 --transport tcp ./particles
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"

	"github.com/tryst/tryst/engine"
)

const (
	// The fastest particle goes this part of the way round the ring in a step.
	topSpeed = 0.002
	// A message with moreTag has others behind it in the same step.
	lastTag, moreTag = 0, 1
)

var (
	count = flag.Int("particles", 40_000, "the number of particles")
	steps = flag.Int("steps", 1000, "the number of steps")
	join  = flag.Bool("join", false, "send the particles that leave in a step as one message")
)

// A particle has a position on the ring, from 0 up to 1.
type particle struct{ Position, Speed float64 }

func main() {
	flag.Parse()
	if *count < 1 {
		log.Fatal("-particles must be at least 1")
	}
	if err := engine.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *engine.Comm) error {
	mean, err := simulate(ctx, world, *count, *steps, *join)
	if err == nil && world.Rank() == 0 {
		fmt.Printf("the mean position is %.6f\n", mean)
	}
	return err
}

// simulate returns the mean position after the last step.
func simulate(ctx context.Context, c *engine.Comm, count, steps int, join bool) (mean float64, err error) {
	owns := func(p particle) bool { return int(p.Position*float64(c.Size())) == c.Rank() }
	var own, leaving []particle
	for i := range count {
		if p := initial(i, count); owns(p) {
			own = append(own, p)
		}
	}
	for range steps {
		staying := own[:0]
		leaving = leaving[:0]
		for _, p := range own {
			p.move()
			if owns(p) {
				staying = append(staying, p)
			} else {
				leaving = append(leaving, p)
			}
		}
		if own, err = migrate(ctx, c, staying, leaving, join); err != nil {
			return 0, err
		}
	}
	sum := []float64{0}
	for _, p := range own {
		sum[0] += p.Position
	}
	err = engine.Allreduce(ctx, c, sum, engine.Sum)
	return sum[0] / float64(count), err
}

// migrate sends the leaving particles on, and returns own with those that have arrived.
func migrate(ctx context.Context, c *engine.Comm, own, leaving []particle, join bool) ([]particle, error) {
	next, previous := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	var sends []engine.Request
	for ; !join && len(leaving) > 1; leaving = leaving[1:] {
		sends = append(sends, engine.Isend(c, next, moreTag, engine.Bytes(leaving[:1])))
	}
	sends = append(sends, engine.Isend(c, next, lastTag, engine.Bytes(leaving)))

	buf := engine.Bytes(make([]particle, 1))
	for more := true; more; {
		message, status, err := engine.RecvGrow(ctx, c, previous, engine.AnyTag, buf, math.MaxInt32)
		if err != nil {
			return nil, err
		}
		arrived, err := engine.View[particle](message)
		if err != nil {
			return nil, err
		}
		own, more = append(own, arrived...), status.Tag == moreTag
	}
	return own, engine.WaitAll(ctx, sends...)
}

// initial spreads the particles evenly, and their speeds by the golden ratio.
func initial(i, count int) particle {
	_, spread := math.Modf(float64(i) * math.Phi)
	return particle{Position: float64(i) / float64(count), Speed: topSpeed * spread}
}

// move takes one step, in a wind that varies round the ring.
func (p *particle) move() {
	_, p.Position = math.Modf(p.Position + p.Speed*(0.9+0.1*math.Sin(4*math.Pi*p.Position)))
}
