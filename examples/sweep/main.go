// Sweep follows the morning's and the evening's sunlight through a cloudy sky. The ranks
// form a pipeline of blocking sends and receives, and the clouds make their work uneven.
//
//	go build ./examples/sweep
//	tryst run -n 4 ./sweep
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/examples/sweep/light"
)

var (
	rows = flag.Int("rows", 2048, "the height of the sky, in cells")
	cols = flag.Int("cols", 128, "its width")
)

func main() {
	flag.Parse()
	if err := engine.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *engine.Comm) error {
	strip, err := light.New(world, *rows, *cols)
	if err != nil {
		return err
	}
	for _, direction := range []light.Direction{light.Westward, light.Eastward} {
		if err := strip.Sweep(ctx, direction); err != nil {
			return err
		}
	}
	absorbed, err := strip.Absorbed(ctx)
	if err == nil && world.Rank() == 0 {
		fmt.Printf("absorbed %.6f; rank 0 communicated for %v\n", absorbed, strip.InCalls)
	}
	return err
}
