package selector

import (
	"testing"
	"time"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

var (
	memory = transport.Traits{
		Pipelined: true, Maps: true, EagerLimit: 64 << 10,
		Latency: 250 * time.Nanosecond, Setup: 2 * time.Microsecond, MoveRate: 8, RelayRate: 16,
	}
	sockets = transport.Traits{EagerLimit: 64 << 10, Latency: 10 * time.Microsecond, RelayRate: 4}
	device  = transport.Traits{Offloaded: true, EagerLimit: 8 << 10, Latency: time.Microsecond, MoveRate: 12, RelayRate: 4}

	waits, computes = Party{}, Party{Away: time.Millisecond}
)

func TestTheIdleSideMovesTheBytes(t *testing.T) {
	for _, test := range []struct {
		name             string
		traits           transport.Traits
		sender, receiver Party
		offered, first   wire.Protocol // with an RTR, and without
	}{
		{"both wait", memory, waits, waits, wire.Cooperative, wire.SenderPut},
		{"the receiver computes", memory, waits, computes, wire.ReceiverPut, wire.SenderPut},
		{"the sender computes", memory, computes, waits, wire.SenderGet, wire.SenderGet},
		{"sockets need both sides", sockets, computes, waits, wire.ReceiverPut, wire.SenderPut},
		{"a device needs neither", device, computes, waits, wire.ReceiverPut, wire.SenderGet},
	} {
		costs, m := NewCosts(test.traits), Message{Size: 1 << 20, Sender: test.sender, Receiver: test.receiver}
		if offered, first := costs.Choose(&m, wire.RTR), costs.Announce(&m); offered != test.offered || first != test.first {
			t.Errorf("%s: got %v with an RTR and %v without", test.name, offered, first)
		}
	}
}

func TestTwoThatComputeStageHoweverSlowAReadIs(t *testing.T) {
	for _, size := range []int{1 << 20, 12 << 20} { // the longer takes over a millisecond to read
		costs, m := NewCosts(memory), Message{Size: size, Sender: computes, Receiver: computes}
		if offered, first := costs.Choose(&m, wire.RTR), costs.Announce(&m); offered != wire.Hybrid || first != wire.Hybrid {
			t.Errorf("%d bytes: got %v with an RTR and %v without", size, offered, first)
		}
	}
}

func TestHotBytesMayBeRelayedOverSharedMemory(t *testing.T) {
	costs, m := NewCosts(memory), Message{Size: 1 << 20, Busy: true, Hot: true, Receiver: Party{Shared: true}}
	asks := costs.AskRelay(&m, new(Table).History(Receiving, 1, 0, m.Size))
	if got := costs.Choose(&m, wire.RTR); got != wire.Cooperative || !asks {
		t.Errorf("got %v, and a relay is asked for: %v", got, asks)
	}
	costs = NewCosts(device)
	if got := costs.Announce(&m); got != wire.SenderGet {
		t.Errorf("a device got %v", got)
	}
}

func TestABusySenderTakesTheWayOfLeastWork(t *testing.T) {
	costs, mapped := NewCosts(memory), Party{Shared: true}
	for _, test := range []struct {
		sender, receiver Party
		offered          wire.Protocol
		pulled           bool // without an RTR
	}{
		{waits, waits, wire.SenderGet, true},
		{mapped, waits, wire.SenderGet, true},
		{waits, mapped, wire.ReceiverPut, false},
	} {
		m := Message{Size: 1 << 20, Busy: true, Sender: test.sender, Receiver: test.receiver}
		offered, first, pulled := costs.Choose(&m, wire.RTR), costs.Announce(&m), costs.Pull(&m)
		if offered != test.offered || first != wire.SenderGet || pulled != test.pulled {
			t.Errorf("%+v: got %v with an RTR, and %v without, pulled: %v", m, offered, first, pulled)
		}
	}
}

func TestObservedCostsChangeTheChoice(t *testing.T) {
	costs, m := NewCosts(memory), Message{Size: 1 << 20, Sender: Party{Away: 200 * time.Microsecond}}
	before := costs.Announce(&m)
	for range 20 {
		costs.Moved(1<<20, false, 2*time.Millisecond)
	}
	slow := costs.Announce(&m)
	costs.Relayed()
	if refused := costs.Announce(&m); before != wire.SenderGet || slow != wire.SenderPut || refused != wire.Hybrid {
		t.Errorf("got %v, then %v once reads are slow, then %v once they are refused", before, slow, refused)
	}
}

func TestHistoryIgnoresAnOutlierAndFollowsAChange(t *testing.T) {
	var table Table
	h := table.History(Sending, 1, 5, 1<<20)
	for i, step := range []struct{ observed, predicted time.Duration }{
		{1, unknownAway}, {1, unknownAway}, {1, 1}, {1, 1}, {900, 1}, {1, 1}, {1, 1}, {1, 1}, {900, 1}, {900, 900},
	} {
		if h.WasAway(step.observed); h.Away() != step.predicted {
			t.Fatalf("step %d: predicted %v", i, h.Away())
		}
	}
	if table.History(Sending, 1, 6, 1<<20).Away() != 900 {
		t.Error("a new tag did not start from what other tags have shown")
	}
	if table.History(Sending, 2, 5, 1<<20).Away() != unknownAway {
		t.Error("another peer shares the history")
	}
}

func TestUnusedOffersStopAndResume(t *testing.T) {
	var table Table
	costs, m, h := NewCosts(memory), Message{Size: 1 << 20}, table.History(Receiving, 1, 0, 1<<20)
	for range maxUnwanted {
		if !costs.Offer(&m, h, false) {
			t.Fatal("RTRs stopped early")
		}
		h.OfferWanted(false)
	}
	stopped := !costs.Offer(&m, h, false)
	if h.OfferWanted(true); !stopped || !costs.Offer(&m, h, false) {
		t.Errorf("stopped: %v, resumed: %v", stopped, costs.Offer(&m, h, false))
	}
}

func TestTheFasterFormOfCooperationWins(t *testing.T) {
	var table Table
	h := table.History(Receiving, 1, 0, 1<<20)
	const halves = 45 * time.Microsecond
	for _, relay := range []time.Duration{30 * time.Microsecond, 170 * time.Microsecond, 30 * time.Microsecond} {
		var total time.Duration
		const transfers = 10_000
		for range transfers {
			relayed, took := h.AskRelay(), halves
			if relayed {
				took = relay
			}
			h.Cooperated(relayed, 1<<20, took)
			total += took
		}
		if best := transfers * min(relay, halves); total > best*11/10 {
			t.Errorf("with a relay of %v the simulated transfers took %v, against %v", relay, total, best)
		}
	}
}
