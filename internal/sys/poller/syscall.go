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

// wakeMonitor makes a system call with the scheduler's bookkeeping. The runtime's monitor thread,
// which preempts goroutines, sleeps while every processor is idle, and a wake-up from Go's poller
// does not rouse it as such a call does. The engine's other calls are raw, so without this one a
// program that went on to compute would keep its processor for up to a minute.
func wakeMonitor() { _, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0) }
