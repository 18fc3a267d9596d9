package rdma

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/settings"
)

const (
	anyGID = -1
	// fullMember is the bit of a partition key that lets it talk to limited members.
	fullMember = 0x8000
)

// A port is where this rank attaches to the fabric.
type port struct {
	listing
	cgo.Port
	gids []cgo.GID // its table
	gid  cgo.GID

	partitionKey                               uint16
	partitionIndex, serviceLevel, trafficClass int
	// extra marks a port after the rank's first, which is there for bulk data.
	extra bool
}

func (p port) String() string {
	address := fmt.Sprintf("InfiniBand, LID %d", p.LID)
	if p.Ethernet {
		address = fmt.Sprintf("%s, GID %d = %s", fabricOf(p), p.gid.Index, addressOf(p.gid))
	}
	return fmt.Sprintf("%s port %d (%s, MTU %d, %g Gb/s)", p.device, p.number, address, p.MTU, p.gigabits)
}

// complete adds to path what this end alone decides.
func (p port) complete(path *cgo.Path) {
	path.SourceGID, path.PartitionIndex = p.gid.Index, p.partitionIndex
	path.ServiceLevel, path.TrafficClass = p.serviceLevel, p.trafficClass
}

// inspect fills in p's state and address, or says why p cannot be used.
func (p *port) inspect(device cgo.Device, config Config) (err error) {
	limits := device.Limits()
	if limits.IWARP {
		return errors.New("iWARP devices are not supported: use InfiniBand, RoCE or the tcp transport")
	}
	if limits.ReceiveDepth < receiveSlots || limits.SendDepth <= sendDepth || limits.CompletionDepth < completionDepth ||
		limits.ReadsIn < 1 || limits.ReadsOut < 1 {
		return fmt.Errorf("the device lacks RDMA read, a shared receive queue or deep enough queues (%+v): use the tcp transport", limits)
	}
	if p.Port, err = device.Port(p.number); err != nil {
		return err
	}
	if p.gids, err = device.GIDs(); err != nil {
		return err
	}
	p.gids = slices.DeleteFunc(p.gids, func(g cgo.GID) bool {
		// A route has one byte for the index.
		return g.Port != p.number || g.Index > math.MaxUint8 || g.Address == [16]byte{}
	})
	if !p.Active {
		return errors.New("the port is down: check its cable and network interface, and on InfiniBand that a subnet manager runs")
	}
	if p.gid, err = chooseGID(p.gids, config.GID, localAddresses()); err != nil {
		return err
	}
	keys, err := device.PartitionKeys(p.number)
	if err != nil {
		return err
	}
	if p.partitionIndex, err = choosePartition(keys, config.PartitionKey); err != nil {
		return err
	}
	p.partitionKey = keys[p.partitionIndex]
	p.serviceLevel, p.trafficClass = config.ServiceLevel, cmp.Or(config.TrafficClass, p.siteClass)
	return nil
}

func addressOf(g cgo.GID) netip.Addr { return netip.AddrFrom16(g.Address).Unmap() }

// localAddresses gives those of this network namespace. A GID table also shows the
// addresses of other containers, which this process cannot send from.
func localAddresses() map[netip.Addr]bool {
	local := map[netip.Addr]bool{}
	addresses, _ := net.InterfaceAddrs() // without them, all entries are equally foreign
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			local[prefix.Addr()] = true
		}
	}
	return local
}

// chooseGID picks the entry at index, or else the one that reaches furthest.
func chooseGID(gids []cgo.GID, index int, local map[netip.Addr]bool) (cgo.GID, error) {
	if len(gids) == 0 {
		return cgo.GID{}, errors.New("the port has no GID: give its network interface an IP address")
	}
	if index == anyGID {
		return slices.MinFunc(gids, func(a, b cgo.GID) int {
			return cmp.Or(cmp.Compare(gidRank(a, local), gidRank(b, local)), cmp.Compare(a.Index, b.Index))
		}), nil
	}
	var indexes []int
	for _, g := range gids {
		if g.Index == index {
			return g, nil
		}
		indexes = append(indexes, g.Index)
	}
	return cgo.GID{}, fmt.Errorf("the port has no GID %d: set %s to one of %v, which `tryst doctor` describes, or unset it", index, settings.RDMAGID, indexes)
}

func gidRank(g cgo.GID, local map[netip.Addr]bool) (rank int) {
	address := addressOf(g)
	switch {
	case !g.RoCEv2:
		return 6
	case address.IsLinkLocalUnicast():
		rank = 4
	case address.Is6():
		rank = 1
	}
	if !local[address] && rank < 4 {
		rank += 2
	}
	return rank
}

// choosePartition gives the index of key. The subnet manager decides on membership, so that
// bit of key does not count. Without a key it takes the first partition of which the port is
// a full member, if there is one, since two limited members cannot talk.
func choosePartition(keys []uint16, key int) (int, error) {
	valid := slices.DeleteFunc(slices.Clone(keys), func(k uint16) bool { return k&^fullMember == 0 })
	switch {
	case len(valid) == 0:
		return 0, errors.New("the port is in no partition: check the subnet manager")
	case key <= 0:
		key = int(valid[max(slices.IndexFunc(valid, func(k uint16) bool { return k&fullMember != 0 }), 0)])
	}
	for _, want := range []uint16{uint16(key) | fullMember, uint16(key) &^ fullMember} {
		if index := slices.Index(keys, want); index >= 0 {
			return index, nil
		}
	}
	return 0, fmt.Errorf("the port is not in partition %#04x: set %s to one of %#04x, or have the subnet manager add it", key, settings.RDMAPartitionKey, valid)
}
