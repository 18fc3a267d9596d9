package core

import (
	"time"

	"github.com/tryst/tryst/internal/core/budget"
	"github.com/tryst/tryst/internal/core/buffer"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/match"
	"github.com/tryst/tryst/internal/core/planned"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/trial"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

// A peer only moves down this diagram, and may skip to gone from any state but the three with a link.
//
//	unconnected → connecting → linked → greeted
//	                  │           └────────┴──→ fencing
//	                  └──→ suspect ←───────────────┤
//	                          └──────→ gone ←──────┘
type peerState uint8

const (
	unconnected peerState = iota
	connecting
	linked  // The link is up, but the peer has not said Hello.
	greeted // This is the usual state.
	fencing // The link is down, and the peer may still reach our memory.
	suspect // It cannot be reached, and why is not known yet.
	gone    // Nothing of ours depends on it any more.
)

// A peer is another rank, or this one, from the first time that it is named.
//
// Records to it leave in the order made: none enters the link while the backlog holds any. Its sends
// get their envelopes in the order started: none does while an earlier one is waiting. Both ranks
// number the envelopes of each direction by counting, and later records name a message by that number.
// The peer is in Engine.busy whenever anything waits for room in its link, or has bytes to move.
type peer struct {
	engine   *Engine
	job      *Job
	serial   int // It tells the peer from those of other jobs.
	rank     int // It is the rank in the world.
	state    peerState
	link     transport.Link
	fastPath transport.FastPath // It is nil unless the link has one and the peer is greeted.
	reader   transport.Reader   // It is the link's transport, if that is such.
	via      string
	traits   transport.Traits
	costs    selector.Costs

	departure      *errs.Departure // It is set once no more envelopes can come or go.
	trouble        error           // It has ended the link, or the attempt to make one.
	farewell       bool            // We have said Goodbye.
	owedRevocation bool            // It has been sent one, which Close must not drop.

	// These are about our messages to it.
	dirty       bool
	backlog     buffer.Queue   // Credit bounds its messages, and its other records are a few for each request and envelope.
	maxBacklog  int            // It is the most that the window has allowed since the backlog was empty.
	credit      int            // This many bytes may go eagerly.
	funded      uint64         // This much credit has been given, ever, and not released.
	envelopes   int            // This many may go at all.
	toldStalled bool           // We have said so since it last gave us envelopes.
	waiting     list.List[*op] // These sends have no envelope yet, for want of a link, credit or room.
	leaving     list.List[*op] // These have their last record still in private memory.
	deferred    list.List[*sending]
	sendings    map[uint64]*sending
	staged      int
	claimants   [transport.ClaimWords]*sending // They have our claim words.
	copier      trial.Copier                   // It says how to write staging copies.
	rtrs        match.RTRs

	// These are about its messages to us.
	seen        uint64 // It counts the envelopes that have arrived.
	granted     uint64 // It counts those that the peer has been allowed.
	window      budget.Window
	held, owed  usage         // These are unreceived, and received but not yet credited.
	stalled     bool          // It has more to send, and no envelopes.
	wantedUntil time.Duration // Until then, a receive waits for a message that is behind its stall.
	pulled      int           // This many bytes have been taken over from it since its Goodbye.
	rtrsOut     int
	filling     filling
	landing     landing
	announced   map[uint64]*message // These are the unexpected messages that later records may name.
	receivings  map[uint64]*receiving
	lastMoved   time.Duration

	members []byte // It belongs to the peer's next agreement message.

	busy            list.Node[*peer]
	direct, relayed list.List[*part]
	planned         *planned.Link // It is nil until a planned channel joins the two.
}

func (j *Job) peer(rank int) *peer {
	p := j.peers[rank]
	if p == nil {
		j.named++
		p = &peer{engine: j.Engine, job: j, serial: j.named, rank: rank, envelopes: j.limits.Share, granted: uint64(j.limits.Share)}
		p.openWindows()
		p.busy.Value = p
		p.departure = j.failures.Death(rank)
		if p.departure != nil {
			p.state = gone
		}
		j.peers[rank], j.inOrder = p, append(j.inOrder, p)
	}
	return p
}

func (p *peer) up() bool { return p.state == greeted || p.state == linked }

// expose offers buf to the peer, unless region already does.
func (p *peer) expose(region *wire.Region, buf []byte, writable bool) (wire.Region, wire.Flags) {
	if region.Len == 0 && len(buf) > 0 {
		*region = p.link.Expose(buf, writable)
	}
	if p.engine.shared(buf) {
		return *region, wire.Shared
	}
	return *region, 0
}

func (p *peer) unexpose(region *wire.Region) {
	if region.Len != 0 {
		p.link.Unexpose(*region)
		*region = wire.Region{}
	}
}

// advance works on whatever waits for room in the link, and on the queued moves.
func (p *peer) advance() (worked bool) {
	if p.up() {
		worked = p.drainBacklog()
		if p.leaving.Len() > 0 && p.hasSentAll() {
			p.finishLeaving()
			worked = true
		}
		worked = p.waiting.Len() > 0 && p.sendWaiting() || worked
		worked = p.moveDirect() || worked
		if p.leaving.Len() == 0 { // or a stream of records could keep the link from ever being empty
			worked = !p.planned.Idle() && p.planned.Advance() || worked
			worked = p.relay() || worked
		}
	}
	if !p.up() || p.backlog.Empty() && p.leaving.Len()|p.direct.Len()|p.relayed.Len() == 0 && !p.wantsRoom() && p.planned.Idle() {
		p.busy.Remove()
	}
	return worked
}

func (p *peer) markBusy() {
	if !p.busy.Listed() {
		p.engine.busy.Push(&p.busy)
	}
}

// cause returns why p cannot be reached.
func (p *peer) cause() error {
	if p.departure != nil {
		return p.departure.Cause
	}
	return p.trouble
}
