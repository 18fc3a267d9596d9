package core

import (
	"errors"
	"fmt"

	"github.com/tryst/tryst/internal/core/collective"
)

// Package engine documents these.
var (
	ErrTruncated = errors.New("message truncated")
	ErrCanceled  = errors.New("canceled")
	ErrClosed    = errors.New("communicator closed")
	ErrInvalid   = errors.New("invalid argument")
	ErrLimit     = errors.New("limit reached")
	ErrMismatch  = collective.ErrMismatch
	ErrRevoked   = errors.New("communicator revoked")
)

// ErrNilComm is the ErrInvalid of a call without a communicator.
var ErrNilComm = fmt.Errorf("%w: nil Comm", ErrInvalid)

var (
	errEnded     = fmt.Errorf("%w: the request has already ended", ErrInvalid)
	errMalformed = errors.New("it sent a malformed record")
	errOverLimit = errors.New("it sent more than it had credit for")
)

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

// A departure is how a peer went.
type departure struct {
	witnessed bool // by this rank, and not reported to it
	exited    bool
	dropped   bool // by this rank's own Close, which says nothing of the peer
	cause     error
}

var (
	saidGoodbye = &departure{exited: true, cause: errors.New("it closed the world")}
	leftComm    = &departure{exited: true, cause: errors.New("it closed the communicator")}
)

func (d *departure) of(rank int) error { return &PeerError{Rank: rank, Exited: d.exited, Err: d.cause} }

func canceled(contextErr error) error { return fmt.Errorf("%w: %w", ErrCanceled, contextErr) }
