package cases

import (
	"errors"
	"io"

	"github.com/tryst/tryst/engine"
)

func discarded(buf []float64) {
	engine.Isend(c, 1, 0, buf)              // want `^the request of Isend on buf is dropped; end it with Wait or WaitAll`
	_ = engine.Irecv(c, 1, 0, buf)          // want `Irecv on buf is dropped`
	defer engine.Issend[byte](c, 1, 0, nil) // want `Issend on nil is dropped`
}

func neverWaited(bufs [][]float64) {
	r := engine.Isend(c, 1, 0, bufs[0]) // want `nothing waits for r`
	_ = r
	canceled := engine.Irecv(c, 1, 0, bufs[1]) // want `nothing waits for canceled`
	canceled.Cancel()
	var all []engine.Request
	for _, buf := range bufs {
		all = append(all, engine.Isend(c, 1, 0, buf)) // want `nothing waits for all`
	}
}

func overwritten(a, b []float64) {
	r := engine.Isend(c, 1, 0, a) // want `line 29 overwrites r before its Wait`
	r = engine.Isend(c, 1, 0, b)
	r.Wait(ctx)
	for peer := range c.Size() {
		r = engine.Isend(c, peer, 0, a) // want `overwrites r`
	}
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, a) // want `nothing waits for r`
}

func returnsEarly(buf []float64, lazy bool) error {
	r := engine.Isend(c, 1, 0, buf) // want `line 41 returns before its Wait`
	if lazy {
		return nil
	}
	return engine.WaitAll(ctx, r)
}

func givesUp(buf []float64, peer int, f func() error) error {
	r := engine.Irecv(c, peer, 0, buf)
	if peer == engine.NoRank {
		return nil
	}
	if err := f(); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	return engine.WaitAll(ctx, r)
}

func handedOn(b *block, buf []float64, ch chan engine.Request, slots []engine.Request) (named engine.Request, _ engine.Request) {
	b.requests = append(b.requests, engine.Isend(c, 1, 0, buf))
	ch <- engine.Isend(c, 1, 0, buf)
	slots[0] = engine.Isend(c, 1, 0, buf)
	view := slots[1:]
	view[0] = engine.Isend(c, 1, 0, buf)
	named = engine.Isend(c, 1, 0, buf)
	r := engine.Isend(c, 1, 0, buf)
	return named, r
}

func waitedByDefer(buf []float64) error {
	var r engine.Request
	var rs [1]engine.Request
	defer func() { r.Wait(ctx) }()
	defer engine.WaitAll(ctx, rs[:]...)
	r = engine.Isend(c, 1, 0, buf)
	rs[0] = engine.Isend(c, 1, 0, buf)
	last := engine.Isend(c, 1, 0, buf)
	defer last.Wait(ctx)
	return nil
}

func startedOnce(buf []float64, n, root int) error {
	var r engine.Request
	for i := range n {
		if i == root {
			r = engine.Isend(c, i, 0, buf)
		}
	}
	r.Wait(ctx)
	if n == 0 {
		r = engine.Isend(c, 1, 0, buf)
	}
	if n != 0 {
		r = engine.Irecv(c, 0, 0, buf)
	}
	r.Wait(ctx)
	for i := range n {
		if i != root {
			continue
		}
		r = engine.Isend(c, i, 0, buf)
	}
	r.Wait(ctx)
	for {
		r = engine.Isend(c, 1, 0, buf)
		break
	}
	return engine.WaitAll(ctx, r)
}

func waitedInTheNextRound(buf []float64) {
	var r engine.Request
	for {
		r.Wait(ctx)
		buf[0]++
		r = engine.Isend(c, 1, 0, buf)
	}
}
