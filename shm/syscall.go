package shm

// These calls do not sleep, page faults aside, so they skip the scheduler's
// bookkeeping. The stack cannot move between taking an address and the call.

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// crossCopy is process_vm_writev or process_vm_readv of one range.
func crossCopy(pid int, write bool, local []byte, address uint64) (int, unix.Errno) {
	call := uintptr(unix.SYS_PROCESS_VM_READV)
	if write {
		call = unix.SYS_PROCESS_VM_WRITEV
	}
	here := unix.Iovec{Base: unsafe.SliceData(local), Len: uint64(len(local))}
	there := unix.RemoteIovec{Base: uintptr(address), Len: len(local)}
	n, _, errno := unix.RawSyscall6(call, uintptr(pid), uintptr(unsafe.Pointer(&here)), 1, uintptr(unsafe.Pointer(&there)), 1, 0)
	return int(n), errno
}

// hungUp reports whether the other end of a socket is closed.
func hungUp(socket int) bool {
	watched := unix.PollFd{Fd: int32(socket), Events: unix.POLLRDHUP}
	var immediately unix.Timespec
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), 1, uintptr(unsafe.Pointer(&immediately)), 0, 0, 0)
	return watched.Revents != 0
}
