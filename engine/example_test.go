package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// A program that no launcher has started is a job of one rank. In the other examples,
// onRanks(n, f) stands for "tryst run -n n" of a program like this one, whose work is f.
func ExampleRun() {
	err := engine.Run(context.Background(), func(_ context.Context, world *engine.Comm) error {
		fmt.Printf("rank %d of %d\n", world.Rank(), world.Size())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: rank 0 of 1
}

// Init is for a program whose work is not one function. It must then close the world itself.
func ExampleInit() {
	run := func(ctx context.Context) (err error) {
		world, err := engine.Init(ctx)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, world.Close(context.WithoutCancel(ctx))) }()

		fmt.Printf("rank %d of %d\n", world.Rank(), world.Size())
		return nil
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: rank 0 of 1
}

func ExampleSend() {
	onRanks(2, func(ctx context.Context, world *engine.Comm) error {
		const tag = 7
		if world.Rank() == 0 {
			return engine.Send(ctx, world, 1, tag, []float64{1.5, 2.5, 3.5})
		}
		row := make([]float64, 8)
		status, err := engine.Recv(ctx, world, 0, tag, row)
		if err != nil {
			return err
		}
		fmt.Println(row[:status.Count])
		return nil
	})
	// Output: [1.5 2.5 3.5]
}

// Rank 0 takes the others' results in whatever order they come.
func ExampleRecv() {
	onRanks(4, func(ctx context.Context, world *engine.Comm) error {
		if rank := world.Rank(); rank != 0 {
			return engine.Send(ctx, world, 0, 0, []int{rank * rank})
		}
		squares, result := make([]int, world.Size()), make([]int, 1)
		for range world.Size() - 1 {
			status, err := engine.Recv(ctx, world, engine.AnySource, engine.AnyTag, result)
			if err != nil {
				return err
			}
			squares[status.Source] = result[0]
		}
		fmt.Println(squares)
		return nil
	})
	// Output: [0 1 4 9]
}

// Ranks in a row swap edges with their neighbours. NoRank spares the two ends a case of their own.
func ExampleWaitAll() {
	onRanks(3, func(ctx context.Context, world *engine.Comm) error {
		rank := world.Rank()
		left, right := rank-1, rank+1
		if left < 0 {
			left = engine.NoRank
		}
		if right == world.Size() {
			right = engine.NoRank
		}
		cells := []int{-1, 10 * rank, 10*rank + 1, -1} // the outer two are the neighbours'
		err := engine.WaitAll(ctx,
			engine.Irecv(world, left, 0, cells[0:1]),
			engine.Irecv(world, right, 0, cells[3:4]),
			engine.Isend(world, left, 0, cells[1:2]),
			engine.Isend(world, right, 0, cells[2:3]),
		)
		if rank == 1 {
			fmt.Println(cells)
		}
		return err
	})
	// Output: [1 10 11 20]
}

// The message moves while both ranks do other work.
func ExampleIsend() {
	onRanks(2, func(ctx context.Context, world *engine.Comm) error {
		block := make([]float32, 1<<18)
		var request engine.Request
		if world.Rank() == 0 {
			request = engine.Isend(world, 1, 0, block)
		} else {
			request = engine.Irecv(world, 0, 0, block)
		}

		// Work that leaves block alone goes here.

		status, err := request.Wait(ctx)
		if world.Rank() == 1 {
			fmt.Println(status.Count, "elements from rank", status.Source)
		}
		return err
	})
	// Output: 262144 elements from rank 0
}

// A cancelled request must still be waited for.
func ExampleRequest_Cancel() {
	onRanks(1, func(ctx context.Context, world *engine.Comm) error {
		request := engine.Irecv(world, 0, 0, make([]byte, 8))
		request.Cancel()
		_, err := request.Wait(ctx)
		fmt.Println(errors.Is(err, engine.ErrCanceled))
		return nil
	})
	// Output: true
}

func ExampleProbe() {
	onRanks(2, func(ctx context.Context, world *engine.Comm) error {
		if world.Rank() == 0 {
			return engine.Send(ctx, world, 1, 42, []int32{2, 3, 5, 7})
		}
		status, err := engine.Probe[int32](ctx, world, 0, engine.AnyTag)
		if err != nil {
			return err
		}
		primes := make([]int32, status.Count)
		if _, err := engine.Recv(ctx, world, status.Source, status.Tag, primes); err != nil {
			return err
		}
		fmt.Println("tag", status.Tag, primes)
		return nil
	})
	// Output: tag 42 [2 3 5 7]
}

// One buffer serves for messages of any length, up to a limit.
func ExampleRecvGrow() {
	onRanks(2, func(ctx context.Context, world *engine.Comm) (err error) {
		if world.Rank() == 0 {
			return errors.Join(
				engine.Send(ctx, world, 1, 0, []byte("short")),
				engine.Send(ctx, world, 1, 0, []byte("somewhat longer")),
			)
		}
		var line []byte
		for range 2 {
			if line, _, err = engine.RecvGrow(ctx, world, 0, 0, line, 1<<20); err != nil {
				return err
			}
			fmt.Printf("%s\n", line)
		}
		return nil
	})
	// Output:
	// short
	// somewhat longer
}

func ExampleAllreduce() {
	onRanks(4, func(ctx context.Context, world *engine.Comm) error {
		totals := []float64{1, float64(world.Rank())}
		if err := engine.Allreduce(ctx, world, totals, engine.Sum); err != nil {
			return err
		}
		if world.Rank() == 0 { // every rank has the same
			fmt.Println(totals)
		}
		return nil
	})
	// Output: [4 6]
}

// The parts differ in length, and the root need not know by how much.
func ExampleGather() {
	onRanks(3, func(ctx context.Context, world *engine.Comm) error {
		part := strings.Repeat(fmt.Sprint(world.Rank()), world.Rank()+1)
		counts := make([]int, world.Size())
		all, err := engine.Gather(ctx, world, 0, []byte(part), nil, counts)
		if world.Rank() == 0 {
			fmt.Printf("%s %v\n", all, counts)
		}
		return err
	})
	// Output: 011222 [1 2 3]
}

// Six ranks form a grid of two rows, and each row sums its ranks' numbers.
func ExampleComm_Split() {
	onRanks(6, func(ctx context.Context, world *engine.Comm) error {
		const columns = 3
		row, err := world.Split(ctx, world.Rank()/columns, world.Rank())
		if err != nil {
			return err
		}
		sum := []int{world.Rank()}
		if err := engine.Allreduce(ctx, row, sum, engine.Sum); err != nil {
			return err
		}
		if world.Rank() == 4 {
			fmt.Printf("rank %d of %d in a row that sums to %d\n", row.Rank(), row.Size(), sum[0])
		}
		return row.Close(ctx)
	})
	// Output: rank 1 of 3 in a row that sums to 12
}

func ExampleAlloc() {
	onRanks(2, func(ctx context.Context, world *engine.Comm) error {
		field, err := engine.Alloc[float64](world, 1<<17)
		if err != nil {
			return err
		}
		if world.Rank() == 0 {
			field[len(field)-1] = 2.5
			err = engine.Send(ctx, world, 1, 0, field)
		} else {
			_, err = engine.Recv(ctx, world, 0, 0, field)
			fmt.Println(field[0], field[len(field)-1])
		}
		return errors.Join(err, engine.Free(world, field))
	})
	// Output: 0 2.5
}

// Structs travel as bytes. A Status then counts bytes too.
func ExampleBytes() {
	type particle struct {
		ID   int64
		X, Y float32
	}
	onRanks(2, func(ctx context.Context, world *engine.Comm) error {
		if world.Rank() == 0 {
			return engine.Send(ctx, world, 1, 0, engine.Bytes([]particle{{1, 0.5, 2}, {2, 4, 8}}))
		}
		room := engine.Bytes(make([]particle, 100))
		status, err := engine.Recv(ctx, world, 0, 0, room)
		if err != nil {
			return err
		}
		particles, err := engine.View[particle](room[:status.Count])
		fmt.Println(particles)
		return err
	})
	// Output: [{1 0.5 2} {2 4 8}]
}

func ExampleView() {
	type edge struct{ From, To uint32 }
	bytes := engine.Bytes([]edge{{1, 2}, {2, 3}})

	fmt.Println(engine.View[edge](bytes[8:]))
	_, err := engine.View[edge](bytes[:12])
	fmt.Println(errors.Is(err, engine.ErrMismatch))
	// Output:
	// [{2 3}] <nil>
	// true
}

// Both ends declare the channel and commit it. Then the sender fills buffers, and the
// receiver reads them until the channel is closed.
func ExampleChannel() {
	onRanks(2, func(ctx context.Context, world *engine.Comm) error {
		frames := engine.NewChannel[int16](world, engine.Plan{Src: 0, Dst: 1, Len: 2, Buffers: 4})
		if err := world.Commit(ctx); err != nil {
			return err
		}
		if world.Rank() == 0 {
			for i := range int16(3) {
				frame, _, err := frames.Acquire(ctx)
				if err != nil {
					return err
				}
				frame[0], frame[1] = i, -i
				if err := frames.Release(frame); err != nil {
					return err
				}
			}
			return frames.Close(ctx)
		}
		for {
			frame, seq, err := frames.Acquire(ctx)
			if errors.Is(err, io.EOF) {
				return frames.Close(ctx)
			} else if err != nil {
				return err
			}
			fmt.Println(seq, frame)
			if err := frames.Release(frame); err != nil {
				return err
			}
		}
	})
	// Output:
	// 0 [0 0]
	// 1 [1 -1]
	// 2 [2 -2]
}

// The survivors of a crash go on as a smaller group. Start such a program with
// "tryst run --keep-going".
func ExampleComm_Shrink() {
	onRanks(3, func(ctx context.Context, world *engine.Comm) error {
		if world.Rank() == 1 {
			enginetest.Kill(world) // stands for a crash
			return nil
		}
		for group := world; ; {
			count := []int{1}
			failure := engine.Allreduce(ctx, group, count, engine.Sum)
			// A collective may fail on some ranks only, so all must agree on whether to repeat it.
			ok, err := group.Agree(ctx, failure == nil)
			if err != nil {
				return err
			}
			if ok {
				if group.Rank() == 0 {
					fmt.Println(count[0], "ranks go on without", world.Failed())
				}
				return nil
			}
			if group, err = group.Shrink(ctx); err != nil {
				return err
			}
		}
	})
	// Output: 2 ranks go on without [1]
}

func ExamplePeerError() {
	onRanks(2, func(ctx context.Context, world *engine.Comm) error {
		if world.Rank() == 1 {
			return nil // and close the world, with nothing sent
		}
		_, err := engine.Recv(ctx, world, 1, 0, make([]byte, 8))
		if gone, ok := errors.AsType[*engine.PeerError](err); ok {
			fmt.Println("rank", gone.Rank, "exited:", gone.Exited)
			return nil
		}
		return err
	})
	// Output: rank 1 exited: true
}
