package mesh

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/transport"
)

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) == "peer" {
		runPeer()
	}
	goleak.VerifyTestMain(m)
}

// A fake transport's links are plain sockets.
type fake struct {
	transport.Transport
	name, network string
	// before and after can fail Join, on either side of its exchange of a byte.
	before, after func() error
	start         func() error // can make the board decline a link
	open          atomic.Int32 // links made and not closed
}

func shm() *fake { return &fake{name: "shm", network: "unix"} }
func tcp() *fake { return &fake{name: "tcp", network: "tcp"} }

func (f *fake) Name() string            { return f.name }
func (f *fake) Count(map[string]uint64) {}
func (f *fake) Network() string         { return f.network }

func (f *fake) Join(conn net.Conn, _ int) (transport.Link, error) {
	if f.before != nil {
		if err := f.before(); err != nil {
			return nil, err
		}
	}
	if _, err := conn.Write([]byte{1}); err != nil {
		return nil, err
	}
	if _, err := conn.Read([]byte{0}); err != nil {
		return nil, err
	}
	if f.after != nil {
		if err := f.after(); err != nil {
			return nil, err
		}
	}
	fd, err := transport.Keep(conn)
	if err != nil {
		return nil, err
	}
	f.open.Add(1)
	return &fakeLink{socket: os.NewFile(uintptr(fd), f.name), via: f}, nil
}

type fakeLink struct {
	transport.Link
	socket *os.File
	via    *fake
}

func (l *fakeLink) Close() {
	l.via.open.Add(-1)
	_ = l.socket.Close()
}

type outcome struct {
	rank int
	link *fakeLink
	err  error
}

// A node is a rank's mesh and switchboard.
type node struct {
	*Mesh
	rank     int
	outcomes chan outcome
}

func newNode(rank int) *node { return &node{rank: rank, outcomes: make(chan outcome, 64)} }

// Connected sends at once, as the core would, right behind the confirmation.
func (n *node) Connected(rank int, _ transport.Transport, link transport.Link) error {
	l := link.(*fakeLink)
	if l.via.start != nil {
		if err := l.via.start(); err != nil {
			return err
		}
	}
	_, err := l.socket.Write([]byte{byte(n.rank)})
	n.outcomes <- outcome{rank, l, err}
	return nil
}

func (*node) Short(error) {}

func (n *node) Unreachable(rank int, err error) { n.outcomes <- outcome{rank: rank, err: err} }

func (n *node) open(t *testing.T, job boot.Job, timeout time.Duration, fakes ...*fake) {
	config := Config{Job: job, Board: n, PeerTimeout: timeout}
	for _, f := range fakes {
		config.Transports = append(config.Transports, f)
	}
	var err error
	if n.Mesh, err = Open(t.Context(), config); err != nil {
		t.Error(err)
		return
	}
	t.Cleanup(func() {
		_ = n.Close()
		if len(n.outcomes) > 0 {
			t.Errorf("rank %d also heard %+v", n.rank, <-n.outcomes)
		}
	})
}

// openJob makes a rank for each list of transports.
func openJob(t *testing.T, transports ...[]*fake) []*node {
	var nodes []*node
	var opening sync.WaitGroup
	for rank, job := range boot.InProcess(len(transports)) {
		n := newNode(rank)
		nodes = append(nodes, n)
		opening.Go(func() { n.open(t, job, time.Minute, transports[rank]...) })
	}
	if opening.Wait(); t.Failed() {
		t.FailNow()
	}
	return nodes
}

// wantLink checks that the next outcome is a link, with the right rank at its
// other end. An empty via allows any transport.
func (n *node) wantLink(t *testing.T, via string) *fakeLink {
	t.Helper()
	o := <-n.outcomes
	if o.err != nil {
		t.Fatalf("rank %d to %d: %v", n.rank, o.rank, o.err)
	}
	t.Cleanup(o.link.Close)
	first := []byte{0}
	if _, err := io.ReadFull(o.link.socket, first); err != nil || int(first[0]) != o.rank || via != "" && o.link.via.name != via {
		t.Fatalf("rank %d to %d: read %v, %v over %s; want %s", n.rank, o.rank, first, err, o.link.via.name, via)
	}
	return o.link
}

func (n *node) wantUnreachable(t *testing.T, texts ...string) string {
	t.Helper()
	o := <-n.outcomes
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(o.err), text) {
			t.Errorf("got %v, want an error with %q", o.err, text)
		}
	}
	return fmt.Sprint(o.err)
}
