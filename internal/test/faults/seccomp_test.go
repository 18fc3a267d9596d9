package faults

import (
	"context"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() { register(forbid{}) }

// forbid makes a system call fail from now on, on every thread, as a container's profile does.
type forbid struct {
	Call  uint32
	Third uint32 // if not 0, only calls with this third argument fail
	Errno unix.Errno
}

func (o forbid) run(context.Context, *process) error {
	const (
		load, equal, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
		numberAt, thirdAt   = 0, 32 // in struct seccomp_data
	)
	filter := []unix.SockFilter{
		{Code: load, K: numberAt},
		{Code: equal, K: o.Call, Jf: 3},
		{Code: load, K: thirdAt},
		{Code: equal, K: o.Third},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(o.Errno)},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	if o.Third != 0 {
		filter[3].Jf = 1
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}

func (r *rank) forbidCrossMemory() {
	r.t.Helper()
	r.do(forbid{Call: unix.SYS_PROCESS_VM_READV, Errno: unix.EPERM})
	r.do(forbid{Call: unix.SYS_PROCESS_VM_WRITEV, Errno: unix.EPERM})
}

// ageKernel takes away the limit on TCP's back-off, which came with Linux 6.15.
func (r *rank) ageKernel() {
	r.t.Helper()
	r.do(forbid{Call: unix.SYS_SETSOCKOPT, Third: unix.TCP_RTO_MAX_MS, Errno: unix.ENOPROTOOPT})
}
