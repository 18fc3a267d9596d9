package core

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/selector"
)

// A tuner knows the program's calls, for a rank that records a trace or follows a profile.
// Its tables are bounded by the program's text.
type tuner struct {
	recorder             *trace.Recorder // nil unless the rank records
	callers              map[callKey]caller
	collectives          map[callStack]int // their sites in the trace
	scripts              map[place]*selector.Script
	spareSites           list.Pool[site]
	followed, overridden uint64
}

// A callKey has the direction in the sign of its class, as that is quickest to hash.
type callKey struct {
	pc    uintptr
	class int
}

type caller struct {
	site   int // in the trace
	script *selector.Script
}

// A place is what a profile's entry is about. Inlining can give it several callKeys.
type place struct {
	file        string
	line, class int
	sends       bool
}

// startTuning takes the profile's entries for this rank, and has the calls watched that they may be about.
func (e *Engine) startTuning(config Config) {
	t := &tuner{callers: map[callKey]caller{}, scripts: map[place]*selector.Script{}}
	if e.tuner = t; config.Record {
		t.recorder, t.collectives, e.watchFrom = trace.NewRecorder(e.rank), map[callStack]int{}, 0
	}
	entries := slices.SortedStableFunc(slices.Values(config.Profile), func(a, b profile.Entry) int {
		return cmp.Or(cmp.Compare(b.Rank, a.Rank), cmp.Compare(a.From, b.From)) // a rank's own come first
	})
	for _, entry := range entries {
		if entry.Rank != e.rank && entry.Rank != profile.EveryRank || entry.Class <= profile.Class(smallLimit) {
			continue
		}
		if s := t.script(place{entry.File, entry.Line, entry.Class, entry.Sends}); s.Entries == nil || s.Entries[0].Rank == entry.Rank {
			s.Entries = append(s.Entries, entry)
			e.watchFrom = min(e.watchFrom, 1<<min(entry.Class-1, 62)+1)
		}
	}
}

func (t *tuner) script(p place) *selector.Script {
	if t.scripts[p] == nil {
		t.scripts[p] = new(selector.Script)
	}
	return t.scripts[p]
}

// begin fills in the site of an op that is about to start.
func (t *tuner) begin(o *op, call Call) {
	s, sends, class := o.site, o.kind < recvOp, profile.Class(len(o.buf))
	key := callKey{call.PC, class}
	if sends {
		key.class = ^class
	}
	c, known := t.callers[key]
	if !known {
		frame, _ := runtime.CallersFrames([]uintptr{call.PC}).Next()
		file := shortFile(frame.File)
		if c.script = t.script(place{file, frame.Line, class, sends}); t.recorder != nil {
			c.site = t.recorder.Site(trace.Site{Call: call.Name, Function: frame.Function, File: file, Line: frame.Line})
		}
		t.callers[key] = c
	}
	m := &s.message
	if m.Index, s.advice = c.script.Next(len(o.buf)); o.engine.forced != wire.Auto {
		s.advice = selector.Advice{}
	}
	if t.recorder != nil {
		m.Site, m.Sends, m.Class, m.Protocol, m.Start = c.site, sends, class, wire.Eager, o.engine.now()
	}
}

// end learns from an op whose outcome is being reported.
func (t *tuner) end(o *op) {
	s, succeeded := o.site, o.done && o.err == nil && o.rank != NoRank
	if succeeded && s.advice.Given() && !o.peer.costs.AlwaysEager(o.status.Count<<o.shift) {
		if o.blocking {
			s.advice.SawAway(o.side(), 0)
		}
		switch {
		case s.early:
			s.advice.SawFirst(selector.Receiving)
		case o.kind == recvOp && o.rank != AnySource:
			s.advice.SawFirst(selector.Sending)
		}
		if s.advice.Judge(); s.advice.Follows() {
			t.followed++
		} else {
			t.overridden++
		}
	}
	if succeeded && t.recorder != nil {
		t.trace(o)
	}
	if o.engine.checker == nil { // which keeps sites
		*s = site{}
		t.spareSites.Put(s)
	}
}

func (o *op) side() selector.Side {
	if o.kind < recvOp {
		return selector.Sending
	}
	return selector.Receiving
}

// findHistory gives a long op its history.
func (o *op) findHistory(peer int) {
	if o.history = o.engine.history.History(o.side(), peer, o.tag, len(o.buf)); o.site != nil {
		o.site.advice.Seed(o.side(), o.history)
	}
}

// advise gives m the protocol that is forced or, failing that, advised.
func (o *op) advise(m *selector.Message) {
	if m.Forced = o.engine.forced; m.Forced == wire.Auto && o.site != nil {
		m.Forced = o.site.advice.Protocol(&o.peer.costs, m)
	}
}

// foundOffer tells a long send's advice about its RTR, which is nil if there is none.
func (o *op) foundOffer(rtr *wire.Control, m *selector.Message) {
	switch {
	case o.site == nil || o.engine.forced != wire.Auto:
	case rtr == nil:
		o.site.advice.Unannounced(&o.peer.costs, m, o.blocking)
	default:
		o.site.advice.SawFirst(selector.Receiving)
		o.site.advice.SawAway(selector.Receiving, rtr.Away)
	}
}
