// Package errs holds the errors that the parts of the core share. Package engine documents them.
package errs

import (
	"errors"
	"fmt"
)

// These are the errors of package engine.
var (
	ErrTruncated = errors.New("message truncated")
	ErrCanceled  = errors.New("canceled")
	ErrClosed    = errors.New("communicator closed")
	ErrInvalid   = errors.New("invalid argument")
	ErrLimit     = errors.New("limit reached")
	ErrMismatch  = errors.New("mismatch")
	ErrRevoked   = errors.New("communicator revoked")
	ErrLate      = errors.New("deadline missed")
)

// ErrNilComm is the ErrInvalid of a call without a communicator.
var ErrNilComm = fmt.Errorf("%w: nil Comm", ErrInvalid)

// These are the reasons for which a rank ends its link to a peer.
var (
	ErrMalformed = errors.New("it sent a malformed record")
	ErrUnread    = errors.New("it kept asking without reading the answers")
	ErrOverLimit = errors.New("it sent more than it had credit for")
)

// Canceled returns the error of a call whose context has ended with contextErr.
func Canceled(contextErr error) error { return fmt.Errorf("%w: %w", ErrCanceled, contextErr) }

// Ragged returns the ErrMismatch of a message whose length does not suit its receive's elements.
func Ragged(source, length, elementSize int) error {
	return fmt.Errorf("%w: the message from rank %d has %d bytes, which is no multiple of the element size, %d",
		ErrMismatch, source, length, elementSize)
}

// Truncated returns the error of a message that is longer than its receive, which may have an earlier error too.
func Truncated(source, length, room int, earlier error) error {
	err := fmt.Errorf("%w: the message from rank %d has %d bytes, and there is room for %d", ErrTruncated, source, length, room)
	if earlier != nil {
		return fmt.Errorf("%w; %w", err, earlier)
	}
	return err
}

// A PeerError reports that a call needs a rank that is gone.
type PeerError struct {
	// Rank is the peer's, in the call's communicator.
	Rank int
	// Exited says that it left by Close.
	Exited bool
	// Err is what is known of the cause.
	Err error
}

func (e *PeerError) Error() string {
	if e.Exited {
		return fmt.Sprintf("rank %d has left: %v", e.Rank, e.Err)
	}
	return fmt.Sprintf("rank %d has failed: %v", e.Rank, e.Err)
}

// Unwrap returns Err.
func (e *PeerError) Unwrap() error { return e.Err }

// A Departure says how a peer went.
type Departure struct {
	Exited  bool // It left by Close.
	Dropped bool // This rank's own Close ended the link, which says nothing of the peer.
	Cause   error
}

// Of returns the error of a call that knows the peer as rank.
func (d *Departure) Of(rank int) error { return &PeerError{Rank: rank, Exited: d.Exited, Err: d.Cause} }
