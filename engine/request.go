package engine

import (
	"context"

	"github.com/tryst/tryst/internal/core"
)

// A Request is a send or receive that has been started. It ends when Wait, Test,
// [WaitAll] or [WaitAny] reports its outcome; using it after that gives [ErrInvalid].
// It is a small value that may be copied. The zero Request has already succeeded.
type Request core.Request

// Wait ends the request. If ctx ends first, it returns ctx's error and the request
// stays pending.
func (r Request) Wait(ctx context.Context) (Status, error) {
	status, err := core.Request(r).Wait(ctx)
	return Status(status), err
}

// Test ends the request if that needs no waiting, and reports whether it did.
func (r Request) Test() (Status, bool, error) {
	status, ended, err := core.Request(r).Test()
	return Status(status), ended, err
}

// Cancel asks for the request to end with [ErrCanceled] and nothing transferred. If
// it is too late for that, the request ends as usual. Either way it must still be
// waited for. Cancel is safe beside Wait, and does nothing once the request has ended.
func (r Request) Cancel() { core.Request(r).Cancel() }

// Done returns a channel that is closed once Wait would return at once.
func (r Request) Done() <-chan struct{} { return core.Request(r).Done() }

// WaitAll ends every request, and joins their errors. If ctx ends first, it cancels
// those that are pending.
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
