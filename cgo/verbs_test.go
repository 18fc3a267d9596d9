//go:build cgo

package cgo

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/test/skip"
	"github.com/tryst/tryst/internal/test/softverbs"
)

func TestMain(m *testing.M) { os.Exit(softverbs.Main(m.Run)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const testLID = 0x123

// A standIn is a device of the software adapter, which unlike Soft-RoCE can be InfiniBand.
type standIn struct {
	Device
	transcript string
}

func openStandIn(t *testing.T, change func(*softverbs.Device)) standIn {
	if softverbs.Current() == nil {
		skip.OutsideCI(t, "needs the software adapter, which could not be built")
	}
	model, root := softverbs.InfiniBand("ib0", testLID), t.TempDir()
	model.Transcript = filepath.Join(root, "transcript")
	change(&model)
	must(t, softverbs.WriteSysfs(root, model))
	t.Setenv("SYSFS_PATH", root)
	device, err := Open("ib0")
	must(t, err)
	t.Cleanup(func() { must(t, device.Close()) })
	return standIn{device, model.Transcript}
}

// wantAsked checks what the device has been asked since the last call.
func (d standIn) wantAsked(t *testing.T, lines ...string) {
	t.Helper()
	got, err := os.ReadFile(d.transcript)
	must(t, errors.Join(err, os.Remove(d.transcript)))
	if want := strings.Join(lines, "\n") + "\n"; string(got) != want {
		t.Errorf("the device was asked:\n%swant:\n%s", got, want)
	}
}

func (d standIn) newQueues(t *testing.T) Queues {
	queues, err := d.NewQueues(16, 8)
	must(t, err)
	t.Cleanup(func() { must(t, queues.Close()) })
	return queues
}

func (d standIn) newPair(t *testing.T, queues Queues) Pair {
	pair, err := queues.NewPair(1, 4, RemoteRead|RemoteWrite)
	must(t, err)
	t.Cleanup(func() { must(t, pair.Close()) })
	return pair
}

// loopback returns a pair that is connected to itself.
func (d standIn) loopback(t *testing.T, queues Queues) Pair {
	pair := d.newPair(t, queues)
	must(t, pair.Connect(Path{Pair: pair.Number(), LID: testLID, MTU: 1024, ReadsOut: 1, ReadsIn: 1}))
	return pair
}

func (d standIn) register(t *testing.T, buf []byte, access Access) Buffer {
	m := new(Memory)
	must(t, d.Register(m, buf, access))
	t.Cleanup(func() { must(t, d.Deregister(m)) })
	return Buffer{Addr: m.Addr, Length: uint32(len(buf)), Key: m.LocalKey}
}

func completions(t *testing.T, queues Queues, count int) (all []Completion) {
	for len(all) < count {
		var next [1]Completion
		n, err := queues.Poll(next[:])
		must(t, err)
		all = append(all, next[:n]...)
	}
	return all
}

func TestPortsAreDescribed(t *testing.T) {
	// A virtual function awaits the subnet manager.
	d := openStandIn(t, func(d *softverbs.Device) {
		d.Down, d.NeedsGID, d.MTU, d.Keys = true, true, 2048, []uint16{0xffff, 0, 0x8001}
	})
	if got, err := d.Port(1); got != (Port{NeedsGID: true, LID: testLID, MTU: 2048, MaxMessage: 1 << 30}) {
		t.Errorf("the port is %+v (%v)", got, err)
	}
	if got, want := d.Limits(), (Limits{Ports: 1, SendDepth: 4096, ReceiveDepth: 8192, CompletionDepth: 32768, ReadsIn: 16, ReadsOut: 32}); got != want {
		t.Errorf("the limits are %+v, want %+v", got, want)
	}
	if keys, err := d.PartitionKeys(1); !slices.Equal(keys, []uint16{0xffff, 0, 0x8001}) {
		t.Errorf("the partition keys are %#x (%v)", keys, err)
	}
}

func TestGIDTablesTooLongForOneQuery(t *testing.T) {
	want := GID{Port: 1, Index: 3, Address: [16]byte{0xfe, 0x80, 15: 9}, RoCEv2: true}
	d := openStandIn(t, func(d *softverbs.Device) { d.Ethernet, d.GIDs = true, []softverbs.GID{softverbs.GID(want)} })
	if gids, err := d.GIDs(); !slices.Equal(gids, []GID{want}) {
		t.Errorf("the GIDs are %v (%v)", gids, err)
	}
}

func TestPathsReachTheDevice(t *testing.T) {
	d := openStandIn(t, func(d *softverbs.Device) { d.Keys, d.GIDs[0].Index = []uint16{0xffff, 0, 0x8001}, 3 })
	queues := d.newQueues(t)
	path := Path{
		Pair: 99, LID: 0x3456, GID: [16]byte{15: 8}, SourceGID: 3, MTU: 1024, SendPSN: 11, RecvPSN: 22, ReadsOut: 4, ReadsIn: 6,
		PartitionIndex: 2, ServiceLevel: 5, TrafficClass: 106, AckTimeout: 67 * time.Millisecond, Retries: 3,
	}
	const route, receive, send = "route port=1 lid=0x3456 level=5 pair=99 mtu=1024", "receive psn=22 reads=6", "send psn=11 reads=4 timeout=14 retries=3"
	must(t, d.newPair(t, queues).Connect(path))
	d.wantAsked(t, "partition index=0", "partition index=2", route, receive, send)
	path.Global = true
	must(t, d.newPair(t, queues).Connect(path))
	d.wantAsked(t, "partition index=0", "partition index=2", route, "global from=3 to=8 class=106 hops=64", receive, send)
}

func TestConnectOutlastsSlowARP(t *testing.T) {
	d := openStandIn(t, func(d *softverbs.Device) { d.ARPTimeouts = 2*routeTries - 1 })
	queues := d.newQueues(t)
	if err := d.newPair(t, queues).Connect(Path{MTU: 1024}); !errors.Is(err, syscall.ETIMEDOUT) {
		t.Errorf("with no answer at all, Connect gives %v", err)
	}
	d.loopback(t, queues)
}

func TestRequestsAndTheirCompletions(t *testing.T) {
	d := openStandIn(t, func(d *softverbs.Device) { d.Inline = 92 })
	queues := d.newQueues(t)
	pair := d.loopback(t, queues)
	if pair.MaxInline() != 92 {
		t.Errorf("the device inlines 92 bytes, and the pair says %d", pair.MaxInline())
	}
	text, written, received := []byte("a message"), make([]byte, 9), make([]byte, 20)
	from, to := d.register(t, text, 0), d.register(t, written, LocalWrite|RemoteWrite|RelaxedOrdering)
	send := Work{Op: Send, Buffer: from, Signaled: true, Inline: true}
	send.ID, send.Key = 2, 0 // An inline request needs no key.
	must(t, pair.Post([]Work{{Op: Write, Buffer: from, RemoteAddr: to.Addr, RemoteKey: to.Key}, send}))

	// The SEND waits for a receive, with bytes of its own.
	clear(text)
	if n, _ := queues.Poll(make([]Completion, 1)); n > 0 {
		t.Error("something completed before a receive was posted")
	}
	must(t, queues.Receive([]Buffer{d.register(t, received, LocalWrite)}))
	want := []Completion{{Pair: pair.Number(), Length: 9}, {ID: 2, Pair: pair.Number(), Length: 9}}
	if got := completions(t, queues, 2); !slices.Equal(got, want) || string(written) != "a message" || string(received[:9]) != "a message" {
		t.Errorf("the completions are %+v, with %q written and %q received", got, written, received)
	}
}

// The tests of package rdma rely on this.
func TestTheAdapterIsStrict(t *testing.T) {
	d := openStandIn(t, func(*softverbs.Device) {})
	queues := d.newQueues(t)
	readable, writable := d.register(t, make([]byte, 8), RemoteRead), d.register(t, make([]byte, 8), LocalWrite|RemoteWrite)
	keyless := readable
	keyless.Key++
	for name, test := range map[string]struct {
		work Work
		want string
	}{
		"a wrong local key":      {Work{Op: Write, Buffer: keyless, RemoteAddr: writable.Addr, RemoteKey: writable.Key}, "local protection"},
		"no right to write here": {Work{Op: Read, Buffer: readable, RemoteAddr: readable.Addr, RemoteKey: readable.Key}, "local protection"},
		"no right to write":      {Work{Op: Write, Buffer: writable, RemoteAddr: readable.Addr, RemoteKey: readable.Key}, "remote access"},
		"a byte too far":         {Work{Op: Write, Buffer: readable, RemoteAddr: writable.Addr + 1, RemoteKey: writable.Key}, "remote access"},
	} {
		must(t, d.loopback(t, queues).Post([]Work{test.work, {Op: Write}}))
		if got := completions(t, queues, 2); got[0].Err == nil || !strings.Contains(got[0].Err.Error(), test.want) || got[1].Err == nil {
			t.Errorf("%s, and a request after it, end with %+v", name, got)
		}
	}
	if err := d.newPair(t, queues).Post([]Work{{Op: Write}}); !errors.Is(err, syscall.EINVAL) {
		t.Errorf("a request on a pair that is not connected gives %v", err)
	}
	if err := d.loopback(t, queues).Post(make([]Work, 5)); !errors.Is(err, syscall.ENOMEM) {
		t.Errorf("more unsignalled requests than the queue holds give %v", err)
	}
}

func TestEventsAreClassified(t *testing.T) {
	d := openStandIn(t, func(*softverbs.Device) {})
	pair := d.newPair(t, d.newQueues(t)).Number()
	const managerChanged, pairFatal, lastRequest, cqError, srqError, deviceFatal = 13, 1, 16, 0, 14, 8
	fabric := softverbs.Current()
	must(t, errors.Join(fabric.SetPort(testLID, false), fabric.SetPort(testLID, true)))
	for _, event := range [][2]uint32{{managerChanged, 1}, {pairFatal, pair}, {lastRequest, pair}, {cqError}, {srqError}, {deviceFatal}} {
		must(t, fabric.Raise(testLID, event[0], event[1]))
	}
	var got []Event
	for event, ok := d.NextEvent(); ok; event, ok = d.NextEvent() {
		event.Text = ""
		got = append(got, event)
	}
	// The pair could not be closed if one of its events were unacknowledged.
	want := []Event{
		{Kind: PortDown, Port: 1}, {Kind: PortUp, Port: 1}, {Kind: Other}, {Kind: PairFailed, Pair: pair}, {Kind: PairQuiet, Pair: pair},
		{Kind: DeviceFailed}, {Kind: DeviceFailed}, {Kind: DeviceFailed},
	}
	if !slices.Equal(got, want) {
		t.Errorf("the events are %+v, want %+v", got, want)
	}
}
