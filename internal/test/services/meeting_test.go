package services

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/internal/test/skip"
	"github.com/tryst/tryst/internal/tool/look"
)

func TestThePairTakesItsBestTransport(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		ctx := patient(t)
		for _, allowed := range [][2][]string{{nil, {transport, "tcp"}}, {{"tcp", transport}, nil}} {
			l := listen(t, allowed[0]...)
			client, server := dial(ctx, t, l, allowed[1]...), accept(ctx, t, l)
			if server.Rank() != 0 || client.Rank() != 1 || client.Size() != 2 || client.Transport(0) != transport || server.Transport(1) != transport {
				t.Errorf("with %v: ranks %d and %d of %d, over %s", allowed, server.Rank(), client.Rank(), client.Size(), client.Transport(0))
			}
		}
	})
}

func TestAnotherUserGetsNoSharedMemory(t *testing.T) {
	if os.Geteuid() != 0 {
		skip.OutsideCI(t, "needs root")
	}
	l := listen(t)
	serveEchoes(t, l)
	if _, transport := startClient(t, "talk", l.Addr().String(), "shm,tcp", &syscall.Credential{Uid: 12345, Gid: 12345}); transport != "tcp" {
		t.Errorf("it connected over %s", transport)
	}
}

func TestFailuresNameTheirCauses(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	ctx := patient(t)
	l, gone := listen(t, "tcp"), listen(t)
	defer l.Close()
	must(t, gone.Close())
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	ended, cancel := context.WithCancel(ctx)
	cancel()

	dialling := func(ctx context.Context, address net.Addr, more ...engine.Option) error {
		_, err := engine.Dial(ctx, address.String(), append(options(), more...)...)
		return err
	}
	_, noSecret := engine.Listen(ctx, "127.0.0.1:0")
	_, inUse := engine.Listen(ctx, l.Addr().String(), options()...)
	_, noSecretToDial := engine.Dial(ctx, l.Addr().String())
	_, canceled := l.Accept(ended)
	_, closed := gone.Accept(ctx)
	_, none := (*engine.Listener)(nil).Accept(ctx)
	for _, c := range []struct {
		err, is error
		says    string
	}{
		{noSecret, engine.ErrInvalid, "TRYST_SECRET"},
		{noSecretToDial, engine.ErrInvalid, "TRYST_SECRET"},
		{inUse, syscall.EADDRINUSE, l.Addr().String()},
		{canceled, engine.ErrCanceled, "context canceled"},
		{closed, engine.ErrClosed, "listener"},
		{closed, net.ErrClosed, "listener"},
		{none, engine.ErrInvalid, "nil"},
		{dialling(ctx, gone.Addr()), syscall.ECONNREFUSED, gone.Addr().String()},
		{dialling(ended, l.Addr()), engine.ErrCanceled, "context canceled"},
		{dialling(ctx, silent.Addr(), engine.WithPeerTimeout(50*time.Millisecond)), os.ErrDeadlineExceeded, "no answer within 50ms"},
		{dialling(ctx, l.Addr(), engine.WithSecret("another")), nil, "different secret"},
		{dialling(ctx, l.Addr(), engine.WithTransport("shm")), nil, "no transport in common"},
		{dialling(ctx, l.Addr(), engine.WithCheck(true)), nil, "TRYST_CHECK"},
		{dialling(ctx, l.Addr(), engine.WithProtocol("fast")), engine.ErrInvalid, "TRYST_PROTOCOL"},
	} {
		if c.err == nil || c.is != nil && !errors.Is(c.err, c.is) || !strings.Contains(c.err.Error(), c.says) {
			t.Errorf("got %v, want %v and %q", c.err, c.is, c.says)
		}
	}
}

func TestADeadlineGivesOneErrorWhereverItStrikes(t *testing.T) {
	l := listen(t)
	serveEchoes(t, l)
	for i := range 300 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*3*time.Microsecond)
		c, err := engine.Dial(ctx, l.Addr().String(), options()...)
		cancel()
		abandon(c)
		if err != nil && (!errors.Is(err, engine.ErrCanceled) || !errors.Is(err, context.DeadlineExceeded)) {
			t.Fatal(err)
		}
	}
}

func TestAServerRestartsAtItsAddress(t *testing.T) {
	onEachTransport(t, func(t *testing.T, transport string) {
		ctx := patient(t)
		l := listen(t, transport)
		client, server := dial(ctx, t, l), accept(ctx, t, l)
		unaccepted := dial(ctx, t, l)
		must(t, l.Close())
		if _, err := engine.Recv[byte](ctx, unaccepted, 0, 0, nil); !errors.As(err, new(*engine.PeerError)) {
			t.Errorf("a connection that was never accepted gives %v", err)
		}
		must(t, engine.Send(ctx, client, 0, 0, []int{7}))
		enginetest.Kill(client)
		got := []int{0}
		if _, err := engine.Recv(ctx, server, 1, 0, got); err != nil || got[0] != 7 {
			t.Errorf("after the listener's Close: received %v, %v", got, err)
		}

		again, err := engine.Listen(ctx, l.Addr().String(), options(transport)...)
		must(t, err)
		defer again.Close()
		serveEchoes(t, again)
		must(t, echo(ctx, dial(ctx, t, again), longest))
	})
}

func TestASecretByItselfStartsAJobOfOne(t *testing.T) {
	t.Setenv("TRYST_SECRET", secret)
	must(t, engine.Run(patient(t), func(_ context.Context, world *engine.Comm) error {
		if world.Size() != 1 {
			t.Errorf("the world has %d ranks", world.Size())
		}
		return nil
	}))
}

func TestAJobListensAndDials(t *testing.T) {
	enginetest.Run(t, 2, func(t *testing.T, world *engine.Comm) {
		ctx := patient(t)
		l := listen(t)
		serveEchoes(t, l)
		ports := []int{l.Addr().(*net.TCPAddr).Port, 0}
		_, err := engine.Sendrecv(ctx, world, 1-world.Rank(), 0, ports[:1], 1-world.Rank(), 0, ports[1:])
		must(t, err)
		c, err := engine.Dial(ctx, (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: ports[1]}).String(), options()...)
		must(t, err)
		must(t, errors.Join(echo(ctx, c, longest), c.Close(ctx), world.Barrier(ctx)))
	})
}

// Every connection has the same ranks and contexts, so only the engine keeps their messages apart.
func TestOneGoroutineServesAllConnections(t *testing.T) {
	ctx := patient(t)
	l := listen(t)
	const clients, rounds = 9, 40
	var dialled, accepted []*engine.Comm
	requests, got := make([]engine.Request, clients), make([]int, clients)
	for i := range clients {
		dialled, accepted = append(dialled, dial(ctx, t, l, []string{"shm", "tcp"}[i/7])), append(accepted, accept(ctx, t, l))
		requests[i] = engine.Irecv(accepted[i], engine.AnySource, engine.AnyTag, got[i:i+1])
	}
	for n := range clients * rounds {
		sender := n * 4 % clients
		must(t, engine.Send(ctx, dialled[sender], 0, 0, []int{n}))
		i, _, err := engine.WaitAny(ctx, requests)
		if err != nil || i != sender || got[i] != n {
			t.Fatalf("message %d of connection %d came on %d, with %v", n, sender, i, err)
		}
		requests[i] = engine.Irecv(accepted[i], engine.AnySource, engine.AnyTag, got[i:i+1])
	}
}

func TestAWildcardTakesNothingOfAnotherConnection(t *testing.T) {
	ctx := patient(t)
	l := listen(t, "shm")
	busy, busyEnd := dial(ctx, t, l), accept(ctx, t, l)
	quiet, quietEnd := dial(ctx, t, l), accept(ctx, t, l)
	got := []int{0}
	for n := range 200 { // Both earn lanes, where a receive takes the next record by itself.
		must(t, errors.Join(engine.Send(ctx, busy, 0, 0, []int{n}), engine.Send(ctx, quiet, 0, 0, []int{-n})))
		for _, end := range []struct {
			c    *engine.Comm
			want int
		}{{quietEnd, -n}, {busyEnd, n}} {
			if _, err := engine.Recv(ctx, end.c, engine.AnySource, engine.AnyTag, got); err != nil || got[0] != end.want {
				t.Fatalf("received %v, %v; want %d", got, err, end.want)
			}
		}
	}
}

func TestInspectAndStatsShowConnections(t *testing.T) {
	ctx := patient(t)
	l := listen(t)
	client, server := dial(ctx, t, l, "tcp"), accept(ctx, t, l)
	must(t, engine.Send(ctx, client, 0, 5, []byte("abc")))
	_, err := engine.Probe[byte](ctx, server, 1, 5)
	must(t, err)
	if open, sent := counter(server, "connections.open"), client.Stats().Messages["eager"]; open != 2 || sent != 1 || len(server.Stats().Messages) != 0 {
		t.Errorf("%d connections are open, and the client has sent %d messages", open, sent)
	}
	report, err := look.Look(ctx, []int{os.Getpid()}, time.Minute)
	must(t, err)
	var text bytes.Buffer
	must(t, report.WriteText(&text))
	words := strings.Join(strings.Fields(text.String()), " ")
	for _, want := range []string{"connections: 2", "listens on " + l.Addr().String(), "to " + l.Addr().String() + " tcp 1 0 0 0 0 connected", "tcp 0 1 0 0 1 connected"} {
		if !strings.Contains(words, want) {
			t.Errorf("%q is not in\n%s", want, &text)
		}
	}
}
