package rdma

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
	"github.com/tryst/tryst/internal/wire"
)

func registryOf(e *transporttest.End) *registry { return &linkOf(e).adapter.registry }

// A program's own mapping is never cached, so its key has one right and one transfer. A kept key
// has both rights and stays, but reaches no further than the bytes that have been exposed.
func TestDeviceRefusesAccessThatWasNotGiven(t *testing.T) {
	c := newCluster(t)
	near, far := c.Add(), c.Add()
	for name, test := range map[string]struct {
		onHeap, writable, write, revoke, again bool
		offset                                 int
	}{
		"write to readable":       {write: true},
		"read of writable":        {writable: true},
		"after Unexpose":          {writable: true, write: true, revoke: true},
		"after a new exposure":    {revoke: true, again: true},
		"past the end":            {writable: true, write: true, offset: 1},
		"before the start":        {offset: -1},
		"past the end of a slice": {onHeap: true, writable: true, write: true, offset: 1},
		"before a slice":          {onHeap: true, offset: -1},
	} {
		a, b := c.Connect(near, far)
		local, remote := transporttest.Noise(1, 1000), transporttest.Noise(2, 1002)
		if !test.onHeap {
			remote = append(mapAnonymous(t, len(remote))[:0], remote...)
		}
		region := b.Expose(remote[1:1001], test.writable)
		if test.revoke {
			b.Link.Unexpose(region)
		}
		if test.again {
			b.Expose(remote[1:1001], test.writable)
		}
		c.Move(a, &transport.Move{Write: test.write, Local: local, Remote: region, Offset: test.offset})
		if a.Err == nil || !bytes.Equal(local, transporttest.Noise(1, 1000)) || !bytes.Equal(remote, transporttest.Noise(2, 1002)) {
			t.Errorf("%s: bytes were moved, and the link's error is %v", name, a.Err)
		}
		c.Hangup(a, b)
	}
}

func TestRepeatedMovesRegisterNothing(t *testing.T) {
	c := newCluster(t)
	a, b := c.Pair()
	registryOf(a).budget, registryOf(b).budget = ampleBudget, ampleBudget
	local, remote := make([]byte, maxPiece+5000), make([]byte, maxPiece+5000)
	for round := range 3 {
		write, from, to := round%2 == 0, local, remote
		if !write {
			from, to = remote, local
		}
		copy(from, transporttest.Noise(round, len(from)))
		debug.FreeOSMemory()
		region := b.Link.Expose(remote, write)
		c.Move(a, &transport.Move{Write: write, Local: local, Remote: region})
		b.Link.Unexpose(region)
		if near, far := registryOf(a).registrations, registryOf(b).registrations; near != 2 || far != 1 || !bytes.Equal(from, to) {
			t.Errorf("round %d has wrong bytes, or ends with %d and %d registrations, want 2 and 1", round, near, far)
		}
	}
}

func TestRegistrationOverlapsTransfer(t *testing.T) {
	c := newCluster(t)
	a, b := c.Pair()
	m := &transport.Move{Local: make([]byte, 3*maxPiece), Remote: b.Expose(make([]byte, 3*maxPiece), false)}
	var steps string
	device := linkOf(a).adapter.device.(*strictDevice)
	device.onRegister = func() { steps += "register " }
	device.onPost = func(cgo.Work) { steps += "post " }
	// Nothing polls here, so each registration is made beside the pieces before it.
	for a.Link.Move(m) == transport.Advanced {
		steps += "return "
	}
	if want := "register post return register post return register post "; steps != want {
		t.Errorf("the steps are %q, want %q", steps, want)
	}
	c.Hangup(a)
}

func TestReadOnlyMappingsAreSourcesOnly(t *testing.T) {
	c := newCluster(t)
	a, b := c.Pair()
	data, path := transporttest.Noise(1, 100_000), filepath.Join(t.TempDir(), "data")
	must(t, os.WriteFile(path, data, 0o600))
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	mapped, err := unix.Mmap(int(file.Fd()), 0, len(data), unix.PROT_READ, unix.MAP_SHARED)
	must(t, err)
	defer func() { must(t, unix.Munmap(mapped)) }()

	read, written := make([]byte, len(data)), make([]byte, len(data))
	refused := c.Move(a,
		&transport.Move{Local: read, Remote: b.Link.Expose(mapped, false)},
		&transport.Move{Write: true, Local: mapped, Remote: b.Link.Expose(written, true)})
	if len(refused) > 0 || !bytes.Equal(read, data) || !bytes.Equal(written, data) {
		t.Errorf("%d moves were refused, or moved wrong bytes", len(refused))
	}
	if region := b.Link.Expose(mapped, true); region != (wire.Region{}) {
		t.Error("a read-only mapping was exposed for writing")
	}
}

func TestFreshSlicesAfterScavenging(t *testing.T) {
	c := newCluster(t)
	a, b := c.Pair()
	for round := range 4 {
		data, target := transporttest.Noise(round, 1<<20), make([]byte, 1<<20)
		region := b.Link.Expose(target, true)
		debug.FreeOSMemory()
		c.Move(a, &transport.Move{Write: true, Local: data, Remote: region})
		b.Link.Unexpose(region)
		if !bytes.Equal(target, data) {
			t.Fatalf("wrong bytes in round %d", round)
		}
	}
}

func TestMovesFitTheRegistrationLimit(t *testing.T) {
	for name, test := range map[string]struct {
		room, maxMessage int
		refused          bool
	}{
		"one piece at a time": {room: maxPiece},
		"smaller pieces":      {room: 3 * minPiece},
		"short messages":      {room: moveWindow, maxMessage: 100_000},
		"no room":             {room: minPiece - 1, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			near, far := c.Add(), c.Add()
			device := near.Transport.(*adapter).device.(*strictDevice)
			if test.maxMessage > 0 {
				far.Transport.(*adapter).port.MaxMessage, device.maxMessage = test.maxMessage, test.maxMessage
			}
			a, b := c.Connect(near, far)
			device.limit = device.registered + test.room
			data, target := transporttest.Noise(1, 3<<20), make([]byte, 3<<20)
			m := &transport.Move{Local: target, Remote: b.Link.Expose(data, false)}
			if refused := len(c.Move(a, m)) > 0; refused != test.refused || !refused && m.Done != len(data) {
				t.Errorf("refused is %t after %d bytes", refused, m.Done)
			}
			if !bytes.Equal(target[:m.Done], data[:m.Done]) {
				t.Error("wrong bytes were moved")
			}
		})
	}
}

func TestRefusalLeavesTheLeadingBytesInPlace(t *testing.T) {
	c := newCluster(t)
	a, b := c.Pair()
	data := transporttest.Noise(1, 3*maxPiece)
	target := mapAnonymous(t, len(data))
	must(t, unix.Mprotect(target[2*maxPiece:], unix.PROT_READ))
	m := &transport.Move{Local: target, Remote: b.Link.Expose(data, false)}
	if len(c.Move(a, m)) != 1 || m.Done != 2*maxPiece || !bytes.Equal(target[:m.Done], data[:m.Done]) {
		t.Errorf("the Move ended after %d bytes, or they are wrong", m.Done)
	}
}

// Soft-RoCE cannot register 4 GiB, so this is the last stretch of such a Move,
// to a region that claims to begin that far before its buffer.
func TestMovePastFourGiB(t *testing.T) {
	const skipped = 4<<30 - maxPiece/2
	c := newCluster(t)
	a, b := c.Pair()
	data, target := transporttest.Noise(1, 2*maxPiece), make([]byte, 2*maxPiece)
	huge := mapAnonymous(t, skipped+len(data))
	copy(huge[skipped:], data)
	region := b.Expose(target, true)
	region.Addr, region.Len = region.Addr-skipped, region.Len+skipped
	c.Move(a, &transport.Move{Write: true, Local: huge, Remote: region, Done: skipped})
	if !bytes.Equal(target, data) {
		t.Errorf("wrong bytes around 4 GiB; the link's error is %v", a.Err)
	}
}

// dropPrivilege subjects this goroutine to the locked-memory limit, even as root.
// The kernel then refuses some verbs to every thread but the one that opened the device.
func dropPrivilege(t *testing.T) {
	runtime.LockOSThread() // never unlocked, so the thread ends with the test
	header, caps := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	must(t, unix.Capget(&header, &caps[0]))
	caps[0].Effective &^= 1 << unix.CAP_IPC_LOCK
	must(t, unix.Capset(&header, &caps[0]))
}

func limitLocking(t *testing.T, bytes uint64) {
	var old unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &old))
	must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: bytes, Max: old.Max}))
	t.Cleanup(func() { must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &old)) })
}

func TestLowMemlockNamesLimitNeedAndRemedy(t *testing.T) {
	if needDevice(t); !*requireVerbs && !plainDevice.LimitsLocking {
		t.Skip("the software adapter limits locking only in root's tests")
	}
	dropPrivilege(t)
	limitLocking(t, 64<<10)
	_, err := Open(nil, choose())
	wantError(t, err, "is 64 KiB", fmt.Sprintf("needs %d KiB", lockedNeed>>10), "ulimit -l unlimited")
}
