package calibrate

import (
	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

var sizes = []int{8 << 10, 32 << 10, 128 << 10, 1 << 20, 16 << 20}

// A Choice is the protocol for one arrival order and size.
type Choice struct {
	Pattern  string `json:"pattern"`
	Size     int    `json:"size"`
	Protocol string `json:"protocol"`
}

func choices(costs *selector.Costs) (all []Choice) {
	for _, p := range bench.Patterns() {
		for _, size := range sizes {
			all = append(all, Choice{p.Name, size, choose(costs, p, size).String()})
		}
	}
	return all
}

// choose puts the engine's questions to the selector, in the engine's order.
func choose(costs *selector.Costs, p bench.Pattern, size int) wire.Protocol {
	if size <= selector.SmallLimit {
		return wire.Eager
	}
	history := new(selector.Table).History(selector.Receiving, 0, 0, size)
	m := &selector.Message{Size: size, Sender: selector.Party{Away: p.Sender.During}, Receiver: selector.Party{Away: p.Receiver.During}}
	receive := &selector.Message{Size: size, Receiver: m.Receiver}
	late := p.Receiver.Before - p.Sender.Before
	offered := late <= 0 && costs.Offer(receive, history, costs.AskRelay(receive, history))
	if costs.Eager(m, offered) {
		return wire.Eager
	}
	if offered {
		return costs.Deliver(m, wire.RTR)
	}
	switch announced := costs.Announce(m); {
	case announced == wire.Hybrid, announced == wire.SenderGet && costs.Pull(m):
		return announced
	case announced == wire.SenderPut && late > m.Sender.Away+costs.Patience(size, history):
		return wire.Hybrid // the sender has tired of waiting
	case costs.Deliver(m, wire.CTS) == wire.Cooperative:
		return wire.Cooperative
	}
	return wire.SenderPut
}
