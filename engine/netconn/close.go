package netconn

import (
	"context"
	"net"
	"sync"
	"time"
)

// closePatience is how long Close waits for the other process, so that this one may exit at once.
const closePatience = 250 * time.Millisecond

func (c *conn) Close() error {
	if c.closed.Swap(true) {
		return c.opError("close", net.ErrClosed)
	}
	if c.invalid {
		return nil
	}
	c.in.deadline.end(net.ErrClosed)
	c.markEnd(endOfAll, net.ErrClosed)
	waiting := c.out.buffer != nil // Nothing else changes the writer after that.
	// The other end may be waiting to write before it reads, and within a job its messages would stay for ever.
	if waiting || !c.ownsComm {
		go c.drain(drains.add(c.route))
	}
	handedOver := make(chan struct{})
	go func() {
		defer close(handedOver)
		c.handOver()
	}()
	if !waiting { // A write that has been given up says that the other end is in no hurry.
		select {
		case <-handedOver:
		case <-time.After(closePatience):
		}
	}
	return nil
}

// handOver waits until the other process has all that was written, or has gone. An error then means
// what a reset after a socket's close does, and nobody is left to tell.
func (c *conn) handOver() {
	w, ctx := &c.out, context.Background()
	_ = w.settle(ctx)
	for _, end := range w.ends {
		_, _ = end.Wait(ctx)
	}
	if c.ownsComm {
		_ = c.comm.Close(ctx)
	}
}

// drain discards what arrives, until the other end has closed too.
func (c *conn) drain(done func()) {
	defer done()
	c.in.mu.Lock()
	defer c.in.mu.Unlock()
	discarded := make([]byte, 4<<10)
	for c.in.ends.Load() < endOfAll {
		if _, err := c.receive(context.Background(), discarded); err != nil {
			return
		}
	}
}

// drains has the streams that are closed and still draining, so that the next on a route can wait for its turn.
var drains = drainTable{latest: map[route]chan struct{}{}}

type drainTable struct {
	mu     sync.Mutex
	latest map[route]chan struct{}
}

func (t *drainTable) add(r route) (done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	drained := make(chan struct{})
	t.latest[r] = drained
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		close(drained)
		if t.latest[r] == drained {
			delete(t.latest, r)
		}
	}
}

// of returns a channel that is closed once the route is free, or nil if it is.
func (t *drainTable) of(r route) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latest[r]
}
