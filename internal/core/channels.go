package core

import (
	"context"
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/tryst/tryst/internal/core/planned"
	"github.com/tryst/tryst/internal/transport"
)

// This file is the core as package planned sees it.

// NewChannel is engine.NewChannel, for elements of a kind that have 1<<shift bytes.
func (c *Comm) NewChannel(plan planned.Plan, element reflect.Kind, shift uint8) *planned.Channel {
	name := fmt.Sprintf("the channel from rank %s to rank %s with tag %s", spell(plan.Src), spell(plan.Dst), spell(plan.Tag))
	return c.channels.Declare(name, plan, element, shift)
}

// Commit is engine.Comm.Commit.
func (c *Comm) Commit(ctx context.Context) error { return c.channels.Commit(ctx) }

type plannedHost struct{ *Engine }

func (h plannedHost) Poll() bool { return h.poll() }
func (h plannedHost) Unlock()    { h.unlock() }

type plannedComm struct{ *Comm }

func (c plannedComm) Broken() bool { return c.isTroubled() }

func (c plannedComm) Link(rank int) *planned.Link {
	p := c.introduce(rank)
	if p.planned == nil {
		p.planned = c.job.planned.NewLink(p.rank, plannedPeer{p})
		if p.state == gone {
			p.planned.Depart(p.departure)
		}
	}
	return p.planned
}

type plannedPeer struct{ *peer }

func (p plannedPeer) Up() bool                       { return p.up() }
func (p plannedPeer) Link() transport.Link           { return p.link }
func (p plannedPeer) Send(head, body []byte)         { p.send(head, body) }
func (p plannedPeer) TrySend(head, body []byte) bool { return p.trySend(head, body) }
func (p plannedPeer) DeliverNext() bool              { return p.engine.deliverNext(p.peer) }
func (p plannedPeer) MarkBusy()                      { p.markBusy() }
func (p plannedPeer) MarkDirty()                     { p.markDirty() }

func (p plannedPeer) Put(first, second uint64, body []byte) bool {
	if p.fastPath == nil {
		le := binary.LittleEndian
		return p.trySend(le.AppendUint64(le.AppendUint64(p.engine.spare.envelope[:0], first), second), body)
	}
	transport.RaceSync()
	return p.backlog.Empty() && p.fastPath.Put(first, second, body)
}
