package cases

import (
	"errors"
	"log"

	"github.com/tryst/tryst/engine"
)

func usedAfterFree() float64 {
	buf, _ := engine.Alloc[float64](c, 8)
	if err := engine.Free(c, buf); err != nil {
		log.Fatal(err)
	}
	return sum(buf) // want `buf is used after the Free on line 12`
}

func freedInALoop(steps int) {
	buf, _ := engine.Alloc[float64](c, 8)
	for range steps {
		engine.Send(ctx, c, 1, 0, buf) // want `buf is used after the Free`
		engine.Free(c, buf)
	}
}

func freedTwice(buf []float64) {
	engine.Free(c, buf)
	engine.Free(c, buf) // want `buf is used after the Free`
}

func returnsFreed() []float64 {
	buf, _ := engine.Alloc[float64](c, 8)
	defer engine.Free(c, buf)
	return buf[:4] // want `buf is returned, but the deferred Free`
}

func freedInTime(bufs [][]float64, steps int, early bool) float64 {
	for _, buf := range bufs {
		buf[0] = 1
		engine.Free(c, buf)
	}
	buf, _ := engine.Alloc[float64](c, 8)
	for range steps {
		engine.Free(c, buf)
		buf, _ = engine.Alloc[float64](c, 2*len(buf))
		buf[0] = 1
	}
	if early {
		engine.Free(c, buf)
		return 0
	}
	defer engine.Free(c, buf)
	return buf[0]
}

func greet(world *engine.Comm) { log.Print(world.Rank()) }
func leave(world *engine.Comm) { must(world.Close(ctx)) }

func neverClosed() {
	world, err := engine.Init(ctx) // want `nothing closes world`
	must(err)
	greet(world)
}

func closedByOneRank() error {
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	if world.Rank() != 0 {
		return nil // want `this returns before world is closed`
	}
	return world.Close(ctx)
}

func closedByDefer() (err error) {
	world, err := engine.Init(ctx)
	if err != nil {
		return nil
	}
	defer func() { err = errors.Join(err, world.Close(ctx)) }()
	if world.Rank() != 0 {
		return nil
	}
	return nil
}

func closedByAHelper() {
	world, _ := engine.Init(ctx)
	leave(world)
}

func closedByTheCaller() (*engine.Comm, error) {
	world, err := engine.Init(ctx)
	return world, err
}

func closedIfItStarted() error {
	world, err := engine.Init(ctx)
	if err == nil {
		return world.Close(ctx)
	}
	return nil
}
