package cases

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tryst/tryst/engine"
)

func written(buf, other []float64) {
	r := engine.Isend(c, 1, 0, buf)
	buf[3] = 1 // want `^buf is written before the Wait of the Isend on line 12; wait first, or use another buffer$`
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, buf)
	copy(buf[2:], other) // want `buf is written`
	r.Wait(ctx)
	r = engine.Issend(c, 1, 0, buf)
	relax(buf) // want `buf is written`
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, buf)
	slices.Sort(buf) // want `buf is written`
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, buf)
	engine.Recv(ctx, c, 1, 0, buf) // want `buf is written`
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, buf)
	buf = append(buf[:0], other...) // want `buf is written`
	r.Wait(ctx)
}

func read(buf []float64, text []byte) (x float64) {
	r := engine.Irecv(c, 1, 0, buf)
	x = buf[0] // want `buf is read before the Wait of the Irecv`
	r.Wait(ctx)
	r = engine.Irecv(c, 1, 0, buf)
	for _, v := range buf { // want `buf is read`
		x += v
	}
	r.Wait(ctx)
	r = engine.Irecv(c, 1, 0, buf)
	if x > 0 {
		x = sum(buf) // want `buf is read`
	}
	r.Wait(ctx)
	r = engine.Irecv(c, 1, 0, text)
	fmt.Println(string(text)) // want `text is read`
	r.Wait(ctx)
	r = engine.Irecv(c, 1, 0, buf)
	r.Cancel()
	engine.Send(ctx, c, 2, 0, buf) // want `buf is read`
	r.Wait(ctx)
	return x
}

func generic[T engine.Number](buf []T) T {
	r := engine.Irecv(c, 1, 0, buf)
	defer r.Wait(ctx)
	return buf[0] // want `buf is read`
}

func parts(grid []float64, n int, particles []struct{ x float64 }, b *block) {
	r := engine.Isend(c, 1, 0, grid[2:4])
	grid[1], grid[4], grid[n] = 0, 0, 0
	clear(grid[4:])
	relax(grid)
	grid[3] = 0 // want `grid\[2:4\] is written`
	r.Wait(ctx)
	r = engine.Irecv(c, 1, 0, grid[n:][:n])
	grid[0], grid[2*n] = 0, 0
	grid[n] = 0 // want `is written`
	r.Wait(ctx)
	row := grid[n : 2*n]
	r = engine.Isend(c, 1, 0, grid)
	row[1] = 0 // want `grid is written`
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, row)
	grid[0] = 0
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, engine.Bytes(particles))
	particles[0].x++ // want `engine.Bytes\(particles\) is written`
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, b.out)
	b.in[0] = 0
	b.out[0] = 0 // want `b.out is written`
	r.Wait(ctx)
}

func reusedInALoop(n int) error {
	var header [8]byte
	var requests []engine.Request
	for peer := range n {
		binary.LittleEndian.PutUint64(header[:], uint64(peer)) // want `header\[:\] is written .* in the loop's previous round`
		requests = append(requests, engine.Isend(c, peer, 0, header[:]))
	}
	in := make([]float64, n)
	for peer := range n {
		requests = append(requests, engine.Irecv(c, peer, 0, in)) // want `in is still the buffer .* previous round`
	}
	return engine.WaitAll(ctx, requests...)
}

func afterABranch(buf []float64, root bool, f func() error) error {
	var r engine.Request
	if root {
		r = engine.Isend(c, 1, 0, buf)
	}
	buf[0] = 1 // want `buf is written`
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, buf)
	if err := f(); err != nil {
		r.Wait(ctx)
		return err
	}
	buf[0] = 1 // want `buf is written`
	return engine.WaitAll(ctx, r)
}

func harmless(buf, other []float64) {
	r := engine.Isend(c, 1, 0, buf)
	other[0] = buf[0] + sum(buf)
	again := engine.Isend(c, 2, 0, buf)
	engine.WaitAll(ctx, r, again)
	r = engine.Irecv(c, 1, 0, buf)
	for i := range buf {
		other[i] = float64(len(buf) + size(buf))
	}
	_ = buf[3]
	clear(buf[len(buf):cap(buf)])
	later, p := func() { buf[0] = 1 }, &buf[0]
	defer relax(buf)
	r.Wait(ctx)
	later()
	*p = 0
}

func renamed(buf, next []float64, b *block, pair [2][]float64, turn int) {
	r := engine.Isend(c, 1, 0, buf)
	buf, next = next, buf
	buf[0] = 1
	r.Wait(ctx)
	flip := func() { buf, next = next, buf }
	r = engine.Isend(c, 1, 0, buf)
	flip()
	buf[0] = 1
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, b.out)
	b.swap()
	b.out[0] = 1
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, pair[turn])
	turn ^= 1
	pair[turn][0] = 1
	r.Wait(ctx)
}

func oneForEachRound(bufs [][]float64, flat []float64, n int) error {
	var requests []engine.Request
	for i := range bufs {
		bufs[i][0] = 1
		requests = append(requests, engine.Isend(c, i, 0, bufs[i]))
	}
	for i := 0; i < n; i++ {
		requests = append(requests, engine.Irecv(c, i, 0, flat[i:i+1]))
	}
	for i := range n {
		var fresh [4]float64
		fresh[0] = 1
		requests = append(requests, engine.Isend(c, i, 0, fresh[:]))
	}
	shared := make([]float64, n)
	for i := range n {
		if i == 0 {
			shared[0] = 1
		}
		requests = append(requests, engine.Isend(c, i, 0, shared))
	}
	return engine.WaitAll(ctx, requests...)
}

func endedSomehow(buf []float64, b *block) {
	r := engine.Irecv(c, 1, 0, buf)
	for done := false; ; _, done, _ = r.Test() {
		if done {
			buf[0]++
			break
		}
	}
	r = engine.Irecv(c, 1, 0, buf)
	select {
	case <-ctx.Done():
	case <-r.Done():
		buf[0]++
	}
	r.Wait(ctx)
	b.requests = append(b.requests, engine.Irecv(c, 1, 0, buf))
	b.finish()
	buf[0]++
	var slots [2]engine.Request
	all := slots[:]
	slots[0] = engine.Irecv(c, 1, 0, buf)
	engine.WaitAny(ctx, all)
	buf[0]++
	var captured engine.Request
	wait := func() { captured.Wait(ctx) }
	captured = engine.Irecv(c, 1, 0, buf)
	wait()
	buf[0]++
}

func exclusive(buf []float64, root bool, left int) {
	var r engine.Request
	if root {
		r = engine.Irecv(c, 1, 0, buf)
	} else {
		buf[0] = 1
	}
	if !root {
		buf[0] = 1
	}
	r.Wait(ctx)
	switch {
	case root:
		r = engine.Irecv(c, 1, 0, buf)
	default:
		buf[0] = 1
	}
	r.Wait(ctx)
	r = engine.Irecv(c, left, 0, buf)
	if left == engine.NoRank {
		clear(buf)
	}
	r.Wait(ctx)
}

func signals(n int, buf []byte) error {
	var none []byte
	made, cut := make([]byte, 0), buf[:0]
	var requests []engine.Request
	for peer := range n {
		requests = append(requests, engine.Irecv(c, peer, 0, none), engine.Irecv(c, peer, 1, made), engine.Irecv(c, peer, 2, cut))
	}
	return engine.WaitAll(ctx, requests...)
}

func doubleBuffered(steps int) error {
	bufs := [2][]float64{make([]float64, steps), make([]float64, steps)}
	var sends [2]engine.Request
	for step := range steps {
		if _, err := sends[step%2].Wait(ctx); err != nil {
			return err
		}
		relax(bufs[step%2])
		sends[step%2] = engine.Isend(c, 1, 0, bufs[step%2])
	}
	now, next := bufs[0], bufs[1]
	r := engine.Irecv(c, 0, 0, next)
	for range steps {
		r.Wait(ctx)
		now, next = next, now
		r = engine.Irecv(c, 0, 0, next)
		relax(now)
	}
	return engine.WaitAll(ctx, r, sends[0], sends[1])
}

func inOrderOfArrival(bufs [][]float64) (total float64, err error) {
	requests := make([]engine.Request, len(bufs))
	for i, buf := range bufs {
		requests[i] = engine.Irecv(c, i, 0, buf)
	}
	for {
		i, _, err := engine.WaitAny(ctx, requests)
		if i < 0 || err != nil {
			return total, err
		}
		total += sum(bufs[i])
		requests[i] = engine.Irecv(c, i, 0, bufs[i])
	}
}
