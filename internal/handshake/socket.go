package handshake

import (
	"context"
	"net"
	"sync"
	"time"
)

const (
	// Patience is how long an acceptor waits for a dialler's proof. A dialler that
	// was stopped for longer finds the connection closed, and dials again.
	Patience = 5 * time.Second

	// maxUnproven bounds the accepted connections that have yet to give a proof.
	// Further ones wait in the kernel's backlog.
	maxUnproven = 128
)

// Listen opens a listener whose TCP connections fail once the other host has
// been silent for about peerTimeout.
func Listen(ctx context.Context, network, address string, peerTimeout time.Duration) (net.Listener, error) {
	config := net.ListenConfig{KeepAliveConfig: keepAlive(peerTimeout)}
	config.SetMultipathTCP(false) // on by default, and lacks some of TCP's socket options
	return config.Listen(ctx, network, address)
}

// Dialer is the counterpart of Listen. It gives up after a third of peerTimeout:
// callers count attempts, since a clock also runs while this process is stopped.
func Dialer(peerTimeout time.Duration) *net.Dialer {
	return &net.Dialer{Timeout: max(peerTimeout/3, 100*time.Millisecond), KeepAliveConfig: keepAlive(peerTimeout)}
}

// keepAlive spreads probes over the second half of timeout. The kernel answers
// them for a stopped process, and counts in whole seconds.
func keepAlive(timeout time.Duration) net.KeepAliveConfig {
	const kernelLimit = 32767 * time.Second
	idle := min(max((timeout/2).Truncate(time.Second), time.Second), kernelLimit)
	interval := min(max((timeout/10).Truncate(time.Second), time.Second), kernelLimit)
	count := min(max((timeout-idle+interval-1)/interval, 1), 127)
	return net.KeepAliveConfig{Enable: true, Idle: idle, Interval: interval, Count: int(count)}
}

// Serve calls handle, in a goroutine of its own, with each connection that
// proves k, and closes the connection afterwards. When ctx ends it closes the
// listener and all connections, and returns once the handlers have.
func (k Key) Serve(ctx context.Context, listener net.Listener, handle func(net.Conn)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	unproven := make(chan struct{}, maxUnproven)
	for ctx.Err() == nil {
		unproven <- struct{}{} // the end of ctx frees every slot
		conn, err := listener.Accept()
		if err != nil {
			// Out of descriptors, most likely; the dialler stays in the backlog.
			<-unproven
			Pause(ctx, 50*time.Millisecond)
			continue
		}
		handlers.Go(func() {
			defer conn.Close()
			defer CloseWith(ctx, conn)()
			_ = conn.SetDeadline(time.Now().Add(Patience))
			err := k.check(conn)
			<-unproven
			if err == nil && conn.SetDeadline(time.Time{}) == nil {
				handle(conn)
			}
		})
	}
}

// CloseWith closes conn when ctx ends, unless stop is called first.
func CloseWith(ctx context.Context, conn net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = conn.Close() })
}

// Pause sleeps for d, or until ctx ends.
func Pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
