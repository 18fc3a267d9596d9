// Hello has every rank greet rank 0, which prints the greetings in order.
//
//	go build ./examples/hello
//	tryst run -n 4 ./hello
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/tryst/tryst/engine"
)

const greetingTag = 0

func main() {
	// Run joins the job, and afterwards sees to it that what this rank has sent reaches its receiver.
	if err := engine.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *engine.Comm) error {
	greeting := fmt.Sprintf("hello from rank %d of %d", world.Rank(), world.Size())
	if world.Rank() != 0 {
		return engine.Send(ctx, world, 0, greetingTag, []byte(greeting))
	}

	fmt.Println(greeting)
	buf := make([]byte, 64)
	for rank := 1; rank < world.Size(); rank++ {
		status, err := engine.Recv(ctx, world, rank, greetingTag, buf)
		if err != nil {
			return err
		}
		fmt.Printf("%s, over %s\n", buf[:status.Count], world.Transport(rank))
	}
	return nil
}
