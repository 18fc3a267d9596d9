package rdma

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/transport"
)

const maxRails = 4

// A bundle is the transport: an adapter on each of the rank's ports, its rails. Two
// ranks join the rails that have the same position in their lists of ports. If
// that is more than one, they stripe long messages over them (stripe.go).
type bundle struct {
	rails        []*rail // by position
	stripedBytes uint64  // moved over others than the first rail of their link
}

type rail struct {
	*adapter
	position int
	// probe is a byte that any peer may read, on an extra port: see confirm.
	probe cgo.Memory
}

// add makes a, which it closes on failure, one of at most count rails.
func (b *bundle) add(a *adapter, position, count int, memory *arena.Arena) error {
	r := &rail{adapter: a, position: position}
	var err error
	// Jobs on one host never join, so the queues can wait. But under a low limit
	// only trying tells whether this process is exempt from it.
	if lockedLimit() < uint64(count)*lockedNeed {
		err = a.prepare()
	}
	if err == nil && a.port.extra {
		if err = a.device.Register(&r.probe, make([]byte, 1), cgo.LocalWrite|cgo.RemoteRead&a.peers.remoteAccess()); err != nil {
			err = a.explain(err)
		}
	}
	if err != nil {
		return errors.Join(err, a.Close())
	}
	a.registry.budget = cacheBudget(lockable(), count)
	if memory != nil {
		a.registry.watch(memory)
	}
	b.rails = append(b.rails, r)
	return nil
}

func (b *bundle) Name() string    { return b.rails[0].Name() }
func (b *bundle) Network() string { return b.rails[0].Network() }

func (b *bundle) Device() string {
	var devices []string
	for _, r := range b.rails {
		devices = append(devices, r.Device())
	}
	return strings.Join(devices, " and ")
}

func (b *bundle) Count(counters map[string]uint64) {
	for _, r := range b.rails {
		r.Count(counters)
	}
	counters["rdma.striped_bytes"] += b.stripedBytes
}

func (b *bundle) Poll() (worked bool) {
	for _, r := range b.rails {
		worked = r.Poll() || worked
	}
	return worked
}

func (b *bundle) Arm() bool {
	return !slices.ContainsFunc(b.rails, func(r *rail) bool { return !r.Arm() })
}

func (b *bundle) Close() error {
	var errs []error
	for _, r := range b.rails {
		if r.port.extra {
			errs = append(errs, r.device.Deregister(&r.probe))
		}
		errs = append(errs, r.Close())
	}
	return errors.Join(errs...)
}

// An offer lists a rank's rails by position. It is sent little-endian, without
// padding, before the hello of any.
type offer [maxRails]railOffer

type railOffer struct {
	PartitionKey uint16 // 0 where the rank has no rail
	ProbeKey     uint32
	ProbeAddr    uint64
}

// A match is a rail, and the peer's that it is to be joined with.
type match struct {
	ours   *rail
	theirs railOffer
}

func (b *bundle) offer() (o offer) {
	for _, r := range b.rails {
		o[r.position].PartitionKey = r.port.partitionKey
		if r.peers != Clients {
			o[r.position].ProbeKey, o[r.position].ProbeAddr = r.probe.RemoteKey, r.probe.Addr
		}
	}
	return o
}

// match gives the same pairs of rails at both ends. Ranks with no position in
// common try their first rails.
func (b *bundle) match(theirs offer) (matches []match, err error) {
	present := func(o railOffer) bool { return o.PartitionKey != 0 }
	first := slices.IndexFunc(theirs[:], present)
	if first < 0 {
		return nil, errors.New("it offers no port")
	}
	for _, r := range b.rails {
		if present(theirs[r.position]) {
			matches = append(matches, match{r, theirs[r.position]})
		}
	}
	if len(matches) == 0 {
		matches = []match{{b.rails[0], theirs[first]}}
	}
	// A fabric drops packets with the wrong key in silence.
	for _, m := range matches {
		if ours, theirs := m.ours.port.partitionKey, m.theirs.PartitionKey; (ours^theirs)&^fullMember != 0 || (ours|theirs)&fullMember == 0 {
			return nil, fmt.Errorf("it has partition key %#04x and this rank %#04x: set %s to a partition of which both are members, and one a full member",
				theirs, ours, settings.RDMAPartitionKey)
		}
	}
	return matches, nil
}

func (b *bundle) agree(conn net.Conn) ([]match, error) {
	if err := binary.Write(conn, binary.LittleEndian, b.offer()); err != nil {
		return nil, err
	}
	var theirs offer
	if err := binary.Read(conn, binary.LittleEndian, &theirs); err != nil {
		return nil, err
	}
	return b.match(theirs)
}

func (b *bundle) Join(conn net.Conn, peer int) (transport.Link, error) {
	matches, err := b.agree(conn)
	if err != nil {
		return nil, fmt.Errorf("agreeing on RDMA ports with %s: %w", b.rails[0].peers.name(peer), err)
	}
	first, err := matches[0].ours.Join(conn, peer)
	if err != nil || len(matches) == 1 {
		return first, err
	}
	s := newStripedLink(b, first.(*link))
	for _, m := range matches[1:] {
		l, err := m.ours.Join(conn, peer)
		if err != nil {
			s.Close()
			return nil, err
		}
		s.extras = append(s.extras, &extraLink{link: l.(*link), whole: s, match: m})
	}
	return s, nil
}
