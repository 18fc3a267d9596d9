package doctor

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/rdma"
)

func movedBy(transport, mover string) loopback {
	return loopback{Transport: transport, Read: map[string]uint64{mover: 1}, Written: map[string]uint64{mover: 1}}
}

// soundHost is made up. It has two RoCE ports, and uses the first.
func soundHost(t *testing.T, env ...string) *host {
	s, err := settings.Load(env)
	if err != nil {
		t.Fatal(err)
	}
	h := &host{
		settings: s, memlock: unix.RLIM_INFINITY, addresses: []string{"eth0"}, nodes: "0-1",
		loopbacks: map[string]loopback{"shm": movedBy("shm", "cross-memory"), "rdma": movedBy("rdma", "rdma"), "tcp": movedBy("tcp", "relay")},
	}
	for i, device := range []string{"a", "b"} {
		h.ports = append(h.ports, rdma.PortReport{
			Name: rdma.PortName{Device: device, Port: 1}, LinkLayer: "Ethernet", NUMANode: i, Chosen: i == 0,
			GIDs: []rdma.GIDReport{{Index: 3, Address: netip.MustParseAddr("192.0.2.1"), Kind: "RoCE v2 over IPv4", Chosen: true}},
		})
	}
	return h
}

func TestVerdictsAndRemedies(t *testing.T) {
	const onlyRDMA = "TRYST_TRANSPORT=shm,rdma"
	need, _ := rdma.LockedMemory()
	noDevice := func(h *host) { h.ports, h.portsErr, h.memlock = nil, rdma.ErrNoDevice, 0 }
	allDown := func(h *host) {
		for i := range h.ports {
			h.ports[i].Chosen, h.ports[i].Problem = false, errors.New("check its cable")
		}
	}
	relayed := func(yama string, seccomp bool) func(*host) {
		return func(h *host) {
			l := h.loopbacks["shm"]
			l.Written = map[string]uint64{"relay": 1}
			h.loopbacks["shm"], h.yama, h.seccomp = l, yama, seccomp
		}
	}
	for name, test := range map[string]struct {
		env    string
		change func(*host)
		want   string // the checks that warn or fail
		remedy string
	}{
		"sound":                 {"", func(*host) {}, "", ""},
		"cannot join":           {"", func(h *host) { h.joiningErr = errors.New("set a secret") }, "warn launcher", "set a secret"},
		"no device":             {"", noDevice, "", ""},
		"no device, demanded":   {onlyRDMA, noDevice, "fail devices", "driver"},
		"no device, named":      {"TRYST_RDMA_DEVICES=a", noDevice, "fail devices", "driver"},
		"one of two named":      {"TRYST_RDMA_DEVICES=a,c", func(*host) {}, "fail devices", "name usable ports"},
		"ports down":            {"", allDown, "warn devices, warn port a:1, warn port b:1", "cable"},
		"ports down, demanded":  {onlyRDMA, allDown, "fail devices, fail port a:1, fail port b:1", "cable"},
		"ports down, left out":  {"TRYST_TRANSPORT=tcp", allDown, "", ""},
		"a spare port down":     {onlyRDMA, func(h *host) { h.ports[1].Problem = errors.New("down") }, "", ""},
		"RoCE v1":               {"", func(h *host) { h.ports[0].GIDs[0].Kind = "RoCE v1" }, "warn gids a:1", "routable"},
		"link-local":            {"", func(h *host) { h.ports[0].GIDs[0].Address = netip.MustParseAddr("fe80::1") }, "warn gids a:1", "routable"},
		"InfiniBand":            {"", func(h *host) { h.ports[0].LinkLayer, h.ports[0].GIDs[0].Kind = "InfiniBand", "InfiniBand" }, "", ""},
		"tiny memlock":          {"", func(h *host) { h.memlock = need - 1 }, "warn memlock", "ulimit -l"},
		"tiny memlock, demand":  {onlyRDMA, func(h *host) { h.memlock = need - 1 }, "fail memlock", "ulimit -l"},
		"small memlock, demand": {onlyRDMA, func(h *host) { h.memlock = need }, "warn memlock", "ulimit -l"},
		"memlock lifted":        {onlyRDMA, func(h *host) { h.memlock, h.memlockExempt = 0, true }, "", ""},
		"harmless filter":       {"", func(h *host) { h.seccomp, h.yama = true, "1" }, "", ""},
		"Yama":                  {"", relayed("2", true), "warn cross-memory", "ptrace_scope=1"},
		"Yama for good":         {"", relayed("3", false), "warn cross-memory", "reboot"},
		"seccomp":               {"", relayed("1", true), "warn cross-memory", "process_vm_writev"},
		"refused otherwise":     {"", relayed("", false), "warn cross-memory", "CONFIG_CROSS_MEMORY_ATTACH"},
		"loopback alone":        {"", func(h *host) { h.addresses = nil }, "warn interfaces", "IP address"},
		"wrong interface":       {"", func(h *host) { h.addressesErr = errors.New("no match") }, "fail interfaces", settings.Interfaces},
		"port on no node":       {"", func(h *host) { h.ports[1].NUMANode = -1 }, "warn numa", settings.RDMADevices},
		"broken transfer":       {"", func(h *host) { h.loopbacks["rdma"] = loopback{err: errors.New("wrong byte")} }, "fail loopback rdma", "leave rdma out"},
		"another path":          {"", func(h *host) { h.loopbacks["rdma"] = movedBy("tcp", "relay") }, "fail loopback rdma", "bug"},
		"unregistered":          {"", func(h *host) { h.loopbacks["rdma"] = movedBy("rdma", "relay") }, "warn loopback rdma", "locked-memory"},
	} {
		h := soundHost(t, test.env)
		if test.change(h); !h.rdmaUsable() {
			delete(h.loopbacks, "rdma")
		}
		r := newReport("x", h.judge()...)
		var got []string
		for _, c := range r.Checks {
			if c.Verdict == Warning || c.Verdict == Failure {
				if got = append(got, string(c.Verdict)+" "+c.title()); c.Remedy == "" {
					t.Errorf("%s: no remedy in %+v", name, c)
				}
			}
		}
		var text strings.Builder
		if err := r.WriteText(&text); err != nil || strings.Join(got, ", ") != test.want || !strings.Contains(text.String(), test.remedy) ||
			!strings.HasPrefix(test.want+"ok", string(r.Verdict)) {
			t.Errorf("%s: want %q with the remedy %q, got %s (%v):\n%s", name, test.want, test.remedy, r.Verdict, err, &text)
		}
	}
}

func TestLoopbackRunsBetweenProcesses(t *testing.T) {
	// The doctor may be started in a job's place, whose root its own ranks must leave alone.
	root, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	t.Setenv("TRYST_ROOT", root.Addr().String())
	t.Setenv("TRYST_SECRET", "for this test alone")
	r, err := Examine(t.Context(), []string{"TRYST_TRANSPORT=shm,tcp", "TRYST_SIZE=9", "TRYST_RANK=3"})
	if err != nil {
		t.Fatal(err)
	}
	if passed := r.Titles(OK); r.Verdict == Failure || !slices.Contains(passed, "loopback shm") || !slices.Contains(passed, "loopback tcp") ||
		!strings.Contains(r.Checks[len(r.Checks)-1].Detail, "read by relay, written by relay") {
		t.Errorf("got %+v", r)
	}
}

func TestAFailedLoopbackGivesTheRanksReason(t *testing.T) {
	if l := tryLoopback(t.Context(), "rdma", []string{"TRYST_RDMA_DEVICES=absent0"}); l.err == nil || !strings.Contains(l.err.Error(), "no transport that") {
		t.Errorf("got %+v", l)
	}
}
