package mesh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/sys/shortage"
	"github.com/tryst/tryst/internal/transport"
)

// failingAtFirst fails a number of times.
func failingAtFirst(times int32, err error) func() error {
	var calls atomic.Int32
	return func() error {
		if calls.Add(1) <= times {
			return err
		}
		return nil
	}
}

func TestPassingShortageKeepsTheBestTransport(t *testing.T) {
	for _, lack := range []error{
		syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS, syscall.ENOSPC, syscall.ETOOMANYREFS, shortage.ErrLimit,
	} {
		for _, step := range []string{"before", "after", "start"} {
			for _, diallers := range [][]int{{0}, {1}, {0, 1}} {
				for short := range 2 {
					t.Run(fmt.Sprint(lack, "/", step, "/", diallers, "/", short), func(t *testing.T) {
						best := []*fake{shm(), shm()}
						f := best[short]
						*map[string]*func() error{"before": &f.before, "after": &f.after, "start": &f.start}[step] = failingAtFirst(3, lack)
						nodes := openJob(t, []*fake{best[0], tcp()}, []*fake{best[1], tcp()})
						for _, from := range diallers {
							nodes[from].Connect(1 - from)
						}
						for rank, n := range nodes {
							n.wantLink(t, "shm")
							if open := best[rank].open.Load(); open != 1 {
								t.Errorf("rank %d has %d links", rank, open)
							}
						}
					})
				}
			}
		}
	}
}

func TestLimitThatPersists(t *testing.T) {
	eitherWay(t, func(t *testing.T, from, to int) {
		t.Parallel()
		full := func() *fake {
			return &fake{name: "rdma", network: "tcp", before: failingAtFirst(limitAttempts+1, shortage.ErrLimit)}
		}
		withSpare := openJob(t, []*fake{full(), tcp()}, []*fake{{name: "rdma", network: "tcp"}, tcp()})
		without := openJob(t, []*fake{full()}, []*fake{{name: "rdma", network: "tcp"}})
		withSpare[from].Connect(to)
		without[from].Connect(to)
		for rank := range 2 {
			withSpare[rank].wantLink(t, "tcp")
			without[rank].wantLink(t, "rdma")
		}
	})
}

type cardlessJob struct {
	boot.Job
	fetch func() error
}

func (j cardlessJob) Card(ctx context.Context, rank int) (string, error) {
	if err := j.fetch(); err != nil {
		return "", err
	}
	return j.Job.Card(ctx, rank)
}

func TestCardIsFetchedAgainAfterAShortage(t *testing.T) {
	nodes := []*node{newNode(0), newNode(1)}
	var opening sync.WaitGroup
	for rank, job := range boot.InProcess(2) {
		opening.Go(func() { nodes[rank].open(t, cardlessJob{job, failingAtFirst(3, syscall.ENOBUFS)}, time.Minute, shm()) })
	}
	opening.Wait()
	nodes[0].Connect(1)
	for _, n := range nodes {
		n.wantLink(t, "shm")
	}
}

func TestPeerThatLeavesDuringItsShortageHasExited(t *testing.T) {
	eitherWay(t, func(t *testing.T, from, to int) {
		for _, step := range []string{"before", "after"} {
			var attempts atomic.Int32
			second := make(chan struct{})
			short := shm()
			*map[string]*func() error{"before": &short.before, "after": &short.after}[step] = func() error {
				if attempts.Add(1) == 2 {
					close(second)
				}
				return syscall.EMFILE
			}
			transports := [][]*fake{{shm()}, {shm()}}
			transports[to][0] = short
			nodes := openJob(t, transports...)
			nodes[from].Connect(to)
			select {
			case <-second:
			case o := <-nodes[from].outcomes:
				t.Fatalf("heard %+v", o)
			}
			_ = nodes[to].Close()
			if o := <-nodes[from].outcomes; !errors.Is(o.err, transport.ErrNotListening) {
				t.Errorf("got %v", o.err)
			}
		}
	})
}

func TestCloseFreesALinkThatCouldNotStart(t *testing.T) {
	short := shm()
	offered := make(chan struct{})
	once := sync.OnceFunc(func() { close(offered) })
	short.start = func() error {
		once()
		return syscall.ENOSPC
	}
	nodes := openJob(t, []*fake{short}, []*fake{shm()})
	nodes[0].Connect(1)
	<-offered
	(<-nodes[1].outcomes).link.Close()
	_ = nodes[0].Close()
	if open := short.open.Load(); open != 0 {
		t.Errorf("%d links are left open", open)
	}
}

func TestRankWhosePortHasBeenTakenOverHasExited(t *testing.T) {
	for name, serve := range map[string]func(n *node, listener net.Listener){
		"by another rank": func(n *node, listener net.Listener) {
			n.key(card{ID: "other"}).Serve(n.ctx, listener, func(net.Conn) {})
		},
		"by another program": func(_ *node, listener net.Listener) {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = io.WriteString(conn, "220 welcome to something else\r\n")
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			nodes := openJob(t, []*fake{shm(), tcp()}, []*fake{shm(), tcp()})
			_ = nodes[1].Close()
			listener, err := net.Listen("tcp", netip.AddrPortFrom(loopback, nodes[1].card.Port).String())
			if err != nil {
				t.Skipf("something else was quicker to take the port: %v", err)
			}
			var server sync.WaitGroup
			server.Go(func() { serve(nodes[0], listener) })
			nodes[0].Connect(1)
			if o := <-nodes[0].outcomes; !errors.Is(o.err, transport.ErrNotListening) {
				t.Errorf("got %v", o.err)
			}
			_, _ = listener.Close(), nodes[0].Close()
			server.Wait()
		})
	}
}

// The namespace has only its loopback interface, so nothing leaves it.
func TestMissingAddressIsNoShortageButMissingPortsAre(t *testing.T) {
	if !isolated(t) {
		return
	}
	if err := shell("ip link set lo up; ip -6 address flush dev lo; echo 7001 7001 >/proc/sys/net/ipv4/ip_local_port_range"); err != nil {
		t.Fatal(err)
	}
	m := &Mesh{config: Config{PeerTimeout: time.Minute}}
	c := card{ClosedPort: 7000}
	if answered, lack := m.knock(t.Context(), c, netip.IPv6Loopback()); answered || lack != nil {
		t.Errorf("with no address: %v, %v", answered, lack)
	}
	onlyPort, err := net.Listen("tcp", "127.0.0.1:7001")
	if err != nil {
		t.Fatal(err)
	}
	defer onlyPort.Close()
	if answered, lack := m.knock(t.Context(), c, loopback); answered || !errors.Is(lack, shortage.ErrPorts) {
		t.Errorf("with no port: %v, %v", answered, lack)
	}
	jobs := boot.InProcess(2)
	_ = jobs[1].Close()
	_, err = Open(t.Context(), Config{Job: jobs[0], Transports: []transport.Transport{shm(), tcp()}})
	if !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("with no port to listen on: %v", err)
	}
}
