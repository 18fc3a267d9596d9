package sim

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/rendezvous"
)

var arrow = regexp.MustCompile(`(Sender|Receiver)--?>>\w+: (\w+)`)

// diagram returns what the manual shows the sender and the receiver doing, in order.
func diagram(t *testing.T, protocol rendezvous.Protocol) (steps [2][]string) {
	t.Helper()
	manual, err := os.ReadFile("../../../docs/protocols.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), "\n## "+protocol.String()+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, found := range arrow.FindAllStringSubmatch(section, -1) {
		side := slices.Index([]string{"Sender", "Receiver"}, found[1])
		steps[side] = append(steps[side], strings.Replace(found[2], "envelope", "Short", 1))
	}
	return steps
}

func TestProtocolsSendWhatTheirDiagramsShow(t *testing.T) {
	for _, tc := range []struct {
		name     string
		protocol rendezvous.Protocol
		size     int
		sync     bool
		early    int // the rank that starts first
	}{
		{name: "eager", protocol: rendezvous.Eager, size: 64},
		{name: "eager Ssend", protocol: rendezvous.Eager, size: 64, sync: true},
		{name: "sender-get", protocol: rendezvous.SenderGet, size: long},
		{name: "sender-put", protocol: rendezvous.SenderPut, size: long},
		{name: "receiver-put", protocol: rendezvous.ReceiverPut, size: long, early: 1},
		{name: "hybrid", protocol: rendezvous.Hybrid, size: long},
		{name: "cooperative", protocol: rendezvous.Cooperative, size: long, early: 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			want, forced := diagram(t, tc.protocol), tc.protocol
			if tc.protocol == rendezvous.Eager {
				if forced = rendezvous.Auto; !tc.sync {
					want[1] = nil
				}
			}
			j := newJob(newScheduler(0, nil), plain(2, forced, rdma))
			j.start(func(r *rank) { _ = r.barrier(r.world()) }) // after which the ranks know each other
			j.finish()

			var got [2][]string
			j.onTraffic = func(rank int, what string) { got[rank] = append(got[rank], what) }
			j.everywhere(func(r *rank) {
				if r.id != tc.early {
					r.process.pause(10 * time.Millisecond)
				}
				if h := (half{group: r.world(), peer: 1 - r.id, size: tc.size}); r.id == 0 {
					_ = r.send(h, tc.sync, 0)
				} else {
					_ = r.recv(h, 0)
				}
			})
			j.onTraffic = nil
			counted := j.world().seats[0].comm.Stats().Messages
			if err := j.conclude(); err != nil {
				t.Fatal(err)
			}
			if !slices.Equal(got[0], want[0]) || !slices.Equal(got[1], want[1]) || counted[tc.protocol.String()] != 1 {
				t.Errorf("sender and receiver did %v, which counted as %v; the diagram shows %v", got, counted, want)
			}
		})
	}
}
