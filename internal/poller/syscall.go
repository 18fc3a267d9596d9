package poller

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// readyNow is epoll_wait with no timeout. It cannot block, so it skips the
// scheduler's bookkeeping; events is live across the call.
func readyNow(epoll int, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT,
		uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}
