package rdma

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/cgo"
)

const (
	trialID = receiveFlag - 1
	maxMTU  = 4096
	// retrialPatience is for a port that has failed a trial already. Ranks may
	// connect to its many ranks one after another.
	retrialPatience = 200 * time.Millisecond
)

// newTrial returns memory with a pattern for the peer to read, and after it room for the peer's.
func newTrial(device cgo.Device, peers Peers) (*slab, error) {
	trial, err := newSlab(device, 1, cgo.LocalWrite|cgo.RemoteRead&peers.remoteAccess())
	if err == nil {
		copy(trial.bytes, bytes.Repeat([]byte{0xa5}, maxMTU))
	}
	return trial, err
}

// A portAddress tells one port of a fabric from the others.
type portAddress struct {
	gid [16]byte
	lid uint16
}

// tryPath reads a full-sized packet from the peer. Completions are the core's to
// collect, so it watches the bytes arrive instead.
func (l *link) tryPath(conn net.Conn, trial *slab, theirs hello, mtu int) error {
	a, there := l.adapter, portAddress{theirs.GID, theirs.LID}
	err := l.pair.PostAlone(cgo.Work{
		Op: cgo.Read, RemoteAddr: theirs.TrialAddress, RemoteKey: theirs.TrialKey,
		Buffer: cgo.Buffer{ID: trialID, Addr: trial.memory.Addr + maxMTU, Length: uint32(mtu), Key: trial.memory.LocalKey},
	})
	if err != nil {
		return err
	}
	patience := max(a.peerTimeout/3, time.Second) // enough for a second try
	if _, failed := a.unreached.Load(there); failed {
		patience = retrialPatience
	}
	// Pauses are added up, since a clock also runs while this process is stopped.
	for waited := time.Duration(0); !bytes.Equal(trial.bytes[:mtu], trial.bytes[maxMTU:][:mtu]); {
		if err := l.stillJoining(conn); err != nil {
			return err
		}
		if waited >= patience {
			if a.peers == Ranks { // Clients could name ports without end.
				a.unreached.Store(there, nil)
			}
			return fmt.Errorf("a trial packet of %d bytes from %s to %s (LID %d) got no answer in %v: check that the two ports are on one fabric, "+
				"and its routes, MTU and partitions, or allow the tcp transport", mtu, a.port, netip.AddrFrom16(theirs.GID).Unmap(), theirs.LID, patience.Round(time.Millisecond))
		}
		pause := min(20*time.Microsecond+waited/2, 20*time.Millisecond)
		time.Sleep(pause)
		waited += pause
	}
	a.unreached.Delete(there)
	return nil
}

// stillJoining fails if either end has closed conn, or its deadline has passed.
func (l *link) stillJoining(conn net.Conn) error {
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(l.lifeline), Events: unix.POLLRDHUP}}, 0); n > 0 {
		return io.EOF
	}
	_, err := conn.Write(nil)
	return err
}
