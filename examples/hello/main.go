// Hello has every rank greet rank 0, which prints the greetings in order.
//
//	go build ./examples/hello
//	tryst run -n 4 ./hello
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/tryst/tryst/engine"
)

const greetingTag = 0

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	// Close sees to it that what this rank has sent reaches its receiver.
	defer func() { err = errors.Join(err, world.Close(context.WithoutCancel(ctx))) }()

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
