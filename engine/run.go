package engine

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// closeGrace is how long Run goes on handing over completed sends after the program has failed
// or its context has ended. It is under the default --grace of tryst run, so that a rank which
// gives up can say so before it is killed.
const closeGrace = 4 * time.Second

// Run joins this process to its job as [Init] does, calls f with ctx and the world, and closes
// the world. It does so also if f fails, calls [runtime.Goexit] or panics, and the panic then
// goes on. It returns the error of Init, or else that of f joined with that of [Comm.Close].
// A nil f gives [ErrInvalid].
//
// Closing hands every completed send to its receiver's engine, even if ctx has ended. While f
// has succeeded and ctx lasts, that may take any time. Otherwise it gets four seconds, so that a
// stopped peer hides no failure and defeats no interrupt; what is then dropped gives [ErrCanceled].
//
// Once the world is closed, the other ranks' calls that need this one fail with a [*PeerError].
// Exit with a status other than 0 if Run fails, so that the launcher ends those that wait for
// anything else, such as [AnySource]. Do that after Run has returned, since [os.Exit] and
// [log.Fatal] within f skip the closing.
func Run(ctx context.Context, f func(ctx context.Context, world *Comm) error, options ...Option) (err error) {
	if f == nil {
		return fmt.Errorf("%w: Run needs a function to call, not nil", ErrInvalid)
	}
	world, err := Init(ctx, options...)
	if err != nil {
		return err
	}
	// The grace begins when hurry ends: with ctx, or as f fails in any way.
	hurry, startGrace := context.WithCancel(ctx)
	defer startGrace()
	succeeded := false
	defer func() {
		if !succeeded {
			startGrace()
		}
		closing, stop := withGrace(hurry, closeGrace)
		defer stop()
		if closeErr := world.Close(closing); closeErr != nil {
			err = errors.Join(err, closeErr)
		}
	}()
	err = f(ctx, world)
	succeeded = err == nil
	return err
}

// withGrace returns a context that ends some time after parent, or after this call if parent
// has ended already.
func withGrace(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	go func() {
		defer cancel()
		select {
		case <-parent.Done():
		case <-ctx.Done():
		}
		select {
		case <-time.After(grace):
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
