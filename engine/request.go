package engine

import (
	"context"

	"github.com/tryst/tryst/internal/core"
)

// A Request is a send, receive or collective that has been started. It ends when Wait, Test,
// [WaitAll] or [WaitAny] reports its outcome; using it after that gives [ErrInvalid].
// It is a small value that may be copied. The zero Request has already succeeded.
type Request struct{ core core.Request }

// Wait waits for the request, ends it, and returns its outcome. If ctx ends first, it
// returns ctx's error and the request stays pending: its buffer is still the engine's.
func (r Request) Wait(ctx context.Context) (Status, error) {
	status, err := r.core.Wait(ctx)
	return Status(status), err
}

// Test ends the request if that needs no waiting. It reports whether it did, and if so
// returns what Wait would have.
func (r Request) Test() (Status, bool, error) {
	status, ended, err := r.core.Test()
	return Status(status), ended, err
}

// Cancel asks for the request to end with [ErrCanceled] and nothing transferred. If
// it is too late for that, the request ends as usual. Either way it must still be
// waited for. Cancel is safe beside Wait, and does nothing once the request has ended.
// A cancelled collective leaves its buffer undefined, and breaks its communicator's later ones.
func (r Request) Cancel() { r.core.Cancel() }

// Done returns a channel that is closed once Wait would return at once, for use in a
// select. It does not end the request. While small messages come quickly, it polls for
// up to about 10 µs before it returns.
func (r Request) Done() <-chan struct{} { return r.core.Done() }

// WaitAll waits for every request, and joins their errors. If ctx ends first, it cancels
// those that are pending. Either way all have ended when it returns.
func WaitAll(ctx context.Context, requests ...Request) error {
	return core.WaitAll(ctx, coreRequests(requests))
}

// WaitAny ends one of the requests, zeroes its entry, and returns its index and
// outcome. The index is -1 if all entries are zero, or if ctx ends first; then the
// error is ctx's and the requests stay pending.
func WaitAny(ctx context.Context, requests []Request) (int, Status, error) {
	index, status, err := core.WaitAny(ctx, coreRequests(requests))
	return index, Status(status), err
}
