//go:build cgo

package cgo

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A standIn is the device of testdata/infiniband.c.
type standIn struct {
	Device
	transcript string
}

func openStandIn(t *testing.T) standIn {
	needHeader(t)
	dir := t.TempDir()
	library, transcript := filepath.Join(dir, "verbs.so"), filepath.Join(dir, "transcript")
	cc := exec.Command("cc", "-shared", "-fPIC", fmt.Sprintf("-DTRANSCRIPT=%q", transcript), "-o", library, "testdata/infiniband.c")
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	usual := loadOnce
	loadOnce = func() error { return load(library) }
	defer func() { loadOnce = usual }()
	device, err := Open("ib0")
	must(t, err)
	t.Cleanup(func() { must(t, device.Close()) })
	return standIn{device, transcript}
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

func (d standIn) newPair(t *testing.T, port int) Pair {
	queues, err := d.NewQueues(8, 8)
	must(t, err)
	pair, err := queues.NewPair(port, 8)
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(pair.Close(), queues.Close())) })
	d.wantAsked(t, "partition index=0", fmt.Sprint("port ", port))
	return pair
}

func TestInfiniBand(t *testing.T) {
	d := openStandIn(t)
	t.Run("ports", func(t *testing.T) {
		for number, want := range map[int]Port{
			1: {Active: true, LID: 0x1201, MTU: 2048, MaxMessage: 1 << 31},
			2: {NeedsGID: true, LID: 0x1202, MTU: 2048, MaxMessage: 1 << 31},
		} {
			if got, err := d.Port(number); got != want {
				t.Errorf("port %d is %+v (%v), want %+v", number, got, err, want)
			}
		}
		if got, want := d.Limits(), (Limits{Ports: 2, ReadsIn: 16, ReadsOut: 8}); got != want {
			t.Errorf("the limits are %+v, want %+v", got, want)
		}
		if keys, err := d.PartitionKeys(1); !slices.Equal(keys, []uint16{0xffff, 0, 0x8001}) {
			t.Errorf("the partition keys are %#x (%v)", keys, err)
		}
	})
	t.Run("GID tables too long for one query", func(t *testing.T) {
		if gids, err := d.GIDs(); !slices.Equal(gids, []GID{{Port: 2, Index: 3, Address: [16]byte{0xfe, 0x80, 15: 9}}}) {
			t.Errorf("the GIDs are %v (%v)", gids, err)
		}
	})

	path := Path{
		Pair: 99, LID: 0x3456, GID: [16]byte{15: 8}, SourceGID: 3, MTU: 1024, SendPSN: 11, RecvPSN: 22, ReadsOut: 4, ReadsIn: 6,
		PartitionIndex: 2, ServiceLevel: 5, TrafficClass: 106, AckTimeout: 67 * time.Millisecond, Retries: 3,
	}
	const receive, send = "receive psn=22 reads=6", "send psn=11 reads=4 timeout=14 retries=3"
	t.Run("a path by LID", func(t *testing.T) {
		must(t, d.newPair(t, 1).Connect(path))
		d.wantAsked(t, "partition index=2", "route port=1 lid=0x3456 level=5 pair=99 mtu=1024", receive, send)
	})
	t.Run("a path by GID", func(t *testing.T) {
		global := path
		global.Global = true
		must(t, d.newPair(t, 2).Connect(global))
		d.wantAsked(t, "partition index=2", "route port=2 lid=0x3456 level=5 pair=99 mtu=1024", "global from=3 to=8 class=106 hops=64", receive, send)
	})

	t.Run("requests", func(t *testing.T) {
		pair := d.newPair(t, 1)
		if pair.MaxInline() != 92 {
			t.Errorf("the device inlines 92 bytes, and the pair says %d", pair.MaxInline())
		}
		must(t, pair.Post([]Work{
			{Op: WriteImmediate, Buffer: Buffer{ID: 1, Length: 8}, Inline: true, Immediate: 0x1020304},
			{Op: Send, Buffer: Buffer{ID: 2}, Signaled: true},
		}))
		d.wantAsked(t, "post id=1 buffers=1 inline=1 signaled=0 immediate=0x1020304", "post id=2 buffers=0 inline=0 signaled=1 immediate=0")
	})
	t.Run("events", func(t *testing.T) {
		var got []Event
		for event, ok := d.NextEvent(); ok; event, ok = d.NextEvent() {
			got = append(got, event)
		}
		want := []Event{
			{Kind: PortDown, Port: 2}, {Kind: PortUp, Port: 1}, {Kind: Other}, {Kind: PairFailed, Pair: 77}, {Kind: PairQuiet, Pair: 77},
			{Kind: DeviceFailed}, {Kind: DeviceFailed}, {Kind: DeviceFailed},
		}
		if !slices.Equal(got, want) {
			t.Errorf("the events are %+v, want %+v", got, want)
		}
		d.wantAsked(t, slices.Repeat([]string{"acknowledged"}, len(want))...)
	})
}
