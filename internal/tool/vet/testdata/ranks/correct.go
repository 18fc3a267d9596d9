package main

import (
	"bufio"
	"errors"
	"os"
	"sync"

	"github.com/tryst/tryst/engine"
)

func announce(c *engine.Comm, buf []int) error { return engine.Bcast(ctx, c, 0, buf) }

func bothBranches(c *engine.Comm, buf []int) error {
	if c.Rank() == 0 {
		if err := announce(c, buf); err != nil {
			return err
		}
		return c.Barrier(ctx)
	}
	defer c.Barrier(ctx)
	return engine.Bcast(ctx, c, 0, buf)
}

func rootFailsAlone(c *engine.Comm, name string) error {
	if c.Rank() == 0 {
		if _, err := os.Stat(name); err != nil {
			return err
		}
		if name == "" {
			return errors.New("no name")
		}
	}
	return c.Barrier(ctx)
}

func rootSaysStop(c *engine.Comm, input *bufio.Scanner, command []int) {
	for {
		if c.Rank() == 0 && !input.Scan() {
			break
		}
		engine.Bcast(ctx, c, 0, command)
		if command[0] < 0 {
			return
		}
	}
	engine.Bcast(ctx, c, 0, []int{-1})
}

func rootLeavesTheLoopFirst(c *engine.Comm, command []int) {
	for done := false; !done; {
		engine.Bcast(ctx, c, 0, command)
		if done = command[0] < 0; c.Rank() == 0 {
			done = command[0] == 9
		}
	}
	if c.Rank() == 0 {
		engine.Bcast(ctx, c, 0, []int{-1})
	}
}

func rootReadsToTheEnd(c *engine.Comm, input *bufio.Reader) {
	if c.Rank() == 0 {
		for {
			if _, err := input.ReadByte(); err != nil {
				break
			}
		}
	}
	c.Barrier(ctx)
}

func inTurns(c *engine.Comm) {
	for range c.Rank() {
		c.Barrier(ctx)
	}
	for i := c.Rank(); i < c.Size(); i++ {
		c.Barrier(ctx)
	}
}

func onlyTheWorkers(world *engine.Comm) {
	workers, _ := world.Split(ctx, min(world.Rank(), 1), 0)
	if world.Rank() > 0 {
		workers.Barrier(ctx)
	}
}

func forTwoRanks(c *engine.Comm) {
	switch c.Rank() {
	case 0:
		c.Barrier(ctx)
	case 1:
		c.Barrier(ctx)
	}
}

func throughAnInterface(c *engine.Comm, worker interface{ work() }) {
	if c.Rank() == 0 {
		c.Barrier(ctx)
	} else {
		worker.work()
	}
}

func safeExchanges(c *engine.Comm) {
	out, in, peer := make([]float64, long), make([]float64, long), c.Rank()^1
	engine.Sendrecv(ctx, c, peer, 0, out, peer, 0, in)
	if c.Rank()%2 == 0 {
		engine.Send(ctx, c, peer, 0, out)
		engine.Recv(ctx, c, peer, 0, in)
	} else {
		engine.Recv(ctx, c, peer, 0, in)
		engine.Send(ctx, c, peer, 0, out)
	}
	r := engine.Irecv(c, peer, 0, in)
	engine.Send(ctx, c, peer, 0, out)
	r.Wait(ctx)
	engine.Send(ctx, c, peer, 0, out[:1024]) // 8 KiB are buffered.
	engine.Recv(ctx, c, peer, 0, in)
}

func orderedByData(c *engine.Comm, first bool) {
	buf, peer := make([]float64, long), 1-c.Rank()
	if first {
		engine.Send(ctx, c, peer, 0, buf)
		engine.Recv(ctx, c, peer, 0, buf)
	} else {
		engine.Recv(ctx, c, peer, 0, buf)
		engine.Send(ctx, c, peer, 0, buf)
	}
}

func receivedByAGoroutine(c *engine.Comm) {
	out, in, peer := make([]float64, long), make([]float64, long), 1-c.Rank()
	var running sync.WaitGroup
	running.Go(func() { engine.Send(ctx, c, peer, 0, out) })
	engine.Recv(ctx, c, peer, 0, in)
	running.Wait()
	running.Go(func() { engine.Recv(ctx, c, peer, 1, in) })
	engine.Send(ctx, c, peer, 1, out)
	running.Wait()
}

func chain(c *engine.Comm) {
	buf := make([]float64, long)
	if c.Rank()+1 < c.Size() {
		engine.Send(ctx, c, c.Rank()+1, 0, buf)
	}
	if c.Rank() > 0 {
		engine.Recv(ctx, c, c.Rank()-1, 0, buf)
	}
}

func token(c *engine.Comm) {
	buf, next, previous := make([]float64, long), (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	if c.Rank() != 0 {
		engine.Recv(ctx, c, previous, 0, buf)
	}
	for range *steps {
		engine.Send(ctx, c, next, 0, buf)
		engine.Recv(ctx, c, previous, 0, buf)
	}
}

type meters float64

func typesThatAgree(c *engine.Comm, tag int) {
	if c.Rank() == 0 {
		engine.Send(ctx, c, 1, 0, []int{3})
		engine.Send(ctx, c, 1, 0, []meters{1})
		engine.Send(ctx, c, 1, 1, []float32{1})
		engine.Send[int](ctx, c, 1, 2, nil)
		engine.Send(ctx, c, 1, 3, []int16{1})
	} else if c.Rank() == 1 {
		engine.Recv(ctx, c, 0, 0, make([]int, 1))
		engine.Recv(ctx, c, 0, 0, make([]float64, 1))
		engine.Recv(ctx, c, 0, 1, engine.Bytes(make([]float32, 1)))
		engine.Recv(ctx, c, 0, 2, make([]float64, 1))
		engine.Recv(ctx, c, 0, engine.AnyTag, make([]int16, 1))
	}
}

// The next three each hold one side of a conversation.

func client(c *engine.Comm) {
	engine.Send(ctx, c, 0, 0, make([]float64, long))
	engine.Recv(ctx, c, 0, 0, make([]int, 1))
}

func clientOfItsPeer(c *engine.Comm) {
	engine.Send(ctx, c, 1-c.Rank(), 1, make([]float64, long))
	engine.Recv(ctx, c, 1-c.Rank(), 2, make([]int, 1))
}

func server(c *engine.Comm) {
	for {
		status, _ := engine.Recv(ctx, c, engine.AnySource, 1, make([]float64, long))
		engine.Send(ctx, c, status.Source, 2, []int{1})
	}
}

// A communicator that comes from elsewhere, as from Dial or Accept, may have another program at its other end.
func connected(connect func() *engine.Comm) {
	c, buf := connect(), make([]float64, long)
	engine.Send(ctx, c, 1-c.Rank(), 0, buf)
	engine.Recv(ctx, c, 1-c.Rank(), 0, buf)
	if c.Rank() == 0 {
		c.Barrier(ctx)
	}
}

func rootTellsOfItsFailure(c *engine.Comm, name string) error {
	if c.Rank() == 0 {
		if _, err := os.Stat(name); err != nil {
			engine.Bcast(ctx, c, 0, []int{0})
			return err
		}
	}
	return engine.Bcast(ctx, c, 0, []int{1})
}

func countsInASlice(c *engine.Comm) {
	counts := []int{1}
	if c.Rank() == 0 {
		counts[0] = 0
		c.Barrier(ctx)
	}
	for range counts[0] {
		c.Barrier(ctx)
	}
}
