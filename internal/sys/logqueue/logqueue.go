// Package logqueue keeps a log handler that blocks, as one on a full pipe does, from holding up
// the engine, which logs with its lock held.
//
// It is a part of the engine; programs import package engine instead.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// patience is how long a caller waits for its record to be handled. Waiting at all keeps a
	// warning ahead of the error that it explains, on which the program may exit.
	patience = 100 * time.Millisecond
	// maxQueued records wait for a handler that is blocked. Later ones are dropped.
	maxQueued = 1024
)

// New returns a handler that passes its records to next in order, from another goroutine.
func New(next slog.Handler) slog.Handler { return handler{next, new(queue)} }

type handler struct {
	slog.Handler
	queue *queue
}

type queue struct {
	mu     sync.Mutex
	latest chan struct{} // is closed once the latest record has been handled
	queued int
	behind bool // a caller has given up waiting, and records have been queued ever since
}

// Handle waits for the record's turn and its handling, unless the handler is already behind.
func (h handler) Handle(ctx context.Context, record slog.Record) error {
	q, handled := h.queue, make(chan struct{})
	q.mu.Lock()
	if q.queued == maxQueued {
		q.mu.Unlock()
		return nil
	}
	previous, behind := q.latest, q.behind
	q.latest = handled
	q.queued++
	q.mu.Unlock()

	record = record.Clone()
	go func() {
		if previous != nil {
			<-previous
		}
		_ = h.Handler.Handle(ctx, record) // as slog.Logger does
		q.update(func() {
			q.queued--
			q.behind = q.behind && q.queued > 0
		})
		close(handled)
	}()
	if behind {
		return nil
	}
	select {
	case <-handled:
	case <-time.After(patience):
		q.update(func() { q.behind = q.queued > 0 })
	}
	return nil
}

func (q *queue) update(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.queue}
}
