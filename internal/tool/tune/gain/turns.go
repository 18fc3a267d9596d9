package gain

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/launch"
)

// A Change is something that may make a job faster, and needs no change to its code.
type Change struct {
	Name    string
	Bind    bool
	Env     []string
	Entries []profile.Entry
	// Flags are those of tryst run that stand for Bind and Env.
	Flags string
}

// A Variant is one way to run a job, and how long its runs took.
type Variant struct {
	Name    string
	Changes []Change
	// Trial says that the changes may hang the program. A run that times out then only takes the variant out of the turns.
	Trial bool

	seconds []float64
	hung    bool
}

// A Runner runs the job once in the way of v, and returns how long that took.
type Runner func(v *Variant) (time.Duration, error)

// RunInTurns times each variant once a turn, so that a drift of the machine's speed reaches all alike.
func RunInTurns(run Runner, variants []*Variant, turns int) error {
	for turn := range turns {
		for _, i := range turnOrder(turn, len(variants)) {
			v := variants[i]
			if v.hung {
				continue
			}
			switch took, err := run(v); {
			case v.Trial && errors.Is(err, launch.ErrTimeout):
				v.hung = true
			case err != nil:
				return fmt.Errorf("run %d of %d (%s): %w", turn+1, turns, v.Name, err)
			default:
				v.seconds = append(v.seconds, took.Seconds())
			}
		}
	}
	return nil
}

// turnOrder is a row of a Williams square, in which each variant comes equally often in each
// place and after each other one.
func turnOrder(turn, variants int) []int {
	order := make([]int, variants)
	for place := range order {
		step := (place + 1) / 2
		if place%2 == 0 {
			step = variants - step
		}
		order[place] = (turn + step) % variants
	}
	if variants%2 == 1 && turn%2 == 1 {
		slices.Reverse(order)
	}
	return order
}
