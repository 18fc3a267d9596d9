package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// addDockerBridge gives a host the bridge, and the address, that every Docker host has.
func (h *host) addDockerBridge() {
	h.sh("ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0")
}

// addDeadEnd gives h an address to which others have a route that swallows packets.
func (h *host) addDeadEnd(address string, others ...*host) {
	h.sh("ip address add %s/32 dev lo", address)
	for _, other := range others {
		other.sh("ip route add %s dev eth0; ip neighbour add %[1]s lladdr 02:00:00:00:00:01 dev eth0", address)
	}
}

// The peer timeout is an hour, so an address that is waited for is a hang.
func TestOnlyOneLinkWorks(t *testing.T) {
	a, b := newHost(t), newHost(t)
	for _, h := range []*host{a, b} {
		h.addDockerBridge()
		// As a Kubernetes node has for its services, more than a card holds.
		h.sh("ip link add services type bridge; seq -f 'address add 10.96.0.%%g/32 dev services' 40 | ip -batch -")
	}
	newNetwork(t, "eth0", "192.0.2", a, b)
	a.addDeadEnd("198.51.100.1", b)
	b.addDeadEnd("198.51.100.2", a)
	b.sh("ip address add 203.0.113.2/32 dev lo") // a has no route to it

	j := jobOn(t, []*host{a, b, a, b, a, b}).join()
	dialler, leaver := j.ranks[0], j.ranks[stranger]
	exchange(dialler, j.ranks[1], large)
	dialler.reaches(j.ranks[1], "tcp")
	dialler.reaches(j.ranks[2], "shm")
	if log := dialler.do(look{}).Log; log != "" {
		t.Errorf("nothing went wrong, but: %s", log)
	}

	dialler.reaches(leaver, "")
	leaver.do(leave{})
	if report := dialler.start(recv{leaver.number, small}).wait(); report.Lost == nil || *report.Lost != (Loss{leaver.number, true}) {
		t.Errorf("got %q, want the exit of rank %d", report.Error, leaver.number)
	}
}

func TestInterfacesCanBeNamed(t *testing.T) {
	a, b, _ := twoHosts(t)
	newNetwork(t, "fast0", "198.51.100", a, b)
	for setting, want := range map[string]string{
		"eth0": "192.0.2.", "fast0": "198.51.100.", "192.0.2.0/24": "192.0.2.", "ib0,198.51.100.0/25": "198.51.100.",
	} {
		t.Run(setting, func(t *testing.T) {
			j := jobOn(t, []*host{a, b, a, b}, "TRYST_INTERFACES="+setting).join()
			j.ranks[0].reaches(j.ranks[2], "shm")
			exchange(j.ranks[0], j.ranks[1], large)
			links := a.sockets("established")
			for _, s := range links {
				if !strings.Contains(s.address, want) {
					t.Errorf("a connection at %s", s.address)
				}
			}
			if len(links) < 4 {
				t.Errorf("only %d connections", len(links))
			}
			j.finish()
		})
	}
}

func needsIPv6(t *testing.T) {
	if _, err := os.Stat("/proc/net/if_inet6"); err != nil {
		t.Skipf("the kernel has no IPv6: %v", err)
	}
}

func TestHostsWithOnlyIPv6(t *testing.T) {
	needsIPv6(t)
	a, b, _ := twoHosts(t)
	for i, h := range []*host{a, b} {
		h.sh("ip -4 address flush dev eth0; ip address add 2001:db8::%d/64 dev eth0 nodad", i+1)
	}
	j := newJob(t, 2, "[2001:db8::1]:"+rootPort)
	j.add(a)
	j.add(b, "TRYST_INTERFACES=2001:db8::/64")
	j.join()
	exchange(j.ranks[0], j.ranks[1], large)
	j.finish()
}

func TestNoInterfaceMatches(t *testing.T) {
	a, b, _ := twoHosts(t)
	b.sh("ip link add off0 type bridge; ip address add 203.0.113.2/24 dev off0")
	for _, setting := range []string{"ib0", "10.0.0.0/8", "off0"} {
		j := newJob(t, 2, a.root())
		j.add(a)
		got := j.add(b, "TRYST_INTERFACES="+setting).start(join{}).wait().Error
		for _, want := range []string{"TRYST_INTERFACES", setting, "eth0 192.0.2.2"} {
			if !strings.Contains(got, want) {
				t.Errorf("the error %q does not name %s", got, want)
			}
		}
	}
}

func TestHostNamesMislead(t *testing.T) {
	a, b, _ := twoHosts(t)
	// Each host is called node, which it resolves to loopback; only b knows a's address, as head.
	for h, head := range map[*host]string{a: "127.0.1.1", b: a.address} {
		hosts := filepath.Join(t.TempDir(), "hosts")
		ok(t, os.WriteFile(hosts, fmt.Appendf(nil, "127.0.0.1 localhost\n127.0.1.1 node\n%s head\n", head), 0o644))
		h.sh("echo node >/proc/sys/kernel/hostname; mount -n --bind %q /etc/hosts", hosts)
	}
	j := newJob(t, 3, "head:"+rootPort)
	first, second, third := j.add(a), j.add(b), j.add(b)
	j.join()
	exchange(first, second, large)
	first.reaches(second, "tcp")
	second.reaches(third, "shm")
	j.finish()
}
