package handshake

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type slowSocket struct{ closed atomic.Bool }

func (s *slowSocket) Close() error {
	time.Sleep(10 * time.Millisecond)
	s.closed.Store(true)
	return nil
}

func TestCloseWithIsEitherPreventedOrOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var early, late slowSocket
		ctx, cancel := context.WithCancel(t.Context())
		prevented, stop := CloseWith(ctx, &early)(), CloseWith(ctx, &late)
		cancel()
		if stop() || !late.closed.Load() {
			t.Error("stop returned while the socket was being closed")
		}
		if !prevented || early.closed.Load() {
			t.Error("a socket was closed after stop")
		}
	})
}
