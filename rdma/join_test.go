package rdma

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/sys/shortage"
)

// scarceQueues make pairs that can be broken, or else fail with err.
type scarceQueues struct {
	cgo.Queues
	err error
}

func (q *scarceQueues) NewPair(int, int) (cgo.Pair, error) { return idlePair{}, q.err }

type idlePair struct{ fakePair }

func (idlePair) MaxInline() int { return 0 }
func (idlePair) Break() error   { return nil }

func TestJoinDuringAShortage(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer conn.Close()
	peer, err := listener.Accept()
	must(t, err)
	must(t, peer.Close()) // as a peer does that is short of something

	queues := new(scarceQueues)
	a := newAdapter(loggingHost{t: t}, newFakeDevice(nil), port{}, Config{})
	a.queues = queues
	if _, err := a.Join(conn, 1); err == nil || a.pairs != 0 {
		t.Errorf("the peer hung up: %v, and %d queue pairs are left", err, a.pairs)
	}
	queues.err = syscall.ENOMEM
	if _, err := a.Join(conn, 1); !errors.Is(err, shortage.ErrLimit) {
		t.Errorf("the device has no room: %v", err)
	}
}
