package rdma

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/Mellanox/rdmamap"

	"github.com/tryst/tryst/cgo"
)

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

func TestChoosingAPort(t *testing.T) {
	needDevice(t)
	device, best, err := findPort("")
	must(t, err)
	must(t, device.Close())
	chosen, err := OpenPort(nil, best.device+":1:0")
	must(t, err)
	if gid := chosen.(*adapter).port.gid; gid.Index != 0 || !strings.Contains(chosen.Device(), best.device) {
		t.Errorf("got %s", chosen.Device())
	}
	must(t, chosen.Close())
	_, err = OpenPort(nil, "absent0")
	wantError(t, err, `"absent0"`, best.device)
	_, err = OpenPort(nil, best.device+":1:254")
	wantError(t, err, "no GID 254")
}
