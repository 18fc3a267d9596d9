package rdma

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
	"github.com/tryst/tryst/internal/wire"
)

func TestDeviceRefusesAccessThatWasNotGiven(t *testing.T) {
	for name, test := range map[string]struct {
		writable, write, revoke bool
		offset                  int
	}{
		"write to readable": {write: true},
		"read of writable":  {writable: true},
		"after Revoke":      {writable: true, write: true, revoke: true},
		"past the end":      {writable: true, write: true, offset: 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			a, b := c.Pair()
			local, remote := transporttest.Noise(1, 1000), transporttest.Noise(2, 1001)
			region := b.Link.Expose(remote[:1000], test.writable)
			if test.revoke {
				b.Link.Revoke(region)
			}
			c.Move(a, &transport.Move{Write: test.write, Local: local, Remote: region, Offset: test.offset})
			if a.Err == nil {
				t.Error("the Move succeeded")
			}
			if !bytes.Equal(local, transporttest.Noise(1, 1000)) || !bytes.Equal(remote, transporttest.Noise(2, 1001)) {
				t.Error("bytes were moved")
			}
		})
	}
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
		b.Link.Revoke(region)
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
	target, err := unix.Mmap(-1, 0, len(data), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	must(t, err)
	defer func() { must(t, unix.Munmap(target)) }()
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
	huge, err := unix.Mmap(-1, 0, skipped+len(data), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	must(t, err)
	defer func() { must(t, unix.Munmap(huge)) }()
	copy(huge[skipped:], data)
	region := b.Expose(target, true)
	region.Addr, region.Len = region.Addr-skipped, region.Len+skipped
	c.Move(a, &transport.Move{Write: true, Local: huge, Remote: region, Done: skipped})
	if !bytes.Equal(target, data) {
		t.Errorf("wrong bytes around 4 GiB; the link's error is %v", a.Err)
	}
}

// dropPrivilege subjects this goroutine to the locked-memory limit, even as root.
// It precedes Open, since the kernel refuses a device to changed credentials.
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
	needDevice(t)
	dropPrivilege(t)
	limitLocking(t, 64<<10)
	_, err := Open(nil, Config{})
	wantError(t, err, "is 64 KiB", "needs 4096 KiB", "ulimit -l unlimited")
}

func TestMoveLargerThanMemlock(t *testing.T) {
	c := newCluster(t)
	dropPrivilege(t)
	a, b := c.Pair()
	data, target := transporttest.Noise(1, 6<<20), make([]byte, 6<<20)
	region := b.Link.Expose(data, false)
	limitLocking(t, uint64(len(data)+2*lockedNeed))
	if a.Link.Expose(target, true) != (wire.Region{}) {
		t.Error("an exposure went past the limit")
	}
	m := &transport.Move{Local: target, Remote: region}
	if refused := len(c.Move(a, m)) > 0; refused || !bytes.Equal(target, data) {
		t.Errorf("wrong bytes: refused is %t after %d, and the link's error is %v", refused, m.Done, a.Err)
	}
}
