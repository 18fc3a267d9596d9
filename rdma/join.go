package rdma

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"math/rand/v2"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/sys/shortage"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

const (
	maxReads = 16
	// Queue-pair and packet sequence numbers have 24 bits.
	numberLimit = 1 << 24
)

// A fabric is a kind of address. Ports talk only to those of their own kind.
type fabric uint8

const (
	infiniBand fabric = iota
	roceV1
	roceV2IPv4
	roceV2IPv6
)

func (f fabric) String() string {
	names := [...]string{"InfiniBand", "RoCE v1", "RoCE v2 over IPv4", "RoCE v2 over IPv6"}
	if int(f) >= len(names) {
		return "an unknown fabric"
	}
	return names[f]
}

func fabricOf(p port) fabric {
	switch {
	case !p.Ethernet:
		return infiniBand
	case !p.gid.RoCEv2:
		return roceV1
	case netip.AddrFrom16(p.gid.Address).Is4In6():
		return roceV2IPv4
	default:
		return roceV2IPv6
	}
}

// A hello describes one end of a link. It is sent little-endian, without padding.
type hello struct {
	Version           uint16
	Fabric            fabric
	NeedsGID          bool
	ReadsOut, ReadsIn uint8
	LID, MTU          uint16
	Pair, PSN         uint32
	MaxMessage        uint32
	GID               [16]byte
	Lender            uint64 // its name in ring tables, or 0 if it lends no rings
	TrialAddress      uint64
	TrialKey          uint32
}

func (a *adapter) hello(pair uint32) hello {
	limits := a.device.Limits()
	return hello{
		Version: wire.Version, Fabric: fabricOf(a.port), NeedsGID: a.port.NeedsGID,
		ReadsOut: uint8(min(limits.ReadsOut, maxReads)), ReadsIn: uint8(min(limits.ReadsIn, maxReads)),
		LID: a.port.LID, MTU: uint16(a.port.MTU), GID: a.port.gid.Address,
		Pair: pair, PSN: rand.Uint32N(numberLimit), MaxMessage: uint32(a.port.MaxMessage),
		Lender: a.lender.name,
	}
}

// negotiate gives the path from ours to theirs, all but its source GID.
func negotiate(ours, theirs hello) (cgo.Path, error) {
	switch {
	case theirs.Version != ours.Version:
		return cgo.Path{}, fmt.Errorf("it speaks version %d and this rank %d: run the same build everywhere", theirs.Version, ours.Version)
	case theirs.Fabric != ours.Fabric:
		return cgo.Path{}, fmt.Errorf("its port uses %s and this rank's %s: choose ports of one kind with %s and %s, or the tcp transport",
			theirs.Fabric, ours.Fabric, settings.RDMADevices, settings.RDMAGID)
	case theirs.MTU < 256 || bits.OnesCount16(theirs.MTU) != 1 || theirs.Pair >= numberLimit || theirs.PSN >= numberLimit ||
		theirs.ReadsIn == 0 || theirs.ReadsOut == 0 || theirs.MaxMessage < slotSize:
		return cgo.Path{}, fmt.Errorf("it describes an impossible queue pair: %+v", theirs)
	}
	otherSubnet := [8]byte(ours.GID[:]) != [8]byte(theirs.GID[:])
	return cgo.Path{
		Pair: theirs.Pair, LID: theirs.LID, GID: theirs.GID,
		Global:  ours.NeedsGID || theirs.NeedsGID || otherSubnet,
		MTU:     int(min(ours.MTU, theirs.MTU)),
		SendPSN: ours.PSN, RecvPSN: theirs.PSN,
		ReadsOut: int(min(ours.ReadsOut, theirs.ReadsIn)),
		ReadsIn:  int(min(ours.ReadsIn, theirs.ReadsOut)),
	}, nil
}

func (a *adapter) Join(conn net.Conn, peer int) (transport.Link, error) {
	a.tend()
	l, err := a.newLink()
	if err != nil {
		return nil, markLimit(err)
	}
	if err := l.handshake(conn); err != nil {
		l.Close()
		return nil, fmt.Errorf("connecting a queue pair to %s: %w", a.peers.name(peer), markLimit(err))
	}
	return l, nil
}

// markLimit allows for ENOMEM being all that verbs say when `ulimit -l` or the device's queue
// pairs are used up, which may never pass.
func markLimit(err error) error {
	if errors.Is(err, unix.ENOMEM) {
		return fmt.Errorf("%w: %w", shortage.ErrLimit, err)
	}
	return err
}

// Reserve implements transport.Reserver.
func (l *link) Reserve() error {
	if err := l.adapter.watch(); err != nil {
		return err
	}
	return l.adapter.host.Watch(l.lifeline, unix.EPOLLIN, func() {}) // Start replaces the callback
}

// Reserve reserves every rail or none.
func (s *stripedLink) Reserve() error {
	rails := []*link{s.link}
	for _, e := range s.extras {
		rails = append(rails, e.link)
	}
	for i, l := range rails {
		if err := l.Reserve(); err != nil {
			for _, reserved := range rails[:i] {
				reserved.adapter.host.Unwatch(reserved.lifeline)
			}
			return err
		}
	}
	return nil
}

func (a *adapter) newLink() (*link, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.broken != nil {
		return nil, a.broken
	}
	if a.pairs == maxLinks {
		return nil, fmt.Errorf("this process has %d RDMA peers, which is the limit: allow the tcp transport too", maxLinks)
	}
	if err := a.prepare(); err != nil {
		return nil, err
	}
	pair, err := a.queues.NewPair(a.port.number, a.depth, a.peers.remoteAccess())
	if err != nil {
		return nil, a.explain(err)
	}
	l := &link{adapter: a, pair: pair, number: pair.Number(), lifeline: -1}
	l.maxInline = pair.MaxInline() &^ 7 // A packet for a ring grows to whole words, and must then still be inline.
	a.unstarted[pair.Number()] = l
	a.pairs++
	if a.node.stop == nil && a.lender.name != 0 {
		a.node.start(a.nodeKey, a.host.Logger())
	}
	return l, nil
}

func (l *link) handshake(conn net.Conn) (err error) {
	a := l.adapter
	// A pair that was never connected has no completions to wait for, so Close destroys it at
	// once. Otherwise each attempt during a shortage would leave one behind.
	connected := false
	defer func() {
		if !connected {
			a.mu.Lock()
			defer a.mu.Unlock()
			l.quiet = true
		}
	}()
	if l.lifeline, err = keepLifeline(conn, a.peerTimeout); err != nil {
		return err
	}
	trial, err := newTrial(a.device, a.peers)
	if err != nil {
		return a.explain(err)
	}
	defer func() {
		if err != nil {
			_ = l.pair.Break() // the trial may still be under way
		}
		err = errors.Join(err, trial.close(a.device))
	}()

	ours, theirs := a.hello(l.pair.Number()), hello{}
	if a.peers != Clients {
		ours.TrialAddress, ours.TrialKey = trial.memory.Addr, trial.memory.RemoteKey
	}
	if err := binary.Write(conn, binary.LittleEndian, ours); err != nil {
		return err
	}
	if err := binary.Read(conn, binary.LittleEndian, &theirs); err != nil {
		return err
	}
	path, err := negotiate(ours, theirs)
	if err != nil {
		return err
	}
	a.port.complete(&path)
	path.AckTimeout, path.Retries = retrySchedule(a.peerTimeout)
	if a.peers == Ranks {
		l.borrowed.lender = theirs.Lender
	}
	l.maxPiece = int(min(ours.MaxMessage, theirs.MaxMessage, maxPiece))
	connected = true // in part, even if this fails
	if err := l.pair.Connect(path); err != nil {
		return fmt.Errorf("%w: check that %s has a route to %s", err, a.port, netip.AddrFrom16(theirs.GID).Unmap())
	}

	// A queue pair drops what arrives before it is connected.
	if err := awaitPeer(conn); err != nil {
		return err
	}
	// A server lets nobody read, so its own trial has to do for both ends.
	if a.peers != Servers {
		if err := l.tryPath(conn, trial, theirs, path.MTU); err != nil {
			return err
		}
	}
	return awaitPeer(conn)
}

// awaitPeer returns once both ends have called it.
func awaitPeer(conn net.Conn) error {
	ready := []byte{1}
	if _, err := conn.Write(ready); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, ready); err != nil {
		return err
	}
	if ready[0] != 1 {
		return errors.New("it did not confirm the connection")
	}
	return nil
}
