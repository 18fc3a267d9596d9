package cases

import (
	"context"
	"fmt"

	"github.com/tryst/tryst/engine"
)

func printsAllWhilePartsArrive(ctx context.Context, c *engine.Comm, res []float64) error {
	var reqs []engine.Request
	for r := 1; r < c.Size(); r++ {
		reqs = append(reqs, engine.Irecv(c, r, 0, res[r:r+1]))
	}
	fmt.Println(res) // want `res\[r:r \+ 1\] is read before the Wait of the Irecv`
	return engine.WaitAll(ctx, reqs...)
}

func usesItsOwnPartWhileOthersArrive(ctx context.Context, c *engine.Comm, res []float64) error {
	var reqs []engine.Request
	for r := 1; r < c.Size(); r++ {
		res[r] = 0
		reqs = append(reqs, engine.Irecv(c, r, 0, res[r:r+1]))
	}
	res[0] = 1
	fmt.Println(res[:1], res[0], len(res))
	err := engine.WaitAll(ctx, reqs...)
	fmt.Println(res)
	return err
}

func printsAnotherSliceWhilePartsArrive(ctx context.Context, c *engine.Comm, res, old []float64) error {
	var reqs []engine.Request
	for r := 1; r < c.Size(); r++ {
		reqs = append(reqs, engine.Irecv(c, r, 0, res[r:r+1]))
	}
	res = old
	fmt.Println(res)
	return engine.WaitAll(ctx, reqs...)
}
