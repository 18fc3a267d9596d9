package mesh

import (
	"errors"
	"net"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/handshake"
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
