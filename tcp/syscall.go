package tcp

// The sockets do not block, so these calls skip the scheduler's bookkeeping. The
// slices are live across them.

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// send writes first and then second, as far as the socket takes them.
func send(socket int, first, second []byte) (int, unix.Errno) {
	if len(second) == 0 {
		return plain(unix.SYS_SENDTO, socket, first, unix.MSG_NOSIGNAL)
	}
	return gathered(unix.SYS_SENDMSG, socket, first, second, unix.MSG_NOSIGNAL)
}

// receive reads into first and then into second.
func receive(socket int, first, second []byte) (int, unix.Errno) {
	if len(first) == 0 {
		return plain(unix.SYS_RECVFROM, socket, second, 0)
	}
	return gathered(unix.SYS_RECVMSG, socket, first, second, 0)
}

func plain(call uintptr, socket int, b []byte, flags uintptr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(socket), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), flags, 0, 0)
	return int(n), errno
}

func gathered(call uintptr, socket int, first, second []byte, flags uintptr) (int, unix.Errno) {
	parts := [2]unix.Iovec{
		{Base: unsafe.SliceData(first), Len: uint64(len(first))},
		{Base: unsafe.SliceData(second), Len: uint64(len(second))},
	}
	message := unix.Msghdr{Iov: &parts[0], Iovlen: uint64(len(parts))}
	n, _, errno := unix.RawSyscall(call, uintptr(socket), uintptr(unsafe.Pointer(&message)), flags)
	return int(n), errno
}
