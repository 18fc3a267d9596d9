package transporttest

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/transport"
)

// patience is how long a test waits for what must happen, even under emulation.
const patience = 3 * time.Minute

// A Cluster is several instances of a transport, driven by the test's goroutine,
// which stands for the lock of each.
type Cluster struct {
	t     *testing.T
	open  Opener
	nodes []*Node
	// spin makes nodes poll without ever arming, as busy ranks do. Otherwise an
	// idle node sleeps until a descriptor is ready, so a lost wake-up is a hang.
	spin bool
}

// NewCluster returns an empty cluster, which is closed when t ends.
func NewCluster(t *testing.T, open Opener) *Cluster {
	c := &Cluster{t: t, open: open}
	t.Cleanup(c.close)
	return c
}

// A Node is one instance of the transport, and its Host.
type Node struct {
	Transport transport.Transport
	// Task, if set, is the rank's program: it runs while the node is awake, and
	// reports whether it did anything.
	Task func() bool
	// Stopped keeps Until from running the node.
	Stopped bool
	// Log has what the transport has logged.
	Log Log

	t             *testing.T
	rank, epoll   int
	watched       map[int]func()
	ends          []*End
	asleep, woken bool
	delivering    bool // the transport may call receivers now
}

// Logger implements transport.Host.
func (n *Node) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(&n.Log, nil)) }

// A Log is text that any goroutine may add to.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Counter returns one of the transport's counters.
func (n *Node) Counter(name string) int {
	counters := map[string]uint64{}
	n.Transport.Count(counters)
	value, ok := counters[n.Transport.Name()+"."+name]
	if !ok {
		n.t.Fatalf("there is no counter %q among %v", name, counters)
	}
	return int(value)
}

// Add opens another instance.
func (c *Cluster) Add() *Node {
	c.t.Helper()
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	must(c.t, err)
	n := &Node{t: c.t, rank: len(c.nodes), epoll: epoll, watched: map[int]func(){}}
	if n.Transport, err = c.open(n); err != nil {
		c.t.Fatal(errors.Join(err, unix.Close(epoll)))
	}
	c.nodes = append(c.nodes, n)
	return n
}

// Watch implements transport.Host.
func (n *Node) Watch(fd int, events uint32, ready func()) error {
	op := unix.EPOLL_CTL_ADD
	if n.watched[fd] != nil {
		op = unix.EPOLL_CTL_MOD
	}
	if err := unix.EpollCtl(n.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}); err != nil {
		return err
	}
	n.watched[fd] = ready
	return nil
}

// Unwatch implements transport.Host.
func (n *Node) Unwatch(fd int) {
	if n.watched[fd] == nil {
		return
	}
	delete(n.watched, fd)
	if err := unix.EpollCtl(n.epoll, unix.EPOLL_CTL_DEL, fd, nil); err != nil {
		n.t.Errorf("descriptor %d was closed before Unwatch: %v", fd, err)
	}
}

// Check implements transport.Host.
func (n *Node) Check() bool {
	var events [16]unix.EpollEvent
	count, _ := unix.EpollWait(n.epoll, events[:], 0) // an interruption counts as none
	for _, event := range events[:max(count, 0)] {
		if ready := n.watched[int(event.Fd)]; ready != nil {
			ready()
		}
	}
	return count > 0
}

// Wake implements transport.Host.
func (n *Node) Wake() { n.woken = true }

func (n *Node) allowDelivery(f func() bool) bool {
	n.delivering = true
	defer func() { n.delivering = false }()
	return f()
}

// step gives n one turn, and reports whether it has more to do.
func (n *Node) step(spin bool) bool {
	if n.asleep && !n.allowDelivery(n.Check) && !n.woken {
		return false
	}
	n.asleep, n.woken = false, false
	worked := n.Task != nil && n.Task()
	if n.allowDelivery(n.Transport.Poll) || worked {
		return true
	}
	if spin {
		return n.allowDelivery(n.Check)
	}
	n.asleep = n.Transport.Arm() && !n.woken
	return !n.asleep
}

// Until runs the nodes until done, which it also asks on a timer.
func (c *Cluster) Until(what string, done func() bool) {
	c.t.Helper()
	if !c.run(patience, done) {
		c.t.Fatalf("gave up waiting for %s", what)
	}
}

// Settle runs the nodes for long enough that what should not happen would show.
func (c *Cluster) Settle() { c.run(100*time.Millisecond, func() bool { return false }) }

func (c *Cluster) run(limit time.Duration, done func() bool) bool {
	for _, n := range c.nodes {
		n.asleep = false
	}
	idleTurns := 0
	for deadline := time.Now().Add(limit); !done(); {
		if time.Now().After(deadline) {
			return false
		}
		busy := false
		var sleepers []unix.PollFd
		for _, n := range c.nodes {
			if !n.Stopped {
				busy = n.step(c.spin) || busy
				sleepers = append(sleepers, unix.PollFd{Fd: int32(n.epoll), Events: unix.POLLIN})
			}
		}
		if busy {
			idleTurns = 0
			continue
		}
		// A few processes that each wake every millisecond use up an emulated host.
		idleTurns++
		_, _ = unix.Poll(sleepers, min(idleTurns, 20)) // any outcome means look again
	}
	return true
}

// Pair adds two nodes, and returns the started ends of a link between them.
func (c *Cluster) Pair() (*End, *End) { return c.Connect(c.Add(), c.Add()) }

// Connect joins two nodes and starts both ends.
func (c *Cluster) Connect(a, b *Node) (*End, *End) {
	x, y := c.Join(a, b)
	x.Begin()
	y.Begin()
	return x, y
}

// Join joins two nodes and starts neither end.
func (c *Cluster) Join(a, b *Node) (*End, *End) {
	c.t.Helper()
	x, y, err := c.TryJoin(a, b)
	must(c.t, err)
	return x, y
}

// TryJoin is Join for nodes that may refuse.
func (c *Cluster) TryJoin(a, b *Node) (x, y *End, err error) {
	near, far := socketPair(c.t, a.Transport.Network())
	x, y = &End{Node: a}, &End{Node: b}
	errs := make(chan error)
	go func() { errs <- x.Join(near, b.rank) }()
	go func() { errs <- y.Join(far, a.rank) }()
	err = errors.Join(<-errs, <-errs)
	return x, y, err
}

// Join gives e, which has only its Node, a link to whatever is at the other end of
// conn, and closes conn.
func (e *End) Join(conn net.Conn, peer int) (err error) {
	if e.Link, err = e.Node.Transport.Join(conn, peer); err == nil {
		e.Node.ends = append(e.Node.ends, e)
	}
	return errors.Join(err, conn.Close())
}

func socketPair(t *testing.T, network string) (near, far net.Conn) {
	t.Helper()
	if network == "unix" {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		must(t, err)
		near, far = connOf(t, fds[0]), connOf(t, fds[1])
	} else {
		listener, err := net.Listen(network, "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		near, err = net.Dial(network, listener.Addr().String())
		must(t, err)
		far, err = listener.Accept()
		must(t, err)
	}
	deadline := time.Now().Add(patience)
	must(t, errors.Join(near.SetDeadline(deadline), far.SetDeadline(deadline)))
	return near, far
}

func connOf(t *testing.T, fd int) net.Conn {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	must(t, err)
	return conn
}

// Hangup fences and closes ends.
func (c *Cluster) Hangup(ends ...*End) {
	c.t.Helper()
	ends = slices.Clone(ends)
	c.Until("Fence", func() bool {
		ends = slices.DeleteFunc(ends, (*End).tryClose)
		return len(ends) == 0
	})
	for _, n := range c.nodes {
		n.ends = slices.DeleteFunc(n.ends, func(e *End) bool { return e.closed })
	}
}

func (c *Cluster) close() {
	var ends []*End
	for _, n := range c.nodes {
		n.Task, n.Stopped = nil, false
		ends = append(ends, n.ends...)
	}
	c.Hangup(ends...)
	for _, n := range c.nodes {
		must(c.t, errors.Join(n.Transport.Close(), unix.Close(n.epoll)))
		if len(n.watched) > 0 {
			c.t.Errorf("node %d still watches %d descriptors after Close", n.rank, len(n.watched))
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
