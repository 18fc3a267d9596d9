package shm_test

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// refuseCrossMemory installs a seccomp filter on every thread, as a container may.
func refuseCrossMemory(t *testing.T) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PROCESS_VM_READV, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PROCESS_VM_WRITEV, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		t.Fatal(errno)
	}
}

// The first job loses cross-memory attach after its first message; the later ones never have it.
func TestBytesAreRelayedWhereCrossMemoryIsRefused(t *testing.T) {
	if os.Getenv("SHM_TEST_CHILD") == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=1m", "-test.run="+t.Name())
		child.Env = append(os.Environ(), "SHM_TEST_CHILD=1")
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	message := bytes.Repeat([]byte("0123456789a"), 200_000)
	for job, protocol := range []string{"sender-get", "sender-put", "receiver-put", "cooperative", "auto"} {
		enginetest.Run(t, 2, func(t *testing.T, c *engine.Comm) {
			for round := range 6 {
				got, other := make([]byte, len(message)), 1-c.Rank()
				if _, err := engine.Sendrecv(t.Context(), c, other, 0, message, other, 0, got); err != nil || !bytes.Equal(got, message) {
					t.Fatalf("%s, round %d: wrong bytes, or %v", protocol, round, err)
				}
				if job == 0 && round == 0 && c.Rank() == 0 {
					refuseCrossMemory(t)
				}
			}
			moved := c.Stats().Moved
			if protocol != "auto" && moved["relay"] == 0 || (job == 0) != (moved["cross-memory"] > 0) {
				t.Errorf("%s: the movers were %v", protocol, moved)
			}
		}, engine.WithTransport("shm"), engine.WithProtocol(protocol))
	}
}
