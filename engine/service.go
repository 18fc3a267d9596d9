package engine

import (
	"context"
	"fmt"
	"net"

	"github.com/tryst/tryst/internal/service"
)

// A Listener accepts connections. It is safe for concurrent use.
type Listener service.Listener

// Listen waits for other processes at a TCP address, host:port, as net.Listen does. It needs no [Init].
// Ctx covers only this call.
//
// Both ends need the same secret, from [WithSecret] or TRYST_SECRET; without one the error is [ErrInvalid].
// Each pair then takes the best transport that both allow, and shared memory only if one user runs both.
// The settings that find a job, and those of tuning, do not apply.
//
// All the connections of a process, accepted or dialled, share one engine. So [WaitAny] takes the
// requests of any of them together, and one budget bounds their unreceived messages.
func Listen(ctx context.Context, address string, options ...Option) (*Listener, error) {
	s, err := loadSettings(options)
	if err != nil {
		return nil, err
	}
	l, err := service.Listen(ctx, address, s)
	return (*Listener)(l), err
}

// Accept waits for a process to [Dial], and returns the connection: a communicator of two ranks, in which this
// process is rank 0 and the dialler rank 1. It is a world of its own, so close it when it is no longer
// needed, also after the dialler has gone. If ctx ends first the error is [ErrCanceled], and once the
// listener is closed it is [ErrClosed] and net.ErrClosed. No dialler can make Accept fail.
func (l *Listener) Accept(ctx context.Context) (*Comm, error) {
	if l == nil {
		return nil, fmt.Errorf("%w: nil Listener", ErrInvalid)
	}
	c, err := (*service.Listener)(l).Accept(ctx)
	return (*Comm)(c), err
}

// Addr returns the TCP address, which has the port that the kernel chose if Listen was given port 0.
func (l *Listener) Addr() net.Addr {
	if l == nil {
		return nil
	}
	return (*service.Listener)(l).Addr()
}

// Close ends Accept, and the connections that it has not returned. Those that it has returned live on.
// It may be called again, or on a nil Listener.
func (l *Listener) Close() error {
	if l == nil {
		return nil
	}
	return (*service.Listener)(l).Close()
}

// Dial connects to a process that has called [Listen] with the same secret, and returns a communicator of two
// ranks, in which the listener is rank 0 and this process rank 1. It does not wait for Accept. It fails at once
// if nothing listens, and after the peer timeout if the listener does not answer. Ctx covers only this call.
//
// A connection that has failed stays so: close it, and dial again.
func Dial(ctx context.Context, address string, options ...Option) (*Comm, error) {
	s, err := loadSettings(options)
	if err != nil {
		return nil, err
	}
	c, err := service.Dial(ctx, address, s)
	return (*Comm)(c), err
}
