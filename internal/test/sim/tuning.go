package sim

import (
	"path"
	"reflect"
	"runtime"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// theCall is where every observed call is said to come from, and thePlace names it in a profile.
var theCall, thePlace = func() (core.Caller, profile.Entry) {
	var pc [1]uintptr
	runtime.Callers(1, pc[:])
	frame, _ := runtime.CallersFrames(pc[:]).Next()
	return core.Caller{PC: pc[0], Element: reflect.Uint8}, profile.Entry{File: "sim/" + path.Base(frame.File), Line: frame.Line}
}()

// caller does what package engine does to find out whether a call is observed.
func (p *pending) caller() core.Caller {
	if p.comm().Observes(p.size) {
		return theCall
	}
	return core.Caller{}
}

// randomProfile returns advice that has nothing to do with what a rank will do.
func (f *fabric) randomProfile() (entries []profile.Entry) {
	if !f.tuned {
		return nil
	}
	for range 60 {
		e := thePlace
		e.Rank, e.Sends, e.Class, e.From = profile.EveryRank, f.chance(50), 14+f.random.IntN(5), oneOf(f.scheduler, 0, 0, 1, 3, 9)
		e.Protocol = oneOf(f.scheduler, rendezvous.Forceable()...)
		e.SenderAway, e.ReceiverAway = oneOf(f.scheduler, 0, handshake, 100*handshake), oneOf(f.scheduler, 0, handshake, 100*handshake)
		e.ReceiverLate = oneOf(f.scheduler, -10*handshake, 0, 10*handshake)
		entries = append(entries, e)
	}
	return entries
}

// compareTraces checks that the two ends of each message have recorded the same one.
func (f *fabric) compareTraces() {
	type key struct {
		from, to int
		number   uint64
	}
	seen := map[key]trace.Message{}
	for _, p := range f.processes {
		if !f.recorded || p.dead {
			continue
		}
		var t trace.Rank
		p.engine.Trace(&t)
		for _, m := range t.Messages {
			k := key{m.Peer, p.rank, m.Number}
			if m.Sends {
				k.from, k.to = k.to, k.from
			}
			other, paired := seen[k]
			if m.Number == 0 || paired && (other.Sends == m.Sends || other.Size != m.Size || other.Protocol != m.Protocol) {
				f.fail("rank %d has recorded %+v, whose other end is %+v", p.rank, m, other)
			}
			seen[k] = m
		}
	}
}
