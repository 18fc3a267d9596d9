package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/test/skip"
)

// A host is a thread with its own network, mounts and name, which the processes that
// it starts inherit. Nothing names the namespaces, so they end with the test, however it ends.
type host struct {
	t       *testing.T
	thread  int
	work    chan<- func()
	address string // on the network
}

// ownHost starts the processes of the test's own host. A process is killed when the thread that
// started it ends, and any other thread may become a host's, and end with it.
var ownHost = sync.OnceValue(func() *host { return &host{work: newThread()} })

func newThread() chan<- func() {
	work := make(chan func())
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with this goroutine
		for f := range work {
			f()
		}
	}()
	return work
}

func newHost(t *testing.T) *host {
	h := &host{t: t, work: newThread()}
	t.Cleanup(func() { close(h.work) })
	err := h.do(func() error {
		h.thread = unix.Gettid()
		if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWUTS); err != nil {
			return err
		}
		return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	})
	needsRoot(t, "make namespaces", err)
	skip.WithoutPrograms(t, "iproute2", "ip", "ss", "tc", "bridge")
	h.sh("ip link set lo up")
	return h
}

// needsRoot skips the test if err is for want of privilege, which even root lacks in a container.
func needsRoot(t *testing.T, to string, err error) {
	t.Helper()
	switch refused := errors.Is(err, os.ErrPermission) || errors.Is(err, unix.EROFS); {
	case refused && os.Geteuid() != 0:
		t.Skipf("only root may %s: %v", to, err)
	case refused:
		skip.OutsideCI(t, "needs the privilege to %s: %v", to, err)
	}
	ok(t, err)
}

// do calls f on the host. The nil host is the test's own.
func (h *host) do(f func() error) error {
	if h == nil {
		h = ownHost()
	}
	result := make(chan error)
	h.work <- func() { result <- f() }
	return <-result
}

func (h *host) sh(format string, args ...any) string {
	h.t.Helper()
	script := fmt.Sprintf(format, args...)
	var output []byte
	err := h.do(func() (err error) {
		output, err = exec.Command("sh", "-ec", script).CombinedOutput()
		return err
	})
	if err != nil {
		h.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// A socket is what ss says of one. A listener's unread are the connections that it has yet to accept.
type socket struct {
	unread, unsent int
	address        string
}

// sockets lists the host's TCP sockets in a state, such as "listening".
func (h *host) sockets(state string) (sockets []socket) {
	for line := range strings.Lines(h.sh("ss -Htn state %s", state)) {
		fields := strings.Fields(line)
		unread, err := strconv.Atoi(fields[0])
		ok(h.t, err)
		unsent, err := strconv.Atoi(fields[1])
		ok(h.t, err)
		sockets = append(sockets, socket{unread, unsent, fields[2]})
	}
	return sockets
}

// A network is a switch, which each of its hosts reaches through an interface of the same name.
type network struct {
	*host
	name, prefix string
	hosts        []*host
}

// newNetwork gives the hosts the addresses of prefix, which is three numbers, from 1 up.
func newNetwork(t *testing.T, name, prefix string, hosts ...*host) *network {
	n := &network{host: newHost(t), name: name, prefix: prefix, hosts: hosts}
	n.sh("ip link add switch up type bridge")
	for i, h := range hosts {
		address := fmt.Sprint(prefix, ".", i+1)
		// The kernel is slow to pass on the state of a link whose ends have the same index.
		n.sh("ip link add %s index %d up master switch type veth peer name %s netns %d", port(h), 100+i, name, h.thread)
		h.sh("ip address add %s/24 dev %s; ip link set %[2]s up", address, name)
		if h.address == "" {
			h.address = address
		}
	}
	eventually(t, "the switch forwards", func() bool { return strings.Count(n.sh("bridge link"), "forwarding") == len(hosts) })
	return n
}

func twoHosts(t *testing.T) (a, b *host, n *network) {
	a, b = newHost(t), newHost(t)
	return a, b, newNetwork(t, "eth0", "192.0.2", a, b)
}

func port(h *host) string { return fmt.Sprint("port", h.thread) }

// silence makes the switch drop h's packets, with no sign to any host.
func (n *network) silence(h *host) (mend func()) {
	n.sh("ip link set %s nomaster", port(h))
	return func() { n.sh("ip link set %s master switch", port(h)) }
}

// unplug takes h's link down, so that it has no route to the others.
func (n *network) unplug(h *host) (mend func()) {
	h.sh("ip link set %s down", n.name)
	return func() { h.sh("ip link set %s up", n.name) }
}

// mute loses what from sends to another host, and nothing else.
func (n *network) mute(from, to *host) {
	from.sh("ip neighbour replace %s lladdr 02:00:00:00:00:01 dev %s", to.address, n.name)
}

// jobOn starts a rank on each of the hosts, which may repeat. They have not joined.
func jobOn(t *testing.T, hosts []*host, env ...string) *job {
	j := newJob(t, len(hosts), hosts[0].root(), env...)
	for _, h := range hosts {
		j.add(h)
	}
	return j
}

const rootPort = "7000"

func (h *host) root() string { return h.address + ":" + rootPort }

// In a job of this size, ranks 0 and stranger do not connect until one names the other.
const (
	lazySize = 6
	stranger = 3
)

// lazyPair starts a job in which a dialler and an acceptor have yet to connect. Only the
// dialler has the settings in env, so nobody else can tell it what it should find out itself.
func lazyPair(t *testing.T, near, far *host, env ...string) (j *job, dialler, acceptor *rank) {
	j = newJob(t, lazySize, near.root())
	dialler = j.add(near, env...)
	for len(j.ranks) < lazySize {
		if len(j.ranks) == stranger {
			acceptor = j.add(far)
		} else {
			j.add(near)
		}
	}
	j.join()
	dialler.reaches(acceptor, "")
	return j, dialler, acceptor
}
