package rdma

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Root in a user namespace has every capability, and the kernel holds it to the limit all the same.
func TestRootOfAUserNamespaceKeepsToMemlock(t *testing.T) {
	const limit, inside = 64 << 10, "RDMA_TEST_IN_NAMESPACE"
	if os.Getenv(inside) != "" {
		must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit, Max: limit}))
		header, caps := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
		if must(t, unix.Capget(&header, &caps[0])); caps[0].Effective&(1<<unix.CAP_IPC_LOCK) == 0 {
			t.Skip("this host gives a user namespace no capabilities")
		}
		if got := lockable(); got != limit {
			t.Errorf("a rank would lock %d bytes under a limit of %d", got, limit)
		}
		return
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-verbs", "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inside+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	switch output, err := cmd.CombinedOutput(); {
	case cmd.ProcessState == nil || strings.Contains(string(output), "--- SKIP"):
		t.Skipf("needs a user namespace: %v\n%s", err, output)
	case err != nil:
		t.Errorf("%v\n%s", err, output)
	}
}
