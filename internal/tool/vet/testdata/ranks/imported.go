package main

import (
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/tool/vet/testdata/grid"
)

func collectiveInAnotherPackage() {
	world, _ := engine.Init(ctx) // want `nothing closes world`
	g := grid.New(world)
	if world.Rank() == 0 {
		g.Total(ctx) // want `rank 0 reaches the Allreduce inside this call, but rank 1 makes no call`
	}
}

func rightInAnotherPackage() {
	world, _ := engine.Init(ctx)
	defer grid.Own(world).Stop(ctx)
	g := grid.New(world)
	alone, _ := world.Split(ctx, world.Rank(), 0)
	if world.Rank() == 0 {
		g.Total(ctx)
		g.TotalIf(ctx, false)
		grid.New(alone).Total(ctx)
	} else {
		engine.Allreduce(ctx, world, []int{1}, engine.Sum)
	}
}

type application struct{ world *engine.Comm }

func (a *application) stop() { a.world.Close(ctx) }

func closedThroughAField() {
	world, _ := engine.Init(ctx)
	var a application
	a.world = world
	a.stop()
}

func closedByAMethodExpression() {
	world, _ := engine.Init(ctx)
	defer (*engine.Comm).Close(world, ctx)
}
