package faults

import (
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/test/skip"
)

// filter has the host admit only new connections that match a rule, and drop or reject the rest.
func (h *host) filter(admit, verdict string) {
	skip.WithoutPrograms(h.t, "nftables", "nft")
	h.sh(`nft -f - <<END
table inet filter {
	chain input {
		type filter hook input priority 0
		iif lo accept
		%s accept
		tcp flags & (syn | ack) == syn %s
	}
}
END`, admit, verdict)
}

const (
	theRange = "tcp dport 7000-7100"
	nothing  = "iif lo"
)

func TestRanksListenOnlyOnTheirPorts(t *testing.T) {
	t.Parallel()
	a, b, _ := twoHosts(t)
	a.filter(theRange, "drop")
	b.filter(theRange, "drop")
	// Two ports for ranks and one for the root are enough.
	j := newJob(t, 4, a.root(), "TRYST_PORTS=7000-7002")
	for _, h := range []*host{a, b, a, b} {
		j.add(h)
	}
	j.join().finish()
}

func TestRangeWithNoFreePort(t *testing.T) {
	a, b, _ := twoHosts(t)
	j := jobOn(t, []*host{a, b}, "TRYST_PORTS="+rootPort)
	if got := j.ranks[0].start(join{}).wait().Error; !strings.Contains(got, "no port is free in TRYST_PORTS") {
		t.Errorf("got %q", got)
	}
}

func TestFirewallIsReportedAsOne(t *testing.T) {
	t.Parallel()
	for _, verdict := range []string{"drop", "reject", "reject with icmpx admin-prohibited"} {
		t.Run(verdict, func(t *testing.T) {
			t.Parallel()
			a, b, _ := twoHosts(t)
			a.filter(theRange, verdict)
			b.filter(theRange, verdict)
			for _, c := range jobOn(t, []*host{a, b}, peerTimeout(shortTimeout)).each(join{}) {
				report := c.wait()
				if !strings.Contains(report.Error, "firewall") || !strings.Contains(report.Error, "TRYST_PORTS") || report.Lost != nil {
					t.Errorf("%v: got %q, %+v", c, report.Error, report.Lost)
				}
			}
		})
	}
}

// Rank 0 has no link to the stranger after start-up, and the stranger has none to any other host.
func TestLinkThatOpensOneWayIsEnough(t *testing.T) {
	t.Parallel()
	for _, verdict := range []string{"drop", "reject"} {
		t.Run(verdict, func(t *testing.T) {
			t.Parallel()
			a, b, _ := twoHosts(t)
			b.filter(nothing, verdict)
			j := jobOn(t, []*host{a, b, b, b, b, b}).join()
			sending := j.ranks[0].start(send{stranger, small})
			eventually(t, "there is a link, though the stranger has not named its sender", func() bool {
				return j.ranks[0].do(look{}).Transports[stranger] == "tcp"
			})
			succeed(j.ranks[stranger].start(recv{0, small}), sending)
			j.finish()
		})
	}
}

func TestHostsWithOnlyLinkLocalAddresses(t *testing.T) {
	needsIPv6(t)
	a, b, _ := twoHosts(t)
	for i, h := range []*host{a, b} {
		h.sh("ip address flush dev eth0; ip address add fe80::%d/64 dev eth0 nodad", i+1)
		h.addDockerBridge()
	}
	j := newJob(t, 4, "[fe80::1%eth0]:"+rootPort, "TRYST_TRANSPORT=tcp")
	for _, h := range []*host{a, b, a, b} {
		j.add(h)
	}
	j.join().finish()
}

func TestHostWithNoUsableAddress(t *testing.T) {
	a, b, _ := twoHosts(t)
	for _, c := range jobOn(t, []*host{a, b}, "TRYST_INTERFACES=lo").each(join{}) {
		if got := c.wait().Error; !strings.Contains(got, "no usable address") {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

// Linux gives listeners the odd ports of its range and diallers the even ones, so each kind gets its chance.
func TestWaitingRanksLeaveTheRootsPortFree(t *testing.T) {
	for _, port := range []string{"7000", "7001"} {
		h := newHost(t)
		h.sh("echo 7000 7003 >/proc/sys/net/ipv4/ip_local_port_range")
		j := newJob(t, 2, "127.0.0.1:"+port)
		last, early := j.add(h), j.add(h)
		waiting := early.start(join{})
		eventually(t, "the early rank listens", func() bool { return len(h.sockets("listening")) > 0 })
		if taken := h.sockets("listening")[0].address; strings.HasSuffix(taken, port) {
			eventually(t, "it has let the port go", func() bool { return !strings.Contains(h.sh("ss -Htln"), ":"+port) })
		}
		succeed(last.start(join{}), waiting)
		j.finish()
	}
}
