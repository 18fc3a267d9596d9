package cases

import (
	"context"
	"errors"

	"github.com/tryst/tryst/engine"
)

func neverEmptied(buf []float64, steps int) error {
	var requests []engine.Request
	for range steps {
		if err := c.Barrier(ctx); err != nil {
			return err
		}
		requests = append(requests, engine.Isend(c, 1, 0, buf))
		if err := engine.WaitAll(ctx, requests...); err != nil { // want `requests still has the requests that this WaitAll ended`
			return err
		}
	}
	return nil
}

func eachAndThenAll(a, b []float64) error {
	requests := []engine.Request{engine.Isend(c, 1, 0, a), engine.Isend(c, 1, 0, b)}
	for _, r := range requests {
		if _, err := r.Wait(ctx); err != nil {
			return err
		}
	}
	return engine.WaitAll(ctx, requests...) // want `requests was already waited for on line 27`
}

func oneAndThenAll(a, b []float64) {
	requests := [2]engine.Request{engine.Isend(c, 1, 0, a), engine.Isend(c, 1, 0, b)}
	requests[0].Wait(ctx)
	engine.WaitAll(ctx, requests[:]...) // want `requests\[0\] was already waited for`
	r := engine.Isend(c, 1, 0, a)
	r.Wait(ctx)
	r.Wait(ctx) // want `r was already waited for`
}

func secondPhase(a []float64) {
	requests := []engine.Request{engine.Isend(c, 1, 0, a)}
	engine.WaitAll(ctx, requests...)
	requests = append(requests, engine.Isend(c, 1, 0, a))
	engine.WaitAll(ctx, requests...) // want `requests was already waited for`
}

func emptiedTooSoon(a, b []float64, i int) {
	requests := []engine.Request{engine.Isend(c, 1, 0, a)} // want `overwrites requests before its Wait`
	requests = append(requests[:0], engine.Isend(c, 1, 0, b))
	engine.WaitAll(ctx, requests...)
	slots := make([]engine.Request, 4)
	slots[i] = engine.Isend(c, 1, 0, a) // want `overwrites slots\[i\] before its Wait`
	slots[i] = engine.Isend(c, 1, 0, b)
	i++
	slots[i] = engine.Isend(c, 1, 0, b)
	engine.WaitAll(ctx, slots...)
}

func waitedOnce(a []float64, steps int) error {
	var requests []engine.Request
	for range steps {
		requests = append(requests, engine.Isend(c, 1, 0, a))
		engine.WaitAll(ctx, requests...)
		requests = requests[:0]
	}
	for range steps {
		requests = append(requests, engine.Isend(c, 1, 0, a))
		engine.WaitAll(ctx, requests...)
		clear(requests)
	}
	var pair [2]engine.Request
	for i := range steps {
		pair[i%2].Wait(ctx)
		pair[i%2] = engine.Isend(c, 1, 0, a)
	}
	pair[0].Wait(ctx)
	return engine.WaitAll(ctx, pair[1:]...)
}

func waitsAgainAfterATimeout(a []float64, short context.Context) error {
	r := engine.Isend(c, 1, 0, a)
	if _, err := r.Wait(short); err == nil {
		return nil
	}
	r.Cancel()
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, a)
	for {
		_, err := r.Wait(ctx)
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

func oneBufferForAll(buf []float64, me int) {
	var requests []engine.Request
	for peer := range c.Size() {
		if peer == me {
			continue
		}
		requests = append(requests, engine.Irecv(c, peer, 0, buf)) // want `buf is still the buffer of the Irecv of the loop's previous round`
	}
	engine.WaitAll(ctx, requests...)
	engine.WaitAll(ctx, engine.Irecv(c, 1, 0, buf), engine.Irecv(c, 2, 0, buf[:4])) // want `buf\[:4\] is already the buffer of the Irecv`
}

func aBufferForEach(buf []float64, bufs [][]float64, me int) {
	var requests []engine.Request
	for peer := range c.Size() {
		if peer != me {
			requests = append(requests, engine.Irecv(c, peer, 0, bufs[peer]), engine.Irecv(c, peer, 1, buf[peer:peer+1]))
		}
	}
	engine.WaitAll(ctx, requests...)
	requests = nil
	for peer := range c.Size() {
		if peer != me {
			continue
		}
		requests = append(requests, engine.Irecv(c, peer, 0, buf))
	}
	engine.WaitAll(ctx, requests...)
	engine.WaitAll(ctx, engine.Irecv(c, 1, 0, buf[:4]), engine.Irecv(c, 2, 0, buf[4:]))
}

func slotsFilledTwice(bufs [4][]float64) {
	var requests [8]engine.Request
	for i := range bufs {
		requests[i] = engine.Irecv(c, i, 0, bufs[i]) // want `overwrites requests\[i\] before its Wait`
	}
	for i := range bufs {
		requests[i] = engine.Isend[float64](c, i, 0, nil)
	}
	for i := range bufs {
		requests[4+i] = engine.Isend[float64](c, i, 0, nil)
	}
	engine.WaitAll(ctx, requests[:4]...)
	engine.WaitAll(ctx, requests[4:]...)
	engine.WaitAll(ctx, requests[:]...) // want `requests\[:4\] was already waited for` `requests\[4:\] was already`
}
