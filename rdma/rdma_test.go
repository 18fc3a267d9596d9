package rdma

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/Mellanox/rdmamap"

	"github.com/tryst/tryst/cgo"
)

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// fakeSysfs makes rdmamap find one-port devices with these rates.
func fakeSysfs(t *testing.T, rates map[string]string) {
	original := rdmamap.RdmaClassDir
	rdmamap.RdmaClassDir = t.TempDir()
	t.Cleanup(func() { rdmamap.RdmaClassDir = original })
	for name, rate := range rates {
		device := t.TempDir()
		must(t, os.MkdirAll(filepath.Join(device, "ports/1"), 0o700))
		must(t, os.WriteFile(filepath.Join(device, "ports/1/rate"), []byte(rate), 0o600))
		must(t, os.Symlink(device, filepath.Join(rdmamap.RdmaClassDir, name)))
	}
}

func TestOpenWithoutADevice(t *testing.T) {
	fakeSysfs(t, nil)
	_, err := Open(nil, Config{})
	wantError(t, err, "no RDMA device", "another transport")
}

func TestOpenReportsEveryPortFastestFirst(t *testing.T) {
	fakeSysfs(t, map[string]string{"a": "2.5 Gb/sec (1X SDR)\n", "b": "", "c": "100 Gb/sec (4X EDR)\n", "d": "100 Gb/sec (4X EDR)\n"})
	var order []string
	for _, p := range listPorts() {
		order = append(order, p.device)
	}
	if !slices.Equal(order, []string{"c", "d", "a", "b"}) {
		t.Errorf("the order is %v", order)
	}
	_, err := Open(nil, Config{})
	wantError(t, err, "a:1: ", "b:1: ", "c:1: ", "d:1: ")
}

func TestBadChoicesOfPort(t *testing.T) {
	for _, choice := range []string{":1", "a:", "a:0", "a:x", "a:1:256", "a:1:-1", "a:1:2:3"} {
		_, err := OpenPort(nil, choice)
		wantError(t, err, "DEVICE[:PORT[:GID-INDEX]]")
	}
}

type describedDevice struct {
	cgo.Device
	limits cgo.Limits
	port   cgo.Port
}

func (d describedDevice) Limits() cgo.Limits         { return d.limits }
func (d describedDevice) Port(int) (cgo.Port, error) { return d.port, nil }
func (d describedDevice) GIDs() ([]cgo.GID, error)   { return nil, nil }

func TestUnusablePortsSayWhy(t *testing.T) {
	ample := cgo.Limits{SendDepth: 1 << 15, ReceiveDepth: 1 << 15, CompletionDepth: 1 << 15, ReadsIn: 1, ReadsOut: 1}
	for want, device := range map[string]describedDevice{
		"iWARP":                {limits: cgo.Limits{IWARP: true}},
		"shared receive queue": {},
		"port is down":         {limits: ample},
		"an IP address":        {limits: ample, port: cgo.Port{Active: true}},
	} {
		wantError(t, new(port).inspect(device, anyGID), want)
	}
}

func gid(index int, address string, v2 bool) cgo.GID {
	return cgo.GID{Port: 1, Index: index, Address: netip.MustParseAddr(address).As16(), RoCEv2: v2}
}

func TestGIDPreference(t *testing.T) {
	bestFirst := []cgo.GID{
		gid(9, "192.0.2.1", true), gid(11, "192.0.2.2", true), gid(5, "2001:db8::1", true),
		gid(1, "fe80::1", true), gid(3, "169.254.0.1", true), gid(0, "fe80::1", false), gid(8, "192.0.2.1", false),
	}
	otherPort := gid(2, "192.0.2.3", true)
	otherPort.Port = 2
	for i, want := range bestFirst {
		table := append([]cgo.GID{otherPort, gid(4, "::", true), gid(256, "192.0.2.4", true)}, bestFirst[i:]...)
		slices.Reverse(table)
		if got, err := chooseGID(table, 1, anyGID); got != want {
			t.Errorf("chose %+v (%v), want %+v", got, err, want)
		}
	}
	if got, err := chooseGID(bestFirst, 1, 8); got.Index != 8 {
		t.Errorf("asked for GID 8, and got %+v (%v)", got, err)
	}
}

func infiniBandHello() hello {
	return hello{
		Version: 1, Fabric: infiniBand, ReadsOut: 16, ReadsIn: 8, LID: 0x0102, MTU: 4096,
		Pair: 0x030405, PSN: 0x060708, MaxMessage: 1 << 30, GID: gid(0, "fe80::1", false).Address,
	}
}

func TestHelloFormat(t *testing.T) {
	encoded, err := binary.Append(nil, binary.LittleEndian, infiniBandHello())
	must(t, err)
	const want = "0100" + "00" + "00" + "1008" + "0201" + "0010" + "05040300" + "08070600" + "00000040" + "fe800000000000000000000000000001"
	if got := hex.EncodeToString(encoded); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestNegotiation(t *testing.T) {
	ours, theirs := infiniBandHello(), infiniBandHello()
	theirs.LID, theirs.Pair, theirs.PSN, theirs.MTU, theirs.ReadsOut, theirs.ReadsIn, theirs.GID[15] = 7, 8, 9, 1024, 4, 2, 2
	want := cgo.Path{Pair: 8, LID: 7, GID: theirs.GID, MTU: 1024, SendPSN: ours.PSN, RecvPSN: 9, ReadsOut: 2, ReadsIn: 4}
	if got, err := negotiate(ours, theirs); got != want {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
	theirs.GID[7] = 1
	if got, err := negotiate(ours, theirs); !got.Global {
		t.Errorf("the path to another subnet is %+v (%v)", got, err)
	}

	for _, test := range []struct {
		want  string
		spoil func(*hello)
	}{
		{"version 2", func(h *hello) { h.Version = 2 }},
		{"RoCE v2 over IPv4", func(h *hello) { h.Fabric = roceV2IPv4 }},
		{"unknown fabric", func(h *hello) { h.Fabric = 200 }},
		{"impossible", func(h *hello) { h.MTU = 1500 }},
		{"impossible", func(h *hello) { h.MaxMessage = 0 }},
		{"impossible", func(h *hello) { h.ReadsIn = 0 }},
		{"impossible", func(h *hello) { h.Pair = numberLimit }},
	} {
		theirs := infiniBandHello()
		test.spoil(&theirs)
		_, err := negotiate(ours, theirs)
		wantError(t, err, test.want)
	}
}

func TestShareAlwaysLeavesEachLinkOne(t *testing.T) {
	const spare = 100
	s, held, total := share{spare: spare}, make([]int, 200), 0
	for i := range held {
		for s.allows(held[i]) {
			s.take(&held[i])
			total++
		}
		if held[i] < 1 || held[i] > spare/2+1 {
			t.Fatalf("link %d holds %d", i, held[i])
		}
	}
	if total != spare+len(held) {
		t.Errorf("the links hold %d in all", total)
	}
	for i := range held {
		for held[i] > 0 {
			s.give(&held[i])
		}
	}
	if s.spare != spare {
		t.Errorf("%d are spare after all were returned", s.spare)
	}
}
