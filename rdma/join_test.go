package rdma

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/sys/shortage"
)

// scarceQueues can make no pair.
type scarceQueues struct{ cgo.Queues }

func (scarceQueues) NewPair(int, int, cgo.Access) (cgo.Pair, error) { return nil, syscall.ENOMEM }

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

	a := adapterOf(newCluster(t).Add())
	if _, err := a.Join(conn, 1); err == nil || a.pairs != 0 {
		t.Errorf("the peer hung up: %v, and %d queue pairs are left", err, a.pairs)
	}
	a.queues = scarceQueues{a.queues}
	if _, err := a.Join(conn, 1); !errors.Is(err, shortage.ErrLimit) {
		t.Errorf("the device has no room: %v", err)
	}
}
