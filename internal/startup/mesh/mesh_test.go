package mesh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
)

func failing(text string) func() error { return func() error { return errors.New(text) } }

// eitherWay runs f with rank 0 dialling, and with rank 1.
func eitherWay(t *testing.T, f func(t *testing.T, from, to int)) {
	t.Run("up", func(t *testing.T) { f(t, 0, 1) })
	t.Run("down", func(t *testing.T) { f(t, 1, 0) })
}

func TestBestCommonTransport(t *testing.T) {
	eitherWay(t, func(t *testing.T, from, to int) {
		for want, other := range map[string][]*fake{"shm": {shm(), tcp()}, "tcp": {tcp()}} {
			nodes := openJob(t, []*fake{shm(), tcp()}, other)
			nodes[from].Connect(to)
			nodes[from].wantLink(t, want)
			nodes[to].wantLink(t, want)
			nodes[to].Connect(from) // the fixture checks that nothing more is heard
		}
	})
}

func TestFailedJoinFallsBackOnBothSides(t *testing.T) {
	eitherWay(t, func(t *testing.T, from, to int) {
		for _, broken := range []*fake{
			{name: "shm", network: "unix", before: failing("early")},
			{name: "shm", network: "unix", after: failing("late")},
		} {
			sound := shm()
			nodes := openJob(t, []*fake{broken, tcp()}, []*fake{sound, tcp()})
			nodes[from].Connect(to)
			nodes[from].wantLink(t, "tcp")
			nodes[to].wantLink(t, "tcp")
			if sound.open.Load() != 0 {
				t.Error("a link that only one side had was left open")
			}
		}
	})
}

func TestUnreachableGivesEachReason(t *testing.T) {
	rdma := func(before func() error) *fake { return &fake{name: "rdma", network: "tcp", before: before} }
	nodes := openJob(t,
		[]*fake{shm(), rdma(nil), {name: "tcp", network: "tcp", after: failing("no buffers")}},
		[]*fake{rdma(failing("raise ulimit -l")), tcp()})
	nodes[0].Connect(1)
	nodes[0].wantUnreachable(t, "shm: on rank 1: unavailable", "rdma: on rank 1: raise ulimit -l", "tcp: no buffers")
	nodes[1].Connect(0)
	nodes[1].wantUnreachable(t, "raise ulimit -l", "on rank 0")
}

func TestClosedPeerIsUnreachable(t *testing.T) {
	eitherWay(t, func(t *testing.T, from, to int) {
		nodes := openJob(t, []*fake{shm(), tcp()}, []*fake{shm(), tcp()})
		_ = nodes[to].Close()
		nodes[from].Connect(to)
		nodes[from].wantUnreachable(t, "shm: it is on another host, or has exited", "tcp: ")
	})
}

func TestSimultaneousConnectsMakeOneLink(t *testing.T) {
	const size = 4
	for round := range 60 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			// The ranks disagree on what is best, and on odd rounds one's shm fails.
			transports := [][]*fake{{shm(), tcp()}, {tcp(), shm()}, {tcp(), shm()}, {shm(), tcp()}}
			if round%2 == 1 {
				transports[round/2%size][[]int{0, 1, 1, 0}[round/2%size]].after = failing("broken")
			}
			nodes := openJob(t, transports...)
			var dialling sync.WaitGroup
			for _, n := range nodes {
				for rank := range size {
					if rank != n.rank {
						dialling.Go(func() {
							time.Sleep(time.Duration((round*(n.rank+1)+rank)%5) * 50 * time.Microsecond)
							n.Connect(rank)
							n.Connect(rank)
						})
					}
				}
			}
			dialling.Wait()
			for _, n := range nodes {
				for range size - 1 {
					n.wantLink(t, "")
				}
			}
			for rank, pair := range transports {
				_ = nodes[rank].Close()
				if links := pair[0].open.Load() + pair[1].open.Load(); links != size-1 {
					t.Errorf("rank %d has %d links", rank, links)
				}
			}
		})
	}
}

func TestLowerRankWins(t *testing.T) {
	// Rank 0 is held in its first choice, which then fails, while rank 1 dials.
	entered, release := make(chan struct{}), make(chan struct{})
	slow := &fake{name: "rdma", network: "tcp", before: func() error {
		close(entered)
		<-release
		return errors.New("no device")
	}}
	nodes := openJob(t, []*fake{slow, shm(), tcp()}, []*fake{tcp(), shm(), {name: "rdma", network: "tcp"}})
	nodes[0].Connect(1)
	<-entered
	nodes[1].Connect(0)
	time.Sleep(20 * time.Millisecond)
	close(release)
	nodes[0].wantLink(t, "shm")
	nodes[1].wantLink(t, "shm")
}

func TestCloseInterruptsJoin(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	stuck := shm()
	stuck.before = func() error {
		close(entered)
		<-release
		return nil
	}
	nodes := openJob(t, []*fake{shm()}, []*fake{stuck})
	nodes[0].Connect(1)
	<-entered
	_ = nodes[0].Close()
	if len(nodes[0].outcomes) > 0 {
		t.Errorf("heard %+v", <-nodes[0].outcomes)
	}
}

func TestTCPLinksKeepTheirOptions(t *testing.T) {
	nodes := openJob(t, []*fake{tcp()}, []*fake{tcp()})
	nodes[0].Connect(1)
	for _, n := range nodes {
		fd := int(n.wantLink(t, "tcp").socket.Fd())
		for _, option := range []struct{ level, name, want int }{
			{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1}, {unix.SOL_SOCKET, unix.SO_PROTOCOL, unix.IPPROTO_TCP},
			{unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 4}, {unix.IPPROTO_TCP, unix.TCP_NODELAY, 1}, {unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, 0},
		} {
			if got, err := unix.GetsockoptInt(fd, option.level, option.name); err != nil || got != option.want {
				t.Errorf("rank %d, option %+v: %d, %v", n.rank, option, got, err)
			}
		}
	}
}

func TestOneHostListensOnLoopbackOnly(t *testing.T) {
	n := openJob(t, []*fake{tcp()}, []*fake{tcp()})[0]
	other := &Mesh{config: n.config}
	listeners, err := other.listen(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer listeners[0].Close()
	if address := listeners[0].Addr().(*net.TCPAddr); !address.IP.IsLoopback() || len(other.card.Hosts) > 0 {
		t.Errorf("listening on %v, publishing %v", address, other.card.Hosts)
	}
}

func TestAddressThatAnswersRightIsKept(t *testing.T) {
	nodes := openJob(t, []*fake{tcp()}, []*fake{tcp()})
	c := nodes[1].card
	listen := func(host string) net.Listener {
		listener, err := net.Listen("tcp", fmt.Sprintf("%s:%d", host, c.Port))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		return listener
	}
	listen("127.0.0.2") // never answers
	ctx, cancel := context.WithCancel(t.Context())
	var otherRank sync.WaitGroup
	defer otherRank.Wait()
	defer cancel()
	wrong := listen("127.0.0.3")
	otherRank.Go(func() {
		nodes[0].key(card{ID: "other"}).Serve(ctx, wrong, func(net.Conn) { t.Error("the wrong rank was accepted") })
	})

	for _, host := range []string{"127.0.0.2", "127.0.0.3", "127.0.0.1"} {
		c.Hosts = append(c.Hosts, netip.MustParseAddr(host))
	}
	conn, err := nodes[0].reach(t.Context(), c, "tcp")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if got := conn.RemoteAddr().(*net.TCPAddr).IP.String(); got != "127.0.0.1" {
		t.Errorf("kept %s", got)
	}
}

func TestSharedAddressesAreLeftOut(t *testing.T) {
	bridge, here, there := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("192.0.2.3")
	for peer, want := range map[netip.Addr]netip.Addr{there: there, here: loopback} {
		got := card{Port: 1, Hosts: []netip.Addr{bridge, peer}}.targets([]netip.Addr{bridge, here})
		if !slices.Equal(got, []netip.AddrPort{netip.AddrPortFrom(want, 1)}) {
			t.Errorf("for %v: %v", peer, got)
		}
	}
}

func TestDroppedHandshakeIsRetried(t *testing.T) {
	n := openJob(t, []*fake{shm()})[0]
	for drops, wantErr := range map[int]bool{maxDrops - 1: false, maxDrops: true} {
		c := card{ID: fmt.Sprint(n.card.ID, drops)}
		listener, err := net.Listen("unix", c.socketName())
		if err != nil {
			t.Fatal(err)
		}
		var acceptor sync.WaitGroup
		t.Cleanup(acceptor.Wait)
		acceptor.Go(func() {
			for range drops {
				if conn, err := listener.Accept(); err == nil {
					_ = conn.Close()
				}
			}
			n.key(c).Serve(t.Context(), listener, func(net.Conn) {})
		})
		conn, err := n.reach(t.Context(), c, "unix")
		if handshake.Dropped(err) != wantErr {
			t.Errorf("after %d drops: %v", drops, err)
		}
		if err == nil {
			_ = conn.Close()
		}
	}
}

func TestFullBacklogIsWaitedOut(t *testing.T) {
	for _, network := range []string{"unix", "tcp"} {
		n := openJob(t, []*fake{shm()})[0]
		n.config.PeerTimeout = time.Millisecond
		c := n.card
		address := map[string]string{"unix": c.socketName(), "tcp": "127.0.0.1:0"}[network]
		listener, err := handshake.Listen(t.Context(), network, address, time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		if address, ok := listener.Addr().(*net.TCPAddr); ok {
			c.Port = address.AddrPort().Port()
		}
		raw, _ := listener.(syscall.Conn).SyscallConn()
		_ = raw.Control(func(fd uintptr) { err = unix.Listen(int(fd), 0) })
		filler, dialErr := net.Dial(network, listener.Addr().String())
		if err := errors.Join(err, dialErr); err != nil {
			t.Fatal(err)
		}
		_ = filler.Close()

		var acceptor sync.WaitGroup
		t.Cleanup(acceptor.Wait)
		acceptor.Go(func() {
			time.Sleep(500 * time.Millisecond)
			n.key(c).Serve(t.Context(), listener, func(net.Conn) {})
		})
		conn, err := n.reach(t.Context(), c, network)
		if err != nil {
			t.Fatalf("%s: %v", network, err)
		}
		_ = conn.Close()
	}
}

func TestReservedPortsAreHeldUntilAnotherIsPicked(t *testing.T) {
	var opened []net.Listener
	listener, port, err := avoiding(settings.PortRange{First: 1, Last: 2}, func() (net.Listener, uint16, error) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		opened = append(opened, listener)
		return listener, uint16(len(opened)), err
	})
	if err != nil || port != 3 || listener.Close() != nil {
		t.Fatalf("got port %d, %v", port, err)
	}
	for _, reserved := range opened[:2] {
		if reserved.Close() == nil {
			t.Error("a reserved port is still held")
		}
	}
}
