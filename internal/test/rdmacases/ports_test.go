package rdmacases

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tryst/tryst/engine"
)

func twoPorts(t *testing.T) []string {
	ports := strings.Split(*portList, ",")
	if len(ports) != 2 {
		t.Skip("needs -ports with two names")
	}
	return ports
}

type gid struct {
	index   int
	address netip.Addr
}

// routableGIDs reads a port's table from sysfs, which the transport does not. It
// gives the routable RoCE v2 entries, with those for IPv4 first.
func routableGIDs(port string) (gids []gid) {
	device, number, _ := strings.Cut(port, ":")
	read := func(name string, index int) string {
		text, _ := os.ReadFile(filepath.Join("/sys/class/infiniband", device, "ports", cmp.Or(number, "1"), name, fmt.Sprint(index)))
		return strings.TrimSpace(string(text)) // a gap cannot be read
	}
	for index := range 32 {
		address, err := netip.ParseAddr(read("gids", index))
		if err == nil && address.Unmap().IsGlobalUnicast() && read("gid_attrs/types", index) == "RoCE v2" {
			gids = append(gids, gid{index, address.Unmap()})
		}
	}
	slices.SortStableFunc(gids, func(a, b gid) int { return cmp.Compare(a.address.BitLen(), b.address.BitLen()) })
	return gids
}

func TestPortsReportTheirGIDAndTakeAnOverride(t *testing.T) {
	port := twoPorts(t)[1]
	gids := routableGIDs(port)
	if len(gids) < 2 {
		t.Skipf("%s has these routable RoCE v2 addresses, and the test needs two: %v", port, gids)
	}
	t.Setenv("TRYST_RDMA_GID", "")
	run := func(name string, want gid, option engine.Option) {
		t.Run(name, func(t *testing.T) {
			inProcesses(t, func(t *testing.T) {
				r := join(t, engine.WithRDMADevices(port), option)
				r.transfer(words(100_000), 0)
				r.wantNoRelay()
				got := r.world.Stats().Devices["rdma"]
				if t.Log(got); !strings.Contains(got, fmt.Sprintf("GID %d = %s,", want.index, want.address)) {
					t.Errorf("want %v", want)
				}
			})
		})
	}
	run("default", gids[0], engine.Option{})
	run("override", gids[1], engine.WithRDMAGID(gids[1].index))
}

func TestPortsShareALongMessage(t *testing.T) {
	const size = 2 << 20
	ports := twoPorts(t)
	for _, protocol := range []string{"sender-get", "receiver-put"} { // a read and a write
		t.Run(protocol, func(t *testing.T) {
			inProcesses(t, func(t *testing.T) {
				r := join(t, engine.WithRDMADevices(ports...), engine.WithProtocol(protocol))
				r.transfer(words(size), 0)
				r.wantNoRelay()
				if second := r.total(r.counter("rdma.striped_bytes")); second != size/2 {
					t.Errorf("%d of %d bytes took the second port of %s", second, size, r.world.Stats().Devices["rdma"])
				}
			})
		})
	}
}
