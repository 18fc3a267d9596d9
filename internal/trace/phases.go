package trace

import (
	"math"
	"slices"
	"time"
)

const (
	// Messages are compared in blocks, which are a small part of the stream so far.
	maxBlock, blocksPerStream = 64, 128
	// Mean times are alike within a factor of two, and all below jitter are.
	alike  = 1.0 / 3
	jitter = 10 * time.Microsecond
	// A difference that weighs less than this, such as that of one odd message, makes no phase.
	slight = 1.5
)

// A folder gathers the messages of a stream into phases.
type folder struct {
	Stream
	block Phase
	count int
}

func (f *folder) add(m *Message) {
	one := Phase{
		First: m.Index, Count: 1, Start: m.Start, End: m.End, Bytes: m.Size,
		Away: m.Wait - m.Posted, InCalls: m.Posted - m.Start + m.Waited,
	}
	one.Protocols[m.Protocol] = 1
	f.block.absorb(&one)
	if f.count++; f.block.Count < min(f.count/blocksPerStream, maxBlock) {
		return
	}
	if n := len(f.Phases); n > 0 && f.Phases[n-1].distance(&f.block) < alike {
		f.Phases[n-1].absorb(&f.block)
	} else {
		f.Phases = mergeMostAlike(append(f.Phases, f.block), 0)
	}
	f.block = Phase{}
}

// stream returns a copy of the totals so far.
func (f *folder) stream() Stream {
	s := f.Stream
	if s.Phases = slices.Clone(s.Phases); f.block.Count > 0 {
		s.Phases = append(s.Phases, f.block)
	}
	s.Phases = mergeMostAlike(s.Phases, slight)
	return s
}

// mergeMostAlike merges neighbours while there are too many, or their difference weighs less than least.
func mergeMostAlike(phases []Phase, least float64) []Phase {
	for len(phases) > MaxPhases || len(phases) > 1 && least > 0 {
		best, lightest := 0, math.Inf(1)
		for i := range phases[1:] {
			if w := phases[i].weigh(&phases[i+1]); w < lightest {
				best, lightest = i, w
			}
		}
		if len(phases) <= MaxPhases && lightest >= least {
			break
		}
		phases[best].absorb(&phases[best+1])
		phases = slices.Delete(phases, best+1, best+2)
	}
	return phases
}

// distance goes from 0, for equal mean times, towards 1.
func (p *Phase) distance(q *Phase) float64 {
	between := func(ours, theirs time.Duration) float64 {
		a, b := float64(ours)/float64(p.Count), float64(theirs)/float64(q.Count)
		return math.Abs(a-b) / (a + b + float64(jitter))
	}
	return max(between(p.Away, q.Away), between(p.InCalls, q.InCalls))
}

// weigh returns what merging two phases would lose, as in Ward's method of clustering.
func (p *Phase) weigh(q *Phase) float64 {
	d := p.distance(q)
	if d < alike {
		return d
	}
	return alike + d*d*float64(p.Count)*float64(q.Count)/float64(p.Count+q.Count)
}

func (p *Phase) absorb(q *Phase) {
	if p.Count == 0 {
		*p = *q
		return
	}
	p.First, p.Start, p.End = min(p.First, q.First), min(p.Start, q.Start), max(p.End, q.End)
	p.Count, p.Bytes, p.Away, p.InCalls = p.Count+q.Count, p.Bytes+q.Bytes, p.Away+q.Away, p.InCalls+q.InCalls
	for protocol, n := range q.Protocols {
		p.Protocols[protocol] += n
	}
}
