package netconn

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A deadline is that of one direction, as a context for the engine's calls. A call that waits keeps its
// context while the time is moved, so a new one is made only once the last has ended.
type deadline struct {
	current atomic.Pointer[period]

	mu    sync.Mutex
	at    time.Time // It is zero if there is no deadline.
	timer *time.Timer
	ended bool
}

type period struct {
	context.Context
	cancel context.CancelCauseFunc
}

func (d *deadline) open() {
	ctx, cancel := context.WithCancelCause(context.Background())
	d.current.Store(&period{ctx, cancel})
}

func (d *deadline) context() context.Context { return d.current.Load().Context }

func (d *deadline) set(t time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ended {
		return
	}
	d.stopTimer()
	if d.context().Err() != nil {
		d.open()
	}
	if t.IsZero() {
		return
	}
	left := time.Until(t)
	if left <= 0 {
		d.current.Load().cancel(os.ErrDeadlineExceeded)
		return
	}
	d.at = time.Now().Add(left) // It is on the monotonic clock, as the timer is.
	if d.timer == nil {
		d.timer = time.AfterFunc(left, d.expire)
	} else {
		d.timer.Reset(left)
	}
}

func (d *deadline) stopTimer() {
	d.at = time.Time{}
	if d.timer != nil {
		d.timer.Stop()
	}
}

// expire may be late for a deadline that has been moved since.
func (d *deadline) expire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.at.IsZero() && time.Until(d.at) <= 0 {
		d.current.Load().cancel(os.ErrDeadlineExceeded)
	}
}

// end fails the calls of the direction for good.
func (d *deadline) end(why error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopTimer()
	d.ended = true
	if d.context().Err() != nil {
		d.open()
	}
	d.current.Load().cancel(why)
}
