package selector

import (
	"testing"
	"time"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

var (
	memory = transport.Traits{
		Pipelined: true, Maps: true, EagerLimit: 64 << 10,
		Latency: 250 * time.Nanosecond, Setup: 2 * time.Microsecond, MoveRate: 8, RelayRate: 16,
	}
	sockets = transport.Traits{EagerLimit: 64 << 10, Latency: 10 * time.Microsecond, RelayRate: 4}
	device  = transport.Traits{Offloaded: true, EagerLimit: 8 << 10, Latency: time.Microsecond, MoveRate: 12, RelayRate: 4}

	waits, computes = Party{}, Party{Compute: time.Millisecond}
)

var rtr = &wire.Control{Kind: wire.RTR}

// announced returns the protocol in the RTS of a send that has no RTR.
func announced(costs *Costs, m *Message) rendezvous.Protocol {
	if p := costs.Choose(m, new(Table).History(Sending, 1, 0, m.Size), nil).Protocol; !p.NeedsRTR() {
		return p
	}
	return rendezvous.SenderPut
}

func TestTheIdleSideMovesTheBytes(t *testing.T) {
	for _, test := range []struct {
		name             string
		traits           transport.Traits
		sender, receiver Party
		offered, first   rendezvous.Protocol // with an RTR, and without
	}{
		{"both wait", memory, waits, waits, rendezvous.Cooperative, rendezvous.SenderPut},
		{"the receiver computes", memory, waits, computes, rendezvous.ReceiverPut, rendezvous.SenderPut},
		{"the sender computes", memory, computes, waits, rendezvous.SenderGet, rendezvous.SenderGet},
		{"sockets need both sides", sockets, computes, waits, rendezvous.ReceiverPut, rendezvous.SenderPut},
		{"a device needs neither", device, computes, waits, rendezvous.ReceiverPut, rendezvous.SenderGet},
	} {
		costs, m := NewCosts(test.traits), Message{Size: 1 << 20, Sender: test.sender, Receiver: test.receiver, Sync: true} // It cannot be staged.
		if offered, first := costs.Choose(&m, new(Table).History(Sending, 1, 0, m.Size), rtr).Protocol, announced(&costs, &m); offered != test.offered || first != test.first {
			t.Errorf("%s: got %v with an RTR and %v without", test.name, offered, first)
		}
	}
}

func TestTwoThatComputeStageHoweverSlowAReadIs(t *testing.T) {
	for _, size := range []int{1 << 20, 12 << 20} { // the longer takes over a millisecond to read
		costs, m := NewCosts(memory), Message{Size: size, Sender: computes, Receiver: computes}
		if offered, first := costs.Choose(&m, new(Table).History(Sending, 1, 0, m.Size), rtr).Protocol, announced(&costs, &m); offered != rendezvous.Hybrid || first != rendezvous.Hybrid {
			t.Errorf("%d bytes: got %v with an RTR and %v without", size, offered, first)
		}
	}
}

func TestABusySenderRelaysOverSharedMemory(t *testing.T) {
	costs, m := NewCosts(memory), Message{Size: 1 << 20, Busy: true, Receiver: Party{Shared: true}}
	if got := costs.Choose(&m, nil, rtr); got.Protocol != rendezvous.Cooperative || !got.Relay {
		t.Errorf("got %+v", got)
	}
	costs = NewCosts(device)
	if got := announced(&costs, &m); got != rendezvous.SenderGet {
		t.Errorf("a device got %v", got)
	}
}

func TestASenderThatComputesStagesOnlyWhileThatIsLessWork(t *testing.T) {
	const size, direct = 256 << 10, 30 * time.Microsecond
	costs, h := NewCosts(memory), new(Table).History(Sending, 1, 0, size)
	for _, c := range []struct {
		receiver Party
		staging  time.Duration
		want     rendezvous.Protocol
	}{
		{computes, direct / 2, rendezvous.Hybrid},
		{waits, direct / 2, rendezvous.Hybrid},
		{computes, direct * 2, rendezvous.FirstCome},
	} {
		wanted := 0
		for range 1000 {
			p := costs.Choose(&Message{Size: size, Sender: computes, Receiver: c.receiver, HasClaim: true}, h, rtr).Protocol
			h.Worked(p.Buffers(), size, map[bool]time.Duration{true: c.staging, false: direct}[p.Buffers()])
			if p == c.want {
				wanted++
			}
		}
		if wanted < 900 {
			t.Errorf("%+v: only %d messages of 1000", c, wanted)
		}
	}
}

func TestABusySenderWithoutACPUTakesTheWayOfLeastWork(t *testing.T) {
	costs, mapped := NewCosts(memory), Party{Shared: true}
	for _, test := range []struct {
		sender, receiver Party
		offered          rendezvous.Protocol
		pulled           bool // without an RTR
	}{
		{waits, waits, rendezvous.ReceiverPut, true},
		{mapped, waits, rendezvous.SenderGet, true},
		{waits, mapped, rendezvous.ReceiverPut, false},
	} {
		m := Message{Size: 1 << 20, Busy: true, Oversubscribed: true, Sender: test.sender, Receiver: test.receiver}
		offered, pulled := costs.Choose(&m, new(Table).History(Sending, 1, 0, m.Size), rtr).Protocol, costs.Reads(&m)
		m.Receiver = Party{} // Without an RTR the sender knows nothing of it.
		first := announced(&costs, &m)
		if offered != test.offered || first != rendezvous.SenderGet || pulled != test.pulled {
			t.Errorf("%+v: got %v with an RTR, and %v without, pulled: %v", m, offered, first, pulled)
		}
	}
}

func TestObservedCostsChangeTheChoice(t *testing.T) {
	costs, m := NewCosts(memory), Message{Size: 1 << 20, Sender: Party{Compute: 200 * time.Microsecond}}
	before := announced(&costs, &m)
	for range 20 {
		costs.Moved(1<<20, false, 2*time.Millisecond)
	}
	slow := announced(&costs, &m)
	costs.Relayed()
	if refused := announced(&costs, &m); before != rendezvous.SenderGet || slow != rendezvous.SenderPut || refused != rendezvous.Hybrid {
		t.Errorf("got %v, then %v once reads are slow, then %v once they are refused", before, slow, refused)
	}
}

func TestHistoryIgnoresAnOutlierAndFollowsAChange(t *testing.T) {
	var table Table
	h := table.History(Sending, 1, 5, 1<<20)
	for i, step := range []struct{ observed, predicted time.Duration }{
		{1, unknownCompute}, {1, unknownCompute}, {1, 1}, {1, 1}, {900, 1}, {1, 1}, {1, 1}, {1, 1}, {900, 1}, {900, 900},
	} {
		if h.Computed(step.observed); h.Compute() != step.predicted {
			t.Fatalf("step %d: predicted %v", i, h.Compute())
		}
	}
	if table.History(Sending, 1, 6, 1<<20).Compute() != 900 {
		t.Error("a new tag did not start from what other tags have shown")
	}
	if table.History(Sending, 2, 5, 1<<20).Compute() != unknownCompute {
		t.Error("another peer shares the history")
	}
}

func TestUnusedOffersStopAndResume(t *testing.T) {
	var table Table
	costs, m, h := NewCosts(memory), Message{Size: 1 << 20}, table.History(Receiving, 1, 0, 1<<20)
	for range maxUnwanted {
		if !costs.WantsRTR(&m, h, false) {
			t.Fatal("RTRs stopped early")
		}
		h.RTRWanted(false)
	}
	stopped := !costs.WantsRTR(&m, h, false)
	if h.RTRWanted(true); !stopped || !costs.WantsRTR(&m, h, false) {
		t.Errorf("stopped: %v, resumed: %v", stopped, costs.WantsRTR(&m, h, false))
	}
}
