package mesh

import (
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/transport"
)

// Any other error than ErrNotListening would make the dialler report a death.
func TestPeerThatClosesWhileAnsweringHasExited(t *testing.T) {
	for name, via := range map[string]func() *fake{"shm": shm, "tcp": tcp} {
		for _, hangsUpFirst := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				eitherWay(t, func(t *testing.T, from, to int) {
					nodes := openJob(t, []*fake{via()}, []*fake{via()})
					closeOnProposal(t, nodes[to], hangsUpFirst)
					nodes[from].Connect(to)
					if o := <-nodes[from].outcomes; !errors.Is(o.err, transport.ErrNotListening) {
						t.Errorf("hanging up first: %v: got %v", hangsUpFirst, o.err)
					}
				})
			})
		}
	}
}

// A spreadJob does not know that its ranks share a host.
type spreadJob struct{ boot.Job }

func (spreadJob) OneHost() bool { return false }

// To the dialler, a closed rank's socket is as absent as that of a rank on another host.
func TestShmAloneSaysThatItCannotReachAnotherHost(t *testing.T) {
	for _, spread := range []bool{false, true} {
		nodes := []*node{newNode(0), newNode(1)}
		var opening sync.WaitGroup
		for rank, job := range boot.InProcess(2) {
			if spread {
				job = spreadJob{job}
			}
			opening.Go(func() { nodes[rank].open(t, job, time.Minute, shm()) })
		}
		if opening.Wait(); t.Failed() {
			return
		}
		_ = nodes[1].Close()
		nodes[0].Connect(1)
		err := (<-nodes[0].outcomes).err
		if !errors.Is(err, transport.ErrNotListening) || strings.Contains(err.Error(), "shm cannot reach another host") != spread {
			t.Errorf("spread %v: got %v", spread, err)
		}
	}
}

// closeOnProposal holds n at the moment of its Close when it has admitted a dialler, whose
// connection it is about to cut, or has just cut.
func closeOnProposal(t *testing.T, n *node, hangsUpFirst bool) {
	// Not the listener's File, which would make the socket block.
	raw, err := n.listeners[0].(syscall.Conn).SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	var socket *os.File
	_ = raw.Control(func(fd uintptr) { // a failure shows below
		duplicate, _ := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		socket = os.NewFile(uintptr(duplicate), "listener")
	})
	listener, err := net.FileListener(socket)
	if err := errors.Join(err, socket.Close(), n.Close()); err != nil {
		t.Fatal(err)
	}
	served := make(chan struct{})
	t.Cleanup(func() { <-served })
	go func() {
		defer close(served)
		n.key(n.card).Serve(t.Context(), listener, func(conn net.Conn) {
			if _ = listener.Close(); hangsUpFirst {
				_, _ = handshake.ReadInt(conn)
			} else {
				n.answer(conn)
			}
		})
	}()
}
