// Package pmix is a client of a launcher's PMIx server. It works through the site's
// own libpmix, which it finds and loads at run time (load.go, bridge.go).
//
// It is a part of the engine; programs import package engine instead.
package pmix

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// The variables that a PMIx launcher gives each rank.
const (
	Namespace = "PMIX_NAMESPACE"
	Rank      = "PMIX_RANK"
)

// joined is the variable in which a process tells its children which rank has connected. They
// inherit the launcher's variables too, and would wait for ever in a Fence of their own.
const joined = "_TRYST_PMIX_JOINED"

const longestPause = time.Second

// ErrJoined is the error of a second Connect for one rank.
var ErrJoined = errors.New("a rank can join its job only once, and its children cannot")

var errLeft = errors.New("this rank has left its job")

// An Identity is a process's place in its job.
type Identity struct {
	Namespace  string
	Rank, Size int
	LocalSize  int // The ranks on this host, or 0 if the launcher does not say.
}

// A library is a loaded libpmix. Its calls cannot be interrupted.
type library interface {
	connect() (Identity, error)
	publish(key, value string) error
	fence() error
	get(rank int, key string) (string, error)
	finalize() error
}

// A Client is this process's connection to the launcher. A call whose context ends
// returns at once, and goes on in the background.
type Client struct {
	Identity
	library library
	// calls is held for reading during each call, since finalizing frees what they use.
	calls     sync.RWMutex
	finalized bool
}

// connected is set for good, as the launcher counts each rank in and out once.
var connected atomic.Bool

// Connect loads libpmix as Load does, and connects to the server that the environment names.
func Connect(ctx context.Context, launcher int) (*Client, error) {
	if _, err := Load(launcher); err != nil {
		return nil, err
	}
	self := os.Getenv(Namespace) + " " + os.Getenv(Rank)
	if os.Getenv(joined) == self || connected.Swap(true) {
		return nil, ErrJoined
	}
	// This comes before the library starts a thread that reads the environment.
	if err := os.Setenv(joined, self); err != nil {
		return nil, err
	}
	c := &Client{library: loaded.library}
	var err error
	if c.Identity, err = call(ctx, c, c.library.connect); err != nil {
		return nil, err
	}
	// A library that finds no server may make up a job of one.
	if want := os.Getenv(Namespace); c.Namespace != want {
		return nil, fmt.Errorf("libpmix did not reach the server of the job %q", want)
	}
	return c, nil
}

// Publish offers a text without zero bytes to all ranks, from the next Fence on.
func (c *Client) Publish(ctx context.Context, key, value string) error {
	return c.do(ctx, func() error { return c.library.publish(key, value) })
}

// Fence waits for all ranks. It brings what they have published to each host's server,
// so that a Get depends on no other host, whose server ends with its ranks.
func (c *Client) Fence(ctx context.Context) error { return c.do(ctx, c.library.fence) }

// Get fetches what a rank has published before a Fence. Slurm's server sometimes denies a
// value just after the fence that brought it, so Get asks again for about two seconds.
func (c *Client) Get(ctx context.Context, rank int, key string) (string, error) {
	for pause := time.Millisecond; ; pause *= 2 {
		value, err := call(ctx, c, func() (string, error) { return c.library.get(rank, key) })
		if err == nil || errors.Is(err, errLeft) || pause > longestPause {
			return value, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// Finalize tells the launcher that this rank has ended in order.
func (c *Client) Finalize(ctx context.Context) error {
	_, err := await(ctx, func() (struct{}, error) {
		c.calls.Lock()
		defer c.calls.Unlock()
		c.finalized = true
		return struct{}{}, c.library.finalize()
	})
	return err
}

func (c *Client) do(ctx context.Context, f func() error) error {
	_, err := call(ctx, c, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

func call[T Identity | string | struct{}](ctx context.Context, c *Client, f func() (T, error)) (T, error) {
	return await(ctx, func() (none T, _ error) {
		c.calls.RLock()
		defer c.calls.RUnlock()
		if c.finalized {
			return none, errLeft
		}
		return f()
	})
}

func await[T Identity | string | struct{}](ctx context.Context, f func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = f()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
