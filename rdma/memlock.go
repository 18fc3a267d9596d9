package rdma

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// lockedNeed covers the slots and the queues, which count as locked memory.
// Rings are extra, and are done without if there is none left.
const lockedNeed = 4 << 20

func lockedLimit() uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // fails only for a bad argument
	return limit.Cur
}

// lockable is lockedLimit, but for a process that the kernel exempts from it. That takes the
// capability in the first user namespace, which alone maps every ID.
func lockable() uint64 {
	header, caps := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	ids, _ := os.ReadFile("/proc/self/uid_map") // Without it the limit is taken to hold.
	if strings.Join(strings.Fields(string(ids)), " ") == "0 0 4294967295" && unix.Capget(&header, &caps[0]) == nil && caps[0].Effective&(1<<unix.CAP_IPC_LOCK) != 0 {
		return unix.RLIM_INFINITY
	}
	return lockedLimit()
}

// explain adds the device to err, and the remedy if the locked-memory limit may
// be its cause. The kernel says EPERM when that limit is 0.
func (a *adapter) explain(err error) error {
	limit := lockedLimit()
	if limit == unix.RLIM_INFINITY || !errors.Is(err, unix.ENOMEM) && !errors.Is(err, unix.EPERM) {
		return fmt.Errorf("%s: %w", a.port.device, err)
	}
	return fmt.Errorf("%s: %w: the locked-memory limit (ulimit -l) is %d KiB, and each rank needs %d KiB and a little for each peer: "+
		"raise it with `ulimit -l unlimited`, memlock in /etc/security/limits.conf, or `docker run --ulimit memlock=-1`",
		a.port.device, err, limit>>10, lockedNeed>>10)
}

// cacheBudget divides a limit of locked memory among ports. It leaves half of what
// is spare for new queue pairs, and for buffers that are not cached.
func cacheBudget(limit uint64, ports int) int {
	each := limit / uint64(ports)
	return int(min((max(each, lockedNeed)-lockedNeed)/2, maxCachedBytes()))
}

// maxCachedBytes is a quarter of the host's memory. The cache holds only the pages of buffers
// that the program still has, so it need not be divided among the host's ranks.
func maxCachedBytes() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only for a bad argument
	return info.Totalram * uint64(info.Unit) / 4
}

// LockedMemory gives the bytes of locked memory that a rank needs on one port, and
// those with which it can also keep 256 MiB of buffers registered.
func LockedMemory() (need, ample uint64) { return lockedNeed, lockedNeed + 2*256<<20 }
