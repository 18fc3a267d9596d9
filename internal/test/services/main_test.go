package services

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/test/skip"
	"github.com/tryst/tryst/internal/test/softverbs"
)

const (
	secret  = "a secret for tests"
	longest = 1 << 20
)

var (
	role    = flag.String("role", "", "set by the tests, for a process that is a client")
	address = flag.String("address", "", "the server of that client")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *role != "" {
		fmt.Fprintln(os.Stderr, beClient(context.Background()))
		os.Exit(1)
	}
	os.Exit(softverbs.Main(m.Run, softverbs.InfiniBand("plain", 1)))
}

// beClient says on which transport it has connected, and then plays its role until it is killed.
func beClient(ctx context.Context) error {
	c, err := engine.Dial(ctx, *address)
	if err != nil {
		return err
	}
	fmt.Println(c.Transport(0))
	out := make([]byte, longest)
	for size := 1; err == nil; size = size*7%longest + 1 {
		switch *role {
		case "talk":
			err = echo(ctx, c, size)
		case "stream":
			err = engine.Send(ctx, c, 0, 0, out[:8<<10])
		case "never read":
			err = engine.Send(ctx, c, 0, 0, out[:size])
		}
	}
	return err
}

// startClient returns a client's process once it has connected, and its transport.
func startClient(t *testing.T, role, address, transports string, as *syscall.Credential) (*os.Process, string) {
	t.Helper()
	cmd := exec.Command("/proc/self/exe", "-role", role, "-address", address)
	cmd.Env = append(os.Environ(), "TRYST_SECRET="+secret, "TRYST_TRANSPORT="+transports)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Credential: as}
	var errors bytes.Buffer
	cmd.Stderr = &errors
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // It was killed.
	})
	var transport string
	if _, err := fmt.Fscanln(output, &transport); err != nil {
		t.Fatalf("the client did not connect: %v: %s", cmd.Wait(), &errors)
	}
	return cmd.Process, transport
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patient returns a context that ends if the test hangs.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func eventually(ctx context.Context, t *testing.T, what string, condition func() bool) {
	t.Helper()
	for !condition() {
		if ctx.Err() != nil {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(time.Millisecond)
	}
}

func onEachTransport(t *testing.T, f func(t *testing.T, transport string)) {
	for _, transport := range []string{"shm", "rdma", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			if transport == "rdma" && softverbs.Current() == nil {
				skip.OutsideCI(t, "needs the software adapter")
			}
			f(t, transport)
		})
	}
}

func options(transports ...string) []engine.Option {
	return []engine.Option{engine.WithSecret(secret), engine.WithTransport(transports...)}
}

func listen(t *testing.T, transports ...string) *engine.Listener {
	t.Helper()
	l, err := engine.Listen(t.Context(), "127.0.0.1:0", options(transports...)...)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func dial(ctx context.Context, t *testing.T, l *engine.Listener, transports ...string) *engine.Comm {
	t.Helper()
	c, err := engine.Dial(ctx, l.Addr().String(), options(transports...)...)
	must(t, err)
	t.Cleanup(func() { abandon(c) })
	return c
}

func accept(ctx context.Context, t *testing.T, l *engine.Listener) *engine.Comm {
	t.Helper()
	c, err := l.Accept(ctx)
	must(t, err)
	t.Cleanup(func() { abandon(c) })
	return c
}

// abandon closes a connection without waiting for its other end.
func abandon(c *engine.Comm) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = c.Close(ctx)
}

// serveEchoes sends each message with tag 0 back, until the test ends.
func serveEchoes(t *testing.T, l *engine.Listener) {
	ctx, cancel := context.WithCancel(context.Background())
	var handlers sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		handlers.Wait()
	})
	handlers.Go(func() {
		for {
			c, err := l.Accept(ctx)
			if err != nil {
				return
			}
			handlers.Go(func() {
				defer abandon(c)
				for err == nil {
					var message []byte
					message, _, err = engine.RecvGrow[byte](ctx, c, 1, 0, nil, longest)
					if err == nil {
						err = engine.Send(ctx, c, 1, 0, message)
					}
				}
			})
		}
	})
}

// echo checks that a message comes back.
func echo(ctx context.Context, c *engine.Comm, size int) error {
	out, in := bytes.Repeat([]byte{byte(size), 1, byte(os.Getpid())}, size/3+1)[:size], make([]byte, size)
	if _, err := engine.Sendrecv(ctx, c, 0, 0, out, 0, 0, in); err != nil {
		return err
	}
	if !bytes.Equal(in, out) {
		return fmt.Errorf("a message of %d bytes came back changed", size)
	}
	return nil
}

func counter(c *engine.Comm, name string) int { return int(c.Stats().Counters[name]) }
