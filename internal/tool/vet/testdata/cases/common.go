// Package cases is code for the analyzers to judge. A line without a want comment must draw no report.
package cases

import (
	"context"

	"github.com/tryst/tryst/engine"
)

var (
	ctx context.Context
	c   *engine.Comm
)

type block struct {
	in, out, cells []float64
	requests       []engine.Request
}

func (b *block) swap()         { b.in, b.out = b.out, b.in }
func (b *block) finish() error { return engine.WaitAll(ctx, b.requests...) }
func (b *block) relax()        { relax(b.cells) }

func relax(x []float64) {
	for i := range x {
		x[i] /= 2
	}
}

func sum(x []float64) (total float64) {
	for _, v := range x {
		total += v
	}
	return total
}

func size(x []float64) int { return len(x) }

func must(err error) {
	if err != nil {
		panic(err)
	}
}
