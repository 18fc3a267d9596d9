package engine_test

import (
	"context"
	"log"
	"sync"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/startup/boot"
)

// onRanks is enginetest.Run for the examples, which have no testing.T.
func onRanks(n int, f func(context.Context, *engine.Comm) error) {
	ctx := context.Background()
	var running sync.WaitGroup
	for rank, job := range boot.InProcess(n) {
		running.Go(func() {
			if err := engine.Run(boot.WithJob(ctx, job), f, engine.WithCheck(true)); err != nil {
				log.Panicf("rank %d: %v", rank, err)
			}
		})
	}
	running.Wait()
}
