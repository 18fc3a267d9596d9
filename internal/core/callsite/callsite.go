// Package callsite knows from where the program makes its calls (stack.go), for a rank that follows
// a profile or records a trace (record.go). Its tables are bounded by the program's text.
package callsite

import (
	"cmp"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// A Table is one rank's call sites.
type Table struct {
	now         func() time.Duration
	recorder    *trace.Recorder // It is nil unless the rank records.
	shortest    int
	callers     map[callKey]caller
	collectives map[Stack]int // It gives their sites in the trace.
	stepped     int           // It counts the bytes of the long messages inside collectives.
	probed      span          // It is the latest run of probes, until a call follows it.
	scripts     map[place]*selector.Script
	spare       list.Pool[Call]

	// These count the messages that have heeded the profile, and those that have not.
	Followed, Overridden uint64
}

// A callKey has the direction in the sign of its class, as that is quickest to hash.
type callKey struct {
	pc    uintptr
	class int
}

type caller struct {
	site   int // Its index in the trace.
	script *selector.Script
}

// A place is what a profile's entry is about. Inlining can give it several callKeys.
type place struct {
	file        string
	line, class int
	sends       bool
}

// New returns the Table of a rank, which takes its own entries from a profile.
func New(rank int, record bool, entries []profile.Entry, now func() time.Duration) *Table {
	t := &Table{now: now, shortest: math.MaxInt, callers: map[callKey]caller{}, scripts: map[place]*selector.Script{}}
	if record {
		t.recorder, t.collectives, t.shortest = trace.NewRecorder(rank), map[Stack]int{}, 0
	}
	entries = slices.SortedStableFunc(slices.Values(entries), func(a, b profile.Entry) int {
		return cmp.Or(cmp.Compare(b.Rank, a.Rank), cmp.Compare(a.From, b.From)) // A rank's own come first.
	})
	for _, entry := range entries {
		if entry.Rank != rank && entry.Rank != profile.EveryRank || entry.Class <= profile.Class(selector.SmallLimit) {
			continue
		}
		if s := t.script(place{entry.File, entry.Line, entry.Class, entry.Sends}); s.Entries == nil || s.Entries[0].Rank == entry.Rank {
			s.Entries = append(s.Entries, entry)
			t.shortest = min(t.shortest, 1<<min(entry.Class-1, 62)+1)
		}
	}
	return t
}

// Shortest returns the length of the shortest buffer whose calls matter to t.
func (t *Table) Shortest() int { return t.shortest }

func (t *Table) script(p place) *selector.Script {
	if t.scripts[p] == nil {
		t.scripts[p] = new(selector.Script)
	}
	return t.scripts[p]
}

// A Call is one send, receive or collective of the program. A nil Call ignores what it is told.
type Call struct {
	message   trace.Message
	advice    selector.Advice
	early     bool  // It is a long receive that was posted before its message came.
	awaited   bool  // It was pending when its last wait began.
	otherHalf *Call // It is the send of a Sendrecv with this receive.

	collective, probe bool
	// waited is the wait in which the request ended, polled its latest run of Tests, and probed the probes that
	// came just before a receive. Each is zero if there was none.
	waited, polled, probed span
}

// Begin notes that the program has called the function name at pc, with a buffer of size bytes.
// Where a protocol is forced, the profile has no say.
func (t *Table) Begin(name string, pc uintptr, side selector.Side, size int, forced bool) *Call {
	sends, class := side == selector.Sending, profile.Class(size)
	key := callKey{pc, class}
	if sends {
		key.class = ^class
	}
	from, known := t.callers[key]
	if !known {
		frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
		file := shortFile(frame.File)
		from.script = t.script(place{file, frame.Line, class, sends})
		if t.Records() {
			from.site = t.recorder.Site(trace.Site{Call: name, Function: frame.Function, File: file, Line: frame.Line})
		}
		t.callers[key] = from
	}
	c := t.spare.Get()
	m := &c.message
	m.Site, m.Sends, m.Class, m.Protocol = from.site, sends, class, rendezvous.Eager
	m.Index, c.advice = from.script.Next(size)
	if forced {
		c.advice = selector.Advice{}
	}
	if t.Records() {
		m.Start = t.now()
		if !sends && m.Start-t.probed.to < probeToReceive {
			c.probed = t.probed
		}
		t.probed = span{}
	}
	return c
}

// noAdvice is never changed, since Advice that is not given learns nothing.
var noAdvice selector.Advice

// Advice returns what the profile says about the call.
func (c *Call) Advice() *selector.Advice {
	if c == nil {
		return &noAdvice
	}
	return &c.advice
}

// PostedEarly says that a long receive has been posted before its message came.
func (c *Call) PostedEarly() {
	if c != nil {
		c.early = true
	}
}

// An Outcome is how a call that has succeeded went.
type Outcome struct {
	Peer, Size  int  // The rank in the world, and the message's length.
	Blocking    bool // The program did not compute meanwhile.
	AnySource   bool
	Shared      bool // The buffer is from Alloc.
	AlwaysEager bool // There was no protocol to choose.
}

// End recycles c, and learns from it if it has an outcome.
func (t *Table) End(c *Call, outcome *Outcome) {
	if outcome != nil && c.advice.Given() && !outcome.AlwaysEager {
		t.judge(c, outcome)
	}
	switch {
	case c.probe:
		t.probed.extend(c.message.Start, t.now())
	case c.collective:
		c.message.End = t.now()
		t.log(c, trace.Joins)
	case outcome != nil && t.Records():
		t.record(c, outcome)
	}
	*c = Call{}
	t.spare.Put(c)
}

// judge lets a call count for or against the profile's entry.
func (t *Table) judge(c *Call, outcome *Outcome) {
	side := selector.Receiving
	if c.message.Sends {
		side = selector.Sending
	}
	if outcome.Blocking {
		c.advice.SawCompute(side, 0)
	}
	switch {
	case c.early:
		c.advice.SawFirst(selector.Receiving)
	case side == selector.Receiving && !outcome.AnySource:
		c.advice.SawFirst(selector.Sending)
	}
	c.advice.Judge()
	if c.advice.Follows() {
		t.Followed++
	} else {
		t.Overridden++
	}
}
