package cases

import (
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/tryst/tryst/engine"
)

func blocking(halo, grid []float64) (int, error) {
	err := engine.Send(ctx, c, 1, 0, halo) // want `^Send blocks, but the work on line 18 does not touch halo \(unless another variable shares that memory\); to overlap them, write req := engine.Isend\(c, 1, 0, halo\) here and engine.WaitAll\(ctx, req\) after line 18$`
	if err != nil {
		return 0, err
	}
	relax(grid)
	must(engine.Ssend(ctx, c, 1, 0, halo)) // want `Ssend blocks.*engine.Issend\(c, 1, 0, halo\)`
	slices.Sort(grid)
	engine.Sendrecv(ctx, c, 1, 0, halo[:1], 2, 3, halo[1:]) // want `recv, send := engine.Irecv\(c, 2, 3, halo\[1:\]\), engine.Isend\(c, 1, 0, halo\[:1\]\) here and engine.WaitAll\(ctx, recv, send\)`
	relax(grid)
	status, err := engine.Recv(ctx, c, 1, 0, halo) // want `lines 24 to 27 does not touch halo.* req\d.Wait\(ctx\) after line 27`
	log.Println("working")
	for i := range len(halo) {
		grid[i]++
	}
	return status.Count, err
}

func earlyWait(in, out, grid []float64) error {
	var requests []engine.Request
	for peer := range c.Size() {
		requests = append(requests, engine.Isend(c, peer, 0, out))
	}
	requests = append(requests, engine.Irecv(c, 1, 0, in))
	if err := engine.WaitAll(ctx, requests...); err != nil { // want `^WaitAll could come later: nothing overlaps with the Isend on line 34, and the work on line 40 does not touch out or in .*; move engine.WaitAll\(ctx, requests...\) after line 40$`
		return err
	}
	relax(grid)
	return nil
}

func overlappedAlready(in, out, grid []float64) {
	r := engine.Irecv(c, 1, 0, in)
	engine.Send(ctx, c, 1, 0, out)
	relax(grid)
	r.Wait(ctx)
	relax(grid)
}

func noWork(buf, other []float64) {
	start := time.Now()
	engine.Send(ctx, c, 1, 0, buf)
	log.Println(time.Since(start), size(other))
	for _, x := range other {
		fmt.Println(x)
	}
	for i := range 3 {
		other[i] = 0
	}
	time.Sleep(time.Second)
}

func neverWaits(grid []float64) {
	var header [2]int
	engine.Send(ctx, c, 1, 0, header[:])
	relax(grid)
	engine.Recv[byte](ctx, c, 1, 0, nil)
	relax(grid)
}

func dependent(buf, grid []float64) error {
	engine.Recv(ctx, c, 1, 0, buf)
	relax(buf)
	status, _ := engine.Recv(ctx, c, 1, 0, buf)
	relax(grid[:status.Count])
	engine.Recv(ctx, c, 1, 0, buf)
	scale := buf[0]
	relax(grid[:int(scale)])
	for {
		if _, err := engine.Recv(ctx, c, 1, 0, buf); err != nil {
			continue
		}
		relax(grid)
	}
}

var table []float64

func relaxTable() { relax(table) }

func aliased(grid []float64, b *block) {
	row := grid[:8]
	engine.Recv(ctx, c, 1, 0, row)
	relax(grid)
	engine.Recv(ctx, c, 1, 0, b.in)
	b.relax()
	engine.Recv(ctx, c, 1, 0, table)
	relaxTable()
	own := make([]float64, 8)
	wrapped := block{cells: own}
	engine.Recv(ctx, c, 1, 0, own)
	wrapped.relax()
	var array [8]float64
	view := array[:]
	engine.Recv(ctx, c, 1, 0, array[:4])
	relax(view)
}

func reduce(x []float64) {
	relax(x)
	c.Barrier(ctx)
}

func ordered(buf, grid []float64, mu *sync.Mutex, ch chan int, f func()) {
	engine.Send(ctx, c, 1, 0, buf)
	c.Barrier(ctx)
	relax(grid)
	engine.Send(ctx, c, 1, 0, buf)
	reduce(grid)
	engine.Send(ctx, c, 1, 0, buf)
	mu.Unlock()
	relax(grid)
	engine.Send(ctx, c, 1, 0, buf)
	ch <- 1
	relax(grid)
	engine.Send(ctx, c, 1, 0, buf)
	f()
	relax(grid)
	engine.Send(ctx, c, 1, 0, buf)
	for i := range grid {
		if grid[i]--; grid[i] < 0 {
			return
		}
	}
}

func startedElsewhere(r engine.Request, buf, grid []float64) {
	all := []engine.Request{r, engine.Isend(c, 1, 0, buf)}
	engine.WaitAll(ctx, all...)
	relax(grid)
}

// These are reported, but a rewrite could change what they do.
func noFix(n int) (total float64, err error) {
	buf, grid := make([]float64, n), make([]float64, n)
	if err := engine.Send(ctx, c, 1, 0, buf); err != nil { // want `does not touch buf; to overlap`
		return total, err
	}
	total = sum(grid)
	if err := engine.Send(ctx, c, 1, 0, buf); err != nil { // want `Send blocks`
		return 0, err
	}
	log.Println("sent")
	relax(grid)
	if err = engine.Send(ctx, c, 1, 0, buf); err != nil { // want `Send blocks`
		return
	}
	total = sum(grid)
	return total, nil
}

func startedByAHelper(b *block, post func(), out, grid []float64) error {
	post()
	engine.Send(ctx, c, 1, 0, out)
	relax(grid)
	return engine.WaitAll(ctx, b.requests...)
}
