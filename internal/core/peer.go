package core

import (
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/match"
	"github.com/tryst/tryst/internal/core/planned"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/trial"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

type peerState uint8

const (
	unconnected peerState = iota
	connecting
	linked  // the link is up, but the peer has not said Hello
	greeted // the usual state
	fencing // the link is down, and the peer may still reach our memory
	suspect // it cannot be reached, and why is not known yet
	gone
)

// A peer is another rank, or this one, from the first time that it is named.
type peer struct {
	engine   *Engine
	rank     int // in the world
	state    peerState
	link     transport.Link
	fastPath transport.FastPath // nil unless the link has one and the peer is greeted
	via      string
	traits   transport.Traits
	costs    selector.Costs

	// departure is set once no more envelopes can come or go.
	departure  *errs.Departure
	trouble    error // what ended the link or the attempt to make one
	farewell   bool  // we have said Goodbye
	owedNotice bool  // it has been sent word of a revocation, which Close must not drop

	// Outward.
	dirty       bool
	backlog     backlog
	credit      int            // bytes that may go eager
	repaid      uint64         // credit that has come back, ever
	envelopes   int            // envelopes that may go at all
	toldStalled bool           // since it last gave us envelopes
	waiting     list.List[*op] // sends that have no envelope yet, for want of a link, credit or room
	leaving     list.List[*op] // sends whose last record is still in private memory
	deferred    list.List[*sending]
	sendings    map[uint64]*sending
	copier      trial.Copier // How to write staging copies.
	staged      int
	offers      match.Offers

	// Inward.
	seen         uint64        // envelopes
	granted      uint64        // the envelopes that it has been allowed, ever
	held, owed   usage         // unreceived, and received but not yet credited
	wantedUntil  time.Duration // a receive waits for a message that is behind its stall
	pulled       int           // bytes taken over from it since its Goodbye
	stalled      bool
	offersOut    int
	filling      filling
	landing      landing
	announced    map[uint64]*message // those of its messages that later records may name
	receivings   map[uint64]*receiving
	lastMoved    time.Duration
	roll         []byte // for its next motion
	earlyMotions int

	busy            list.Node[*peer]
	steps           uint
	direct, relayed list.List[*part]
	planned         *planned.Link // nil until a planned channel joins the two
}

func (e *Engine) peer(rank int) *peer {
	p := e.peers[rank]
	if p == nil {
		p = &peer{
			engine: e, rank: rank, credit: e.window, envelopes: e.share, granted: uint64(e.share),
		}
		p.busy.Value = p
		if p.departure = e.failures.Death(rank); p.departure != nil {
			p.state = gone
		}
		e.peers[rank], e.named = p, append(e.named, p)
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

func (p *peer) revoke(region *wire.Region) {
	if region.Len != 0 {
		p.link.Revoke(*region)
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
	if !p.up() || p.backlog.empty() && p.leaving.Len()|p.direct.Len()|p.relayed.Len() == 0 && !p.wantsRoom() && p.planned.Idle() {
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
