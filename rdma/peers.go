package rdma

import (
	"errors"
	"fmt"

	"github.com/tryst/tryst/cgo"
)

// Peers says who is at the other end of a transport's links. Each transport has its own
// protection domain, so a key of one is worth nothing on a link of another.
type Peers uint8

const (
	// Ranks are the other processes of a job.
	Ranks Peers = iota
	// Servers are what this process has dialled. They may read and write what it exposes.
	Servers
	// Clients are what this process has accepted. Neither their queue pairs nor any
	// registration allows remote access, so this end carries out every Move.
	Clients
)

const (
	// connectionDepth is the send depth of a link to a server or a client. There may be
	// thousands of those, and a provider keeps up to 512 bytes for each request.
	connectionDepth = 32
	// maxUndelivered is more packets than a client can have waiting here without ignoring
	// its credit. The rest beyond the window is for those that only return credit.
	maxUndelivered = packetWindow + 8
	// maxEmpty is how many empty packets may come in a row: a start or a signal, and a probe.
	maxEmpty = 2
)

var errFlood = errors.New("the peer sent more than its credit allows")

// remoteAccess is the most that the peers may do to this process's memory.
func (p Peers) remoteAccess() cgo.Access {
	if p == Clients {
		return 0
	}
	return cgo.RemoteRead | cgo.RemoteWrite
}

func (p Peers) sendDepth() int {
	if p == Ranks {
		return sendDepth
	}
	return connectionDepth
}

// signalOp is the kind of empty request that the peers' queue pairs accept.
func (p Peers) signalOp() cgo.Op {
	if p == Servers {
		return cgo.Send
	}
	return cgo.Write
}

// name is what an error calls a peer. The numbers of all but ranks mean nothing to a user.
func (p Peers) name(peer int) string {
	return [...]string{fmt.Sprintf("rank %d", peer), "the server", "a client"}[p]
}

// A tally is what a link's peer holds of the shared receive queue.
type tally struct{ undelivered, empty int }

// police breaks the link of a client that would keep the receive queue empty for the others.
func (l *link) police() {
	if l.adapter.peers == Clients && (l.tally.undelivered > maxUndelivered || l.tally.empty > maxEmpty) {
		l.deaf = true
		l.fail(errFlood)
	}
}
