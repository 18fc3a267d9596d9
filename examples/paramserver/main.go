// Paramserver fits a linear model by gradient descent, and goes on when ranks are killed.
// Rank 0 holds the parameters; every rank works out the gradient of a share of the data.
// After a death the survivors share the data out anew, so the result is the same.
//
//	go build ./examples/paramserver
//	tryst run -n 8 --keep-going ./paramserver -kill 3
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"syscall"

	"github.com/tryst/tryst/engine"
)

const gradientTag = 0

var (
	steps = flag.Int("steps", 400, "the number of training steps")
	kill  = flag.Int("kill", 0, "the number of workers that kill themselves on the way")
)

func main() {
	flag.Parse()
	if err := engine.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *engine.Comm) error {
	var m model
	group := world
	for {
		err := train(ctx, group, &m, deathStep(world))
		if _, lost := errors.AsType[*engine.PeerError](err); lost {
			group.Revoke() // frees the ranks that wait for this one
		} else if err != nil && !errors.Is(err, engine.ErrRevoked) {
			return err
		}
		// A death in the last step may have reached only some ranks.
		finished, err := group.Agree(ctx, err == nil)
		if err != nil {
			return err
		}
		if finished {
			break
		}
		if group, err = group.Shrink(ctx); err != nil {
			return err
		}
		if group.Rank() == 0 {
			fmt.Printf("step %d: going on with %d ranks\n", m.Step, group.Size())
		}
	}
	if group.Rank() == 0 {
		fmt.Printf("after %d steps: %.6f\n", m.Step, m.Weights)
	}
	return nil
}

// train takes m to the last step. If it fails, m is that of some earlier step, so any
// rank can take over as the server.
func train(ctx context.Context, group *engine.Comm, m *model, dieAt int) error {
	for {
		latest := []model{*m}
		if err := engine.Bcast(ctx, group, 0, engine.Bytes(latest)); err != nil {
			return err
		}
		if *m = latest[0]; m.Step >= *steps {
			return nil
		}
		if m.Step == dieAt {
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}

		gradient := m.gradient(group.Rank(), group.Size())
		if group.Rank() != 0 {
			if err := engine.Send(ctx, group, 0, gradientTag, gradient); err != nil {
				return err
			}
			continue
		}
		share := make([]float64, features)
		for worker := 1; worker < group.Size(); worker++ {
			if _, err := engine.Recv(ctx, group, worker, gradientTag, share); err != nil {
				return err
			}
			engine.Sum(gradient, share)
		}
		m.descend(gradient)
	}
}

// deathStep spreads the deaths that -kill asks for over the run. It is -1 for a survivor.
func deathStep(world *engine.Comm) int {
	if rank := world.Rank(); rank > 0 && rank <= *kill {
		return rank * *steps / (*kill + 1)
	}
	return -1
}
