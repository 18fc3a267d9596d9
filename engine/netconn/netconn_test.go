package netconn_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/engine/netconn"
	"github.com/tryst/tryst/internal/test/skip"
	"github.com/tryst/tryst/internal/test/softverbs"
)

// peerVariable makes the process a client that writes to an address for ever.
const peerVariable = "NETCONN_TEST_SERVER"

var secret = engine.WithSecret("a secret for tests")

func TestMain(m *testing.M) {
	if address := os.Getenv(peerVariable); address != "" {
		conn, err := netconn.Dial(context.Background(), address, secret)
		for block := make([]byte, 1<<20); err == nil; {
			_, err = conn.Write(block)
		}
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(softverbs.Main(m.Run, softverbs.InfiniBand("plain", 1)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onEachTransport(t *testing.T, f func(*testing.T, net.Listener)) {
	for _, transport := range []string{"shm", "rdma", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			if transport == "rdma" && softverbs.Current() == nil {
				skip.OutsideCI(t, "needs the software adapter")
			}
			l, err := netconn.Listen(t.Context(), "127.0.0.1:0", secret, engine.WithTransport(transport))
			must(t, err)
			defer l.Close()
			f(t, l)
		})
	}
}

func pipe(l net.Listener) (client, server net.Conn, stop func(), err error) {
	client, err = netconn.Dial(context.Background(), l.Addr().String(), secret)
	if err != nil {
		return nil, nil, nil, err
	}
	server, err = l.Accept()
	return client, server, func() { _, _ = client.Close(), server.Close() }, err
}

func mustPipe(t *testing.T, l net.Listener) (client, server net.Conn) {
	t.Helper()
	client, server, stop, err := pipe(l)
	must(t, err)
	t.Cleanup(stop)
	return client, server
}

func TestConn(t *testing.T) {
	onEachTransport(t, func(t *testing.T, l net.Listener) {
		nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) { return pipe(l) })
	})
}

// withinAJob calls f with the worlds of both ranks.
func withinAJob(t *testing.T, f func(t *testing.T, first, second *engine.Comm), options ...engine.Option) {
	second := make(chan *engine.Comm)
	enginetest.Run(t, 2, func(t *testing.T, world *engine.Comm) {
		if world.Rank() == 0 {
			f(t, world, <-second)
		} else {
			second <- world
		}
		must(t, world.Barrier(t.Context()))
	}, options...)
}

// Every stream has the same tag, so each also shows that the one before has left nothing behind.
func TestConnWithinAJob(t *testing.T) {
	for _, transport := range []string{"shm", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			withinAJob(t, func(t *testing.T, first, second *engine.Comm) {
				nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
					a, b := netconn.New(first, 1, 7), netconn.New(second, 0, 7)
					return a, b, func() { _, _ = a.Close(), b.Close() }, nil
				})
			}, engine.WithTransport(transport), engine.WithProtocol("cooperative"))
		})
	}
}

func TestStreamsOfAJobAreIndependent(t *testing.T) {
	withinAJob(t, func(t *testing.T, first, second *engine.Comm) {
		unread, unreading := netconn.New(first, 1, 1), netconn.New(second, 0, 1)
		fill(t, unread)
		a, b := netconn.New(first, 1, 2), netconn.New(second, 0, 2)
		transfer(t, a, b, 100<<10)

		must(t, errors.Join(unreading.Close(), unread.SetWriteDeadline(time.Time{})))
		wantBrokenPipe(t, unread)
		must(t, errors.Join(unread.Close(), a.Close(), b.Close()))

		for _, wrong := range []net.Conn{netconn.New(nil, 0, 0), netconn.New(first, engine.AnySource, 0), netconn.New(first, 1, -1)} {
			_, readErr := wrong.Read(make([]byte, 1))
			_, writeErr := wrong.Write(make([]byte, 1))
			if !errors.Is(readErr, engine.ErrInvalid) || !errors.Is(writeErr, engine.ErrInvalid) || wrong.Close() != nil {
				t.Errorf("with a wrong argument, Read gives %v and Write %v", readErr, writeErr)
			}
		}
	})
}

// fill writes until the stream has no room, and returns how much it took.
func fill(t *testing.T, conn net.Conn) (total int) {
	t.Helper()
	for block, timeouts := make([]byte, 1<<20), 0; timeouts < 2; {
		must(t, conn.SetWriteDeadline(time.Now().Add(30*time.Millisecond)))
		n, err := conn.Write(block)
		total += n
		switch {
		case total > 64<<20:
			t.Fatal("nothing holds the writer back")
		case err != nil:
			wantError(t, err, "write", os.ErrDeadlineExceeded)
			timeouts++
		}
	}
	return total
}

// transfer writes and reads random bytes in pieces of all sizes, and then ends that direction.
func transfer(t *testing.T, from, to net.Conn, size int) {
	t.Helper()
	sent := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	piece := func(r *rand.Rand) int { return 1 + r.IntN(1<<r.IntN(19)) }
	written := make(chan error, 1)
	go func() {
		var err error
		for r, rest := rand.New(rand.NewPCG(1, 1)), sent; len(rest) > 0 && err == nil; {
			var n int
			n, err = from.Write(rest[:min(piece(r), len(rest))])
			rest = rest[n:]
		}
		written <- errors.Join(err, from.(interface{ CloseWrite() error }).CloseWrite())
	}()
	var got []byte
	var err error
	for r, room := rand.New(rand.NewPCG(2, 2)), make([]byte, 1<<19); err == nil; {
		var n int
		n, err = to.Read(room[:piece(r)])
		got = append(got, room[:n]...)
	}
	if err != io.EOF || !bytes.Equal(got, sent) { //nolint:errorlint // Read must give io.EOF itself.
		t.Fatalf("read %d of %d bytes, and then %v", len(got), size, err)
	}
	must(t, <-written)
}

func wantError(t *testing.T, err error, op string, cause error) {
	t.Helper()
	opError, ok := err.(*net.OpError) //nolint:errorlint // Package net's own errors are not wrapped.
	if !ok || opError.Op != op || !errors.Is(err, cause) || opError.Timeout() != errors.Is(cause, os.ErrDeadlineExceeded) {
		t.Errorf("got %#v (%v), want a *net.OpError of %s for %v", err, err, op, cause)
	}
}

func wantBrokenPipe(t *testing.T, conn net.Conn) {
	t.Helper()
	must(t, conn.SetWriteDeadline(time.Now().Add(time.Minute)))
	var err error
	for err == nil {
		_, err = conn.Write([]byte("anyone there?"))
	}
	wantError(t, err, "write", syscall.EPIPE)
}

func errOf[T any](_ T, err error) error { return err }

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	onEachTransport(t, func(t *testing.T, l net.Listener) {
		client, server := mustPipe(t, l)
		if client.RemoteAddr().String() != l.Addr().String() || server.RemoteAddr().(*net.TCPAddr).String() != client.LocalAddr().String() {
			t.Errorf("the client is %v to %v, and to the server %v", client.LocalAddr(), client.RemoteAddr(), server.RemoteAddr())
		}
		transfer(t, client, server, 5<<20)
		wantError(t, errOf(client.Write([]byte{1})), "write", syscall.EPIPE)
		transfer(t, server, client, 1<<20)

		client, server = mustPipe(t, l)
		must(t, client.Close())
		wantBrokenPipe(t, server)
		wantError(t, errOf(client.Read([]byte{1})), "read", net.ErrClosed)
		wantError(t, errOf(client.Write([]byte{1})), "write", net.ErrClosed)
		wantError(t, client.SetDeadline(time.Time{}), "set", net.ErrClosed)
		wantError(t, client.Close(), "close", net.ErrClosed)

		must(t, l.Close())
		wantError(t, errOf(l.Accept()), "accept", net.ErrClosed)
		wantError(t, l.Close(), "close", net.ErrClosed)
		wantError(t, errOf(netconn.Dial(t.Context(), l.Addr().String(), secret)), "dial", syscall.ECONNREFUSED)
	})
}

func TestWhatWriteHasCountedArrivesAfterClose(t *testing.T) {
	onEachTransport(t, func(t *testing.T, l net.Listener) {
		client, server := mustPipe(t, l)
		written := fill(t, client)
		must(t, client.Close())
		if read, err := io.Copy(io.Discard, server); err != nil || int(read) != written {
			t.Errorf("read %d of %d bytes, and then %v", read, written, err)
		}
	})
}

func TestAStoppedPeerHoldsUpNoDeadlineAndADeadOneGivesNoEOF(t *testing.T) {
	onEachTransport(t, func(t *testing.T, l net.Listener) {
		for _, closes := range []bool{false, true} {
			peer := exec.Command("/proc/self/exe")
			peer.Env, peer.Stderr = append(os.Environ(), peerVariable+"="+l.Addr().String()), os.Stderr
			peer.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			must(t, peer.Start())
			defer peer.Wait()         //nolint:errcheck // It is killed.
			defer peer.Process.Kill() //nolint:errcheck // It may be dead already.
			conn, err := l.Accept()
			must(t, err)
			room := make([]byte, 1<<20)
			must(t, errOf(io.CopyN(io.Discard, conn, 5<<20)))
			must(t, peer.Process.Signal(syscall.SIGSTOP))

			must(t, conn.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
			for err == nil {
				_, err = conn.Read(room)
			}
			wantError(t, err, "read", os.ErrDeadlineExceeded)
			fill(t, conn)
			if !closes {
				must(t, errors.Join(peer.Process.Kill(), conn.SetDeadline(time.Time{})))
				wantError(t, errOf(io.ReadAll(conn)), "read", syscall.ECONNRESET)
			}
			must(t, conn.Close())
		}
	})
}

func TestHTTP1(t *testing.T) { onEachTransport(t, echoByHTTP("HTTP/1.1", (*httptest.Server).Start)) }
func TestHTTP1OverTLS(t *testing.T) {
	onEachTransport(t, echoByHTTP("HTTP/1.1", (*httptest.Server).StartTLS))
}
func TestHTTP2OverTLS(t *testing.T) {
	onEachTransport(t, echoByHTTP("HTTP/2.0", (*httptest.Server).StartTLS))
}

func echoByHTTP(proto string, start func(*httptest.Server)) func(*testing.T, net.Listener) {
	return func(t *testing.T, l net.Listener) {
		server := &httptest.Server{Listener: l, EnableHTTP2: proto == "HTTP/2.0"}
		server.Config = &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // The client sees what is missing.
			_, _ = w.Write(body)
		})}
		start(server)
		defer server.Close()
		client := server.Client()
		client.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			return netconn.Dial(ctx, address, secret)
		}
		for size := 1; size < 1<<20; size *= 9 {
			sent := bytes.Repeat([]byte{byte(size), 1, 2}, size)
			response, err := client.Post(server.URL, "text/plain", bytes.NewReader(sent))
			must(t, err)
			got, err := io.ReadAll(response.Body)
			if err = errors.Join(err, response.Body.Close()); err != nil || response.Proto != proto || !bytes.Equal(got, sent) {
				t.Fatalf("%d of %d bytes came back by %s, with %v", len(got), len(sent), response.Proto, err)
			}
		}
	}
}
