package rdma

import (
	"errors"
	"log/slog"
	"slices"
	"syscall"
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/transport"
)

type loggingHost struct {
	transport.Host
	t *testing.T
}

func (h loggingHost) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(h.t.Output(), nil)) }

// A fakeDevice describes itself, registers and binds, but carries no traffic. It
// lets ports and the registry be tested on any host.
type fakeDevice struct {
	cgo.Device
	limits cgo.Limits
	port   cgo.Port
	gids   []cgo.GID
	keys   []uint16
	rate   string
	node   int

	opened    int
	lastKey   uint32
	bindsFail bool
}

// newFakeDevice returns a healthy InfiniBand adapter, after change.
func newFakeDevice(change func(*fakeDevice)) *fakeDevice {
	d := &fakeDevice{
		limits: cgo.Limits{SendDepth: 1 << 15, ReceiveDepth: 1 << 15, CompletionDepth: 1 << 20, ReadsIn: 16, ReadsOut: 16, Windows: true},
		port:   cgo.Port{Active: true, LID: 7, MTU: 4096, MaxMessage: 1 << 30},
		gids:   []cgo.GID{gid(0, "fe80::1", false)}, keys: []uint16{0xffff},
		rate: "100 Gb/sec (4X EDR)", node: noNode,
	}
	if change != nil {
		change(d)
	}
	return d
}

func (d *fakeDevice) Limits() cgo.Limits                  { return d.limits }
func (d *fakeDevice) Port(int) (cgo.Port, error)          { return d.port, nil }
func (d *fakeDevice) GIDs() ([]cgo.GID, error)            { return slices.Clone(d.gids), nil }
func (d *fakeDevice) PartitionKeys(int) ([]uint16, error) { return d.keys, nil }
func (d *fakeDevice) OpenWindow(*cgo.Window) error        { return nil }
func (d *fakeDevice) CloseWindow(*cgo.Window) error       { return nil }
func (d *fakeDevice) Close() error                        { d.opened--; return nil }

func (d *fakeDevice) Register(m *cgo.Memory, buf []byte, access cgo.Access) error {
	if access&cgo.BindWindows != 0 && !d.limits.Windows {
		return syscall.EINVAL
	}
	m.Pin(buf)
	d.lastKey++
	m.Addr, m.LocalKey, m.RemoteKey = uint64(arena.Address(buf)), d.lastKey, d.lastKey
	return nil
}

func (d *fakeDevice) Deregister(m *cgo.Memory) error {
	m.Unpin()
	return nil
}

type fakeQueues struct {
	cgo.Queues
	device *fakeDevice
	done   []cgo.Completion
}

func (d *fakeDevice) NewQueues(int, int) (cgo.Queues, error) { return &fakeQueues{device: d}, nil }

func (q *fakeQueues) NewPair(int, int) (cgo.Pair, error) { return fakePair{queues: q}, nil }
func (q *fakeQueues) Receive([]cgo.Buffer) error         { return nil }
func (q *fakeQueues) Close() error                       { return nil }

func (q *fakeQueues) Poll(into []cgo.Completion) (int, error) {
	n := copy(into, q.done)
	q.done = q.done[n:]
	return n, nil
}

type fakePair struct {
	cgo.Pair
	queues *fakeQueues
}

func (fakePair) Number() uint32         { return 0 }
func (fakePair) Connect(cgo.Path) error { return nil }
func (fakePair) Close() error           { return nil }

func (p fakePair) Bind(w *cgo.Window, _ *cgo.Memory, _ uint64, _ int, _ cgo.Access) error {
	d, done := p.queues.device, cgo.Completion{}
	d.lastKey++
	w.Key = d.lastKey
	if d.bindsFail {
		done.Err = errors.New("memory bind operation error")
	}
	p.queues.done = append(p.queues.done, done)
	return nil
}
