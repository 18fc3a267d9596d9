package softverbs

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
)

// A Device is an adapter with one port, as the library plays it.
type Device struct {
	Name string
	LID  int // from 1 to 1023; it names the port on RoCE too
	Rate string
	Node int // its NUMA node, or -1

	Ethernet, IWARP bool
	Down            bool // from the start; see also SetPort
	NeedsGID        bool
	MTU             int
	Inline          int // the most bytes of an inline request, up to 512
	ReceiveDepth    int // of a shared receive queue, up to 8192; 0 for a device without one
	Keys            []uint16
	GIDs            []GID

	// Scrambles lands a part of each write at once, backwards, and the rest some time later.
	Scrambles bool
	// SkipsCopies leaves out the bytes of reads and writes over 16 KiB.
	SkipsCopies bool
	// LimitsLocking holds registrations to ulimit -l, as the kernel does.
	LimitsLocking bool
	// RefusesRings registers no shared anonymous mapping that peers may write, so tryst uses SEND alone.
	RefusesRings bool
	// ARPTimeouts is how often connecting a queue pair fails with ETIMEDOUT before it works.
	ARPTimeouts int
	// Transcript names a file that gets the attributes of each change of a queue pair's state.
	Transcript string
}

// A GID is an entry of a device's address table.
type GID struct {
	Port, Index int
	Address     [16]byte
	RoCEv2      bool
}

// InfiniBand returns a healthy device that inlines, and places bytes in order.
func InfiniBand(name string, lid int) Device {
	return Device{
		Name: name, LID: lid, Rate: "100 Gb/sec (4X EDR)", Node: -1, MTU: 4096, Inline: 220, ReceiveDepth: 8192,
		Keys: []uint16{0xffff}, GIDs: []GID{{Port: 1, Address: [16]byte{0xfe, 0x80, 14: byte(lid >> 8), 15: byte(lid)}}},
	}
}

// Awkward returns a RoCE device that inlines nothing, scrambles writes, has a small MTU, and lists
// a limited partition key first.
func Awkward(name string, lid int) Device {
	d := InfiniBand(name, lid)
	d.Ethernet, d.Inline, d.Scrambles, d.MTU, d.Keys = true, 0, true, 1024, []uint16{0x7fff, 0x800b}
	d.GIDs = append(d.GIDs, GID{Port: 1, Index: 3, Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(lid)}).As16(), RoCEv2: true})
	return d
}

// model is the text that read_model of adapter/device.c reads.
func (d Device) model() string {
	bit := map[bool]int{true: 1}
	var text strings.Builder
	fmt.Fprintln(&text, d.LID, bit[d.Ethernet], bit[d.IWARP], bit[d.Down], bit[d.NeedsGID], d.MTU, d.Inline, d.ReceiveDepth,
		bit[d.Scrambles], bit[d.SkipsCopies], bit[d.LimitsLocking], bit[d.RefusesRings], d.ARPTimeouts, len(d.Keys), len(d.GIDs))
	for _, key := range d.Keys {
		fmt.Fprintln(&text, key)
	}
	for _, g := range d.GIDs {
		fmt.Fprintf(&text, "%d %d %d %x\n", g.Port, g.Index, 2*bit[g.RoCEv2], g.Address)
	}
	return text.String() + d.Transcript
}

// WriteSysfs describes devices under root. A process sees them if root is its SYSFS_PATH.
func WriteSysfs(root string, devices ...Device) error {
	class := filepath.Join(root, "class/infiniband")
	errs := []error{os.MkdirAll(class, 0o700)}
	for _, d := range devices {
		dir := filepath.Join(root, "devices", d.Name)
		for name, text := range map[string]string{
			"model":              d.model(),
			"device/numa_node":   fmt.Sprint(d.Node),
			"ports/1/rate":       d.Rate,
			"ports/1/state":      map[bool]string{false: "4: ACTIVE", true: "1: DOWN"}[d.Down],
			"ports/1/link_layer": map[bool]string{false: "InfiniBand", true: "Ethernet"}[d.Ethernet],
		} {
			path := filepath.Join(dir, name)
			errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text+"\n"), 0o600))
		}
		errs = append(errs, os.Symlink(dir, filepath.Join(class, d.Name)))
	}
	return errors.Join(errs...)
}
