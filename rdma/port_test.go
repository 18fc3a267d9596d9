package rdma

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/Mellanox/rdmamap"
	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/test/softverbs"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// choose is the Config of a user who sets nothing but, perhaps, the devices.
func choose(devices ...string) Config {
	config := Config{GID: anyGID, PartitionKey: -1}
	for _, device := range devices {
		config.Ports = append(config.Ports, PortName{Device: device})
	}
	return config
}

// findPort opens the best port of this host, or of one device.
func findPort(device string) (cgo.Device, port, error) {
	ports := listPorts()
	if len(ports) == 0 {
		return nil, port{}, noDevice()
	}
	return openPort(ports, PortName{Device: device}, choose())
}

func replace[T any](t *testing.T, variable *T, value T) {
	original := *variable
	*variable = value
	t.Cleanup(func() { *variable = original })
}

func writeAttribute(t *testing.T, dir, name, value string) {
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(value+"\n"), 0o600))
}

// A model is a device for the software adapter to play.
type model = softverbs.Device

// newModel returns a healthy InfiniBand adapter, after change.
func newModel(change func(*model)) *model {
	d := softverbs.InfiniBand("", 7)
	d.GIDs[0].Address = gid(0, "fe80::1", false).Address
	if change != nil {
		change(&d)
	}
	return &d
}

func gidTable(gids ...cgo.GID) (table []softverbs.GID) {
	for _, g := range gids {
		table = append(table, softverbs.GID(g))
	}
	return table
}

// hostWith makes sysfs and libibverbs show these devices, and checks that none is left open.
func hostWith(t *testing.T, devices map[string]*model) {
	needAdapter(t)
	root, opened := t.TempDir(), 0
	t.Setenv("SYSFS_PATH", root)
	replace(t, &rdmamap.RdmaClassDir, filepath.Join(root, "class/infiniband"))
	replace(t, &nodeDir, t.TempDir())
	replace(t, &openDevice, func(name string) (cgo.Device, error) {
		device, err := cgo.Open(name)
		opened++
		return countedDevice{device, &opened}, err
	})
	for name, d := range devices {
		d.Name = name
		must(t, softverbs.WriteSysfs(root, *d))
	}
	t.Cleanup(func() {
		if opened != 0 {
			t.Errorf("%d devices are left open", opened)
		}
	})
}

type countedDevice struct {
	cgo.Device
	opened *int
}

func (d countedDevice) Close() error {
	*d.opened--
	return d.Device.Close()
}

// open opens the transport on a host that is closed with the test.
func open(t *testing.T, config Config) (*bundle, error) {
	opened, err := Open(loggingHost{t: t}, config)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { must(t, opened.Close()) })
	return opened.(*bundle), nil
}

func mustOpen(t *testing.T, config Config) *bundle {
	t.Helper()
	b, err := open(t, config)
	must(t, err)
	return b
}

func TestNoDeviceDiffersFromAnUnusableOne(t *testing.T) {
	hostWith(t, nil)
	_, err := open(t, choose())
	if _, surveyErr := Survey(choose()); !errors.Is(err, ErrNoDevice) || !errors.Is(surveyErr, ErrNoDevice) {
		t.Errorf("without devices, Open gives %v and Survey %v", err, surveyErr)
	}
	_, named := open(t, choose("absent0"))
	wantError(t, named, "TRYST_RDMA_DEVICES", `"absent0"`)
	hostWith(t, map[string]*model{"a": newModel(func(d *model) { d.Down = true })})
	if _, down := open(t, choose()); down == nil || errors.Is(down, ErrNoDevice) || errors.Is(named, ErrNoDevice) {
		t.Errorf("a port that is down gives %v, and an absent one %v", down, named)
	}
}

func TestUnusablePortsSayWhy(t *testing.T) {
	hostWith(t, map[string]*model{
		"a": newModel(func(d *model) { d.IWARP = true }),
		"b": newModel(func(d *model) { d.ReceiveDepth = 0 }),
		"c": newModel(func(d *model) { d.Down = true }),
		"d": newModel(func(d *model) { d.GIDs = nil }),
		"e": newModel(func(d *model) { d.Keys = []uint16{0, 0x8000} }),
	})
	_, err := open(t, choose())
	wantError(t, err, "a:1: iWARP", "b:1: the device lacks", "c:1: the port is down", "d:1: the port has no GID", "e:1: the port is in no partition")
	_, err = open(t, Config{Ports: []PortName{{Device: "a", Port: 2}}})
	wantError(t, err, `"a:2"`, "[a:1 b:1 c:1 d:1 e:1]")
	_, err = open(t, choose("a", "b", "c", "d", "e"))
	wantError(t, err, "names 5 ports", "can use 4")
}

func TestTheNearestOfTheFastestPortsIsChosen(t *testing.T) {
	on := func(node int, rate string, ethernet, active bool) *model {
		return newModel(func(d *model) { d.Node, d.Rate, d.Ethernet, d.Down = node, rate, ethernet, !active })
	}
	const fast, slow = "200 Gb/sec (4X HDR)", "2.5 Gb/sec (1X SDR)"
	var allowed unix.CPUSet
	must(t, unix.SchedGetaffinity(os.Getpid(), &allowed))
	// The nodes' numbers have gaps. Node 10 has no usable port, and is nearer to 2 than to 0.
	distances := map[int]string{0: "10 32 32", 2: "32 10 12", 10: "32 12 10"}
	for home, want := range map[int]string{0: "ib0", 2: "ib2", 10: "ib2", noNode: "any"} {
		hostWith(t, map[string]*model{
			"any": on(noNode, fast, false, true), "ib0": on(0, fast, false, true), "ib2": on(2, fast, false, true),
			"down": on(10, fast, false, false), "slow": on(10, slow, false, true), "eth": on(10, fast, true, true),
		})
		for node, row := range distances {
			dir := filepath.Join(nodeDir, fmt.Sprint("node", node))
			writeAttribute(t, dir, "distance", row)
			for cpu := range 1024 {
				if allowed.IsSet(cpu) && node == home || cpu == 1023 && !allowed.IsSet(cpu) && node == 0 {
					writeAttribute(t, dir, fmt.Sprint("cpu", cpu), "")
				}
			}
		}
		if b := mustOpen(t, choose()); len(b.rails) != 1 || b.rails[0].port.device != want {
			t.Errorf("a rank on node %d has %s, want %s", home, b.Device(), want)
		}
	}
}

func TestGIDPreference(t *testing.T) {
	bestFirst := []cgo.GID{
		gid(9, "192.0.2.1", true), gid(11, "192.0.2.2", true), gid(5, "2001:db8::1", true),
		gid(6, "198.51.100.1", true), gid(2, "2001:db8::2", true), // of another container
		gid(1, "fe80::1", true), gid(3, "169.254.0.1", true), gid(0, "fe80::1", false), gid(8, "192.0.2.1", false),
	}
	local := map[netip.Addr]bool{}
	for _, g := range slices.Concat(bestFirst[:3], bestFirst[5:]) {
		local[addressOf(g)] = true
	}
	for i, want := range bestFirst {
		table := slices.Clone(bestFirst[i:])
		slices.Reverse(table)
		if got, err := chooseGID(table, anyGID, local); got != want {
			t.Errorf("chose %+v (%v), want %+v", got, err, want)
		}
	}
}

func TestEachRankReportsItsGIDAndTakesAnOverride(t *testing.T) {
	roce := func(gids ...cgo.GID) *model {
		otherPort := gid(2, "192.0.2.3", true)
		otherPort.Port = 2
		unusable := []cgo.GID{gid(0, "fe80::1", false), gid(1, "fe80::1", true), otherPort, gid(3, "::", true), gid(256, "192.0.2.4", true)}
		return newModel(func(d *model) { d.Ethernet, d.GIDs = true, gidTable(slices.Concat(unusable, gids)...) })
	}
	hostWith(t, map[string]*model{
		"both": roce(gid(4, "2001:db8::1", true), gid(6, "192.0.2.1", false), gid(7, "192.0.2.1", true)),
		"six":  roce(gid(8, "2001:db8::2", false), gid(13, "2001:db8::2", true)),
	})
	overridden := choose("both")
	overridden.GID = 4
	for want, config := range map[string]Config{
		"RoCE v2 over IPv4, GID 7 = 192.0.2.1":    choose("both"),
		"RoCE v2 over IPv6, GID 13 = 2001:db8::2": choose("six"),
		"RoCE v2 over IPv6, GID 4 = 2001:db8::1":  overridden,
	} {
		if got := mustOpen(t, config).Device(); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	overridden.GID = 3
	_, err := open(t, overridden)
	wantError(t, err, "no GID 3", "TRYST_RDMA_GID", "[0 1 4 6 7]")
}

func TestPartitionKeysAreLookedUpByValue(t *testing.T) {
	table := []uint16{0x7fff, 0, 0x0002, 0x8001, 0x8002, 0x0003}
	for key, want := range map[int]int{-1: 3, 0xffff: 0, 0x0001: 3, 0x8001: 3, 0x0002: 4, 0x8003: 5} {
		if got, err := choosePartition(table, key); got != want || err != nil {
			t.Errorf("key %#x is at %d (%v), want %d", key, got, err, want)
		}
	}
	_, err := choosePartition(table, 0x8004)
	wantError(t, err, "0x8004", "TRYST_RDMA_PKEY", "[0x7fff 0x0002 0x8001 0x8002 0x0003]")
}

func TestSettingsCompleteAnInfiniBandPath(t *testing.T) {
	hostWith(t, map[string]*model{"ib0": newModel(func(d *model) { d.Keys = []uint16{0xffff, 0, 0x8001} })})
	b := mustOpen(t, Config{GID: anyGID, PartitionKey: 0x8001, ServiceLevel: 5, TrafficClass: 106})
	var path cgo.Path
	b.rails[0].port.complete(&path)
	if want := (cgo.Path{PartitionIndex: 2, ServiceLevel: 5, TrafficClass: 106}); path != want || !strings.Contains(b.Device(), "InfiniBand, LID 7") {
		t.Errorf("%s gives %+v, want %+v", b.Device(), path, want)
	}
}

func TestSettingsReachTheQueuePair(t *testing.T) {
	needDevice(t)
	reports, err := Survey(choose())
	must(t, err)
	best := reports[slices.IndexFunc(reports, func(r PortReport) bool { return r.Chosen })]
	config := Config{
		Ports: []PortName{best.Name}, PartitionKey: best.PartitionKey, ServiceLevel: 1, TrafficClass: 32,
		GID: best.GIDs[slices.IndexFunc(best.GIDs, func(g GIDReport) bool { return g.Chosen })].Index,
	}
	c := transporttest.NewCluster(t, strictOpener(t, config))
	a, b := c.Pair()
	exchange(c, a, b, 3)
	if path := linkOf(a).pair.(*strictPair).path; path.SourceGID != config.GID || path.ServiceLevel != 1 || path.TrafficClass != 32 {
		t.Errorf("%+v became %+v", config, path)
	}
}

func TestSurveyAgreesWithOpen(t *testing.T) {
	hostWith(t, map[string]*model{
		"a": newModel(func(d *model) { d.Down = true }),
		"b": newModel(func(d *model) { d.Node = 1 }),
		"c": newModel(func(d *model) {
			d.Ethernet, d.GIDs = true, gidTable(gid(0, "fe80::1", false), gid(3, "192.0.2.1", true))
		}),
	})
	for _, config := range []Config{choose(), choose("c"), choose("a", "b", "absent", "c")} {
		reports, err := Survey(config)
		must(t, err)
		var chosen, opened []PortName
		for _, r := range reports {
			if r.Chosen {
				chosen = append(chosen, r.Name)
			}
		}
		for _, r := range mustOpen(t, config).rails {
			opened = append(opened, r.port.name())
		}
		if !slices.Equal(chosen, opened) {
			t.Errorf("for %v, Survey chooses %v and Open %v", config.Ports, chosen, opened)
		}
	}
	reports, _ := Survey(choose())
	wantError(t, reports[0].Problem, "down")
	const want = "{b:1 ACTIVE InfiniBand 100 1 4096 7 [{0 fe80::1 InfiniBand true}] 65535 <nil> true} " +
		"[{0 fe80::1 RoCE v1 false} {3 192.0.2.1 RoCE v2 over IPv4 true}]"
	if got := fmt.Sprint(reports[1], reports[2].GIDs); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestRailsMatchByPosition(t *testing.T) {
	hostWith(t, map[string]*model{"a": newModel(nil), "b": newModel(nil), "c": newModel(nil)})
	devices := func(from, to *bundle) (names string) {
		matches, err := from.match(to.offer())
		must(t, err)
		for _, m := range matches {
			names += m.ours.port.device
		}
		return names
	}
	for _, test := range []struct{ near, far, want string }{
		{"a b c", "c b a", "abc cba"},
		{"a b c", "b", "a b"},
		{"a b c", "absent b c", "bc bc"},
		{"a absent c", "a b absent", "a a"},
		{"a absent", "absent b", "a b"},
	} {
		near, far := mustOpen(t, choose(strings.Fields(test.near)...)), mustOpen(t, choose(strings.Fields(test.far)...))
		if got := devices(near, far) + " " + devices(far, near); got != test.want {
			t.Errorf("%q and %q join %q, want %q", test.near, test.far, got, test.want)
		}
	}
}

func TestPartitionsMustAgree(t *testing.T) {
	hostWith(t, map[string]*model{"a": newModel(func(d *model) { d.Keys = []uint16{0x0001} })})
	limited := mustOpen(t, choose())
	_, err := limited.match(offer{{PartitionKey: 0x8001}})
	must(t, err)
	for key, want := range map[uint16]string{0x0001: "full member", 0x8002: "0x8002 and this rank 0x0001", 0: "no port"} {
		_, err := limited.match(offer{{PartitionKey: key}})
		wantError(t, err, want)
	}
}

func TestOfferFormat(t *testing.T) {
	encoded, err := binary.Append(nil, binary.LittleEndian, offer{1: {0x8001, 0x02030405, 0x060708090a0b}})
	must(t, err)
	none := strings.Repeat("00", 14)
	if got, want := hex.EncodeToString(encoded), none+"0180"+"05040302"+"0b0a090807060000"+none+none; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTheSitesTrafficClassAppliesUnlessOneIsSet(t *testing.T) {
	hostWith(t, map[string]*model{"a": newModel(nil)})
	writeAttribute(t, rdmamap.RdmaClassDir, "a/tc/1/traffic_class", "Global tclass=106")
	for set, want := range map[int]int{0: 106, 32: 32} {
		if got := mustOpen(t, Config{GID: anyGID, TrafficClass: set}).rails[0].port.trafficClass; got != want {
			t.Errorf("with the setting at %d, the class is %d, want %d", set, got, want)
		}
	}
}
