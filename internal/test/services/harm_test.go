package services

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/tool/look"
	"github.com/tryst/tryst/internal/wire"
)

func TestClientsThatStopOrDieHarmNoOther(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		ctx := patient(t)
		l := listen(t, transport)
		serveEchoes(t, l)
		good := dial(ctx, t, l)
		var stopped []func() error
		for i := range 12 { // That is more than there are lanes to hold.
			process, _ := startClient(t, []string{"talk", "never read"}[i%2], l.Addr().String(), transport, nil)
			for size := 1; size <= longest; size *= 4 + i {
				must(t, echo(ctx, good, size))
			}
			if i%4 == 3 {
				must(t, process.Kill())
			} else {
				must(t, process.Signal(syscall.SIGSTOP))
				stopped = append(stopped, process.Kill)
			}
		}
		for size := 1; size <= longest; size *= 2 {
			must(t, errors.Join(echo(ctx, good, size), echo(ctx, dial(ctx, t, l), size)))
		}
		open := counter(good, "connections.open")
		for _, kill := range stopped {
			must(t, kill())
		}
		eventually(ctx, t, "the dead clients' handlers end", func() bool { return counter(good, "connections.open") <= open-len(stopped) })
	})
}

const (
	budget       = 256 << 20
	narrowWindow = 32 << 10
)

// flood starts more sends than a full window has credit for.
func flood(c *engine.Comm) {
	message := make([]byte, 8<<10)
	for range 200 {
		engine.Isend(c, 0, 0, message)
	}
}

func TestOneBudgetBoundsAllFloods(t *testing.T) {
	ctx := patient(t)
	l := listen(t, "shm")
	const clients = 400
	var accepted []*engine.Comm
	for range clients {
		flood(dial(ctx, t, l))
		accepted = append(accepted, accept(ctx, t, l))
	}
	held := 0
	eventually(ctx, t, "the floods have used the budget", func() bool {
		held = 0
		for _, c := range accepted {
			if counter(c, "unexpected.messages") < 200 {
				return false
			}
			held += counter(c, "unexpected.bytes")
		}
		return held > budget*3/4
	})
	if most := budget + clients*narrowWindow; held > most {
		t.Errorf("the server holds %d bytes, and may hold %d", held, most)
	}
	serveEchoes(t, l)
	late := dial(ctx, t, l)
	for size := 1; size <= longest; size *= 2 {
		must(t, echo(ctx, late, size))
	}
	for range 200 { // Nothing is lost.
		_, err := engine.Recv(ctx, accepted[clients-1], 1, 0, make([]byte, 8<<10))
		must(t, err)
	}
}

func TestIdleClientsGiveTheirCreditToABusyOne(t *testing.T) {
	ctx := patient(t)
	l := listen(t, "shm")
	for range 300 {
		dial(ctx, t, l)
		accept(ctx, t, l)
	}
	c := dial(ctx, t, l)
	if lent := counter(c, "connections.lent_bytes"); lent < budget-1<<20 {
		t.Fatalf("the idle connections have only %d bytes of credit", lent)
	}
	for range 64 { // No receive is ever posted.
		must(t, engine.Send(ctx, c, 0, 0, make([]byte, 8<<10)))
	}
}

func TestClientsThatCloseLeaveABoundedAmount(t *testing.T) {
	ctx := patient(t)
	l := listen(t, "shm")
	const size = 60 << 20
	message := make([]byte, size)
	message[size-1] = 1
	var last *engine.Comm
	closed := make(chan error, 1)
	for i := range budget/size + 1 {
		c := dial(ctx, t, l)
		last = accept(ctx, t, l)
		must(t, engine.Send(ctx, c, 0, 0, message)) // It completes once it is staged.
		go func() { closed <- c.Close(ctx) }()
		if i < budget/size {
			must(t, <-closed)
		}
	}
	select {
	case err := <-closed:
		t.Fatalf("a Close past the budget did not wait: %v", err)
	case <-time.After(100 * time.Millisecond):
	}
	message = make([]byte, size)
	if _, err := engine.Recv(ctx, last, 1, 0, message); err != nil || message[size-1] != 1 {
		t.Errorf("the message that stayed with its sender gives %v", err)
	}
	must(t, <-closed)
}

// dialByHand returns a socket that has become a link, and has said Hello.
func dialByHand(t *testing.T, l *engine.Listener) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", l.Addr().String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, handshake.Key{Secret: []byte(secret), Listener: "service"}.Prove(conn))
	_, err = conn.Write(append(handshake.AppendText(nil, "tcp"), "\x00\x00\x00\x00"+handshake.Confirmation...))
	must(t, err)
	_, err = conn.Write(record(wire.Control{Kind: wire.Hello}))
	must(t, err)
	return conn
}

func record(c wire.Control) []byte { return framed(c.Put(new([wire.MaxControlSize]byte))) }

func framed(b []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(b))), b...)
}

func TestNonsenseEndsOnlyItsOwnConnection(t *testing.T) {
	ctx := patient(t)
	l := listen(t, "tcp")
	serveEchoes(t, l)
	good := dial(ctx, t, l)
	random := rand.New(rand.NewPCG(1, 2))
	small := func() int { return random.IntN(1 << random.IntN(16)) }
	for range 300 {
		conn := dialByHand(t, l)
		var script []byte
		for range 1 + random.IntN(20) {
			script = append(script, record(wire.Control{
				Kind: wire.Kind(1 + random.IntN(int(wire.Time))), Flags: wire.Flags(small()), Protocol: uint8(random.IntN(9)),
				Context: uint32(random.IntN(6)), Tag: uint32(random.IntN(2)), Seq: uint64(random.IntN(3)), Length: small(), Offset: small(),
			})...)
		}
		_, _ = conn.Write(script) // The server may hang up at any point.
		must(t, conn.(*net.TCPConn).CloseWrite())
		_, _ = io.Copy(io.Discard, conn)
		must(t, echo(ctx, good, 1+small()))
	}
	eventually(ctx, t, "only the good connection is left", func() bool { return counter(good, "connections.open") == 2 })
	if lent := counter(good, "connections.lent_bytes"); lent > 2<<20 {
		t.Errorf("%d bytes of the budget are lent", lent)
	}
}

func TestAClientThatAsksWithoutReadingIsCutOff(t *testing.T) {
	ctx := patient(t)
	l := listen(t, "tcp")
	conn, server := dialByHand(t, l), accept(ctx, t, l)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	questions := []byte(strings.Repeat(string(record(wire.Control{Kind: wire.Withdraw})), 1000))
	for sent := 0; ; sent += len(questions) {
		if _, err := conn.Write(questions); err != nil {
			break
		}
		if sent > 256<<20 {
			t.Fatal("the server keeps all its answers")
		}
	}
	if _, err := engine.Recv[byte](ctx, server, 1, 0, nil); err == nil || !strings.Contains(err.Error(), "without reading") {
		t.Errorf("the connection ends with %v", err)
	}
}

// The busy handler never has to wait, so it is never the goroutine that polls for all.
func TestAnEndlessStreamKeepsNoOtherClientWaiting(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		ctx := patient(t)
		l := listen(t, transport)
		startClient(t, "stream", l.Addr().String(), transport, nil)
		busy := accept(ctx, t, l)
		ended := make(chan error)
		go func() {
			var err error
			for room := make([]byte, 8<<10); err == nil; {
				_, err = engine.Recv(ctx, busy, 1, 0, room)
			}
			ended <- err
		}()
		serveEchoes(t, l)
		for range 3 {
			startClient(t, "talk", l.Addr().String(), transport, nil)
		}
		eventually(ctx, t, "every client has been served", func() bool {
			report, err := look.Look(ctx, []int{os.Getpid()}, time.Minute)
			must(t, err)
			served := 0
			for _, job := range report.Jobs {
				if r := job.Ranks[0]; r.PID == os.Getpid() {
					for _, c := range r.Snapshot.Service.Connections {
						served += min(int(c.Sent), 20)
					}
				}
			}
			return served == 3*20
		})
		abandon(busy)
		if err := <-ended; !errors.Is(err, engine.ErrClosed) {
			t.Errorf("the stream ended with %v", err)
		}
	})
}
