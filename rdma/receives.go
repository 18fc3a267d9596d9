package rdma

// A SEND that finds no receive posted holds up its queue pair for 0.64 ms. So the shared
// receive queue grows when several senders have nearly used it up. It never shrinks.

import "github.com/tryst/tryst/cgo"

const (
	// receiveSlots is the queue's first size, and the step by which it grows.
	receiveSlots    = 256
	maxReceiveSlots = 2048
	// repostBatch is how many spent receive slots are worth a call into C.
	repostBatch = 16
)

func (a *adapter) receiveDepth() int { return min(a.device.Limits().ReceiveDepth, maxReceiveSlots) }

func (a *adapter) receiveSlot(i int) slot { return a.receives[i/receiveSlots].slot(i % receiveSlots) }

func (a *adapter) spend(i int) {
	s := a.receiveSlot(i)
	a.spent = append(a.spent, cgo.Buffer{ID: receiveFlag | uint64(i), Addr: s.addr, Length: slotSize, Key: s.key})
}

// addReceives makes another step of slots, which count as spent.
func (a *adapter) addReceives() error {
	s, err := newSlab(a.device, receiveSlots, cgo.LocalWrite)
	if err != nil {
		return err
	}
	a.receives = append(a.receives, s)
	for i := range receiveSlots {
		a.spend((len(a.receives)-1)*receiveSlots + i)
	}
	return nil
}

// postReceives posts the slots that are spent.
func (a *adapter) postReceives() error {
	err := a.queues.Receive(a.spent)
	a.spent = a.spent[:0]
	return err
}

func (a *adapter) repost() {
	if slots := len(a.receives) * receiveSlots; a.backlog >= slots*3/4 {
		if a.peers == Clients {
			a.harvestAll() // This shows who holds the slots.
		}
		a.backlog = 0
		// The added slots may take half as much locked memory as the registration cache.
		if slots < len(a.links)*packetWindow && slots+receiveSlots <= a.receiveDepth() && slots*slotSize <= a.registry.budget/2 {
			_ = a.addReceives() // Without them, senders retry.
		}
	}
	if err := a.postReceives(); err != nil {
		a.failAll(err)
	}
}
