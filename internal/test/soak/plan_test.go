package soak

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tryst/tryst/rendezvous"
)

// A plan is all that a seed fixes. Every rank goes through the steps in order and
// waits only for the ranks of its current step, so a plan cannot deadlock even if
// no send is buffered. Ranks are the world's throughout.
type plan struct {
	protocol string
	fates    []fate  // by rank
	groups   []group // the world, its duplicate, and then the parts of a Split
	steps    []step
	messages int
}

// A group lists a communicator's members in the order of their ranks in it.
type group []int

const (
	worldGroup = iota
	// No step on the duplicate begins early, so its receives may use AnyTag.
	duplicateGroup
	firstPart
)

// A step is either some streams, with the step's index as their tag, or a collective.
type step struct {
	group      int
	streams    []stream
	sends      sendStyle
	receives   receiveStyle
	anySource  bool
	anyTag     bool
	pingPong   bool // The two streams take turns.
	collective collective
	root       int // of a collective, in the group
	length     int // of a collective's buffers, in bytes

	// Sends and receives that do not block are started at these steps, which are
	// no later than this one, and are waited for in this one.
	sendsAt, receivesAt int
	lag                 lag
}

// A stream is messages from one rank to another, which must arrive in order.
type stream struct {
	from, to           int
	first              int // the number of its first message in the plan
	sizes              []int
	allocFrom, allocTo bool
}

// A lag holds a rank back after it has started a step's requests, and before it waits for them.
type lag struct {
	rank     int
	duration time.Duration
	computes bool
}

type sendStyle string

const (
	bySend   sendStyle = "Send"
	bySsend  sendStyle = "Ssend"
	byIsend  sendStyle = "Isend"
	byIssend sendStyle = "Issend"
)

func (s sendStyle) blocks() bool { return s == bySend || s == bySsend }

type receiveStyle string

const (
	byRecv     receiveStyle = "Recv"
	byIrecv    receiveStyle = "Irecv"
	byProbe    receiveStyle = "Probe"
	byRecvGrow receiveStyle = "RecvGrow"
)

type collective string

const (
	barrier   collective = "Barrier"
	bcast     collective = "Bcast"
	allreduce collective = "Allreduce"
	alltoall  collective = "Alltoall"
)

// A fate is how a rank ends, and when it is stopped before that.
type fate struct {
	ending ending
	at     moment
	stops  []moment
}

// A moment comes some time after a rank has made a number of sends and receives.
type moment struct {
	calls int
	delay time.Duration
}

type ending string

const (
	closes       ending = "closes"
	closesBeside ending = "closes from another goroutine"
	exits        ending = "exits without Close"
	isKilled     ending = "is killed"
)

func (e ending) isDeath() bool { return e == exits || e == isKilled }

// thresholds are the sizes at which the engine changes how it carries a message.
var thresholds = []int{64, 256, 1 << 10, 4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10, 128 << 10, 256 << 10, 1 << 20, 2 << 20}

// stepBytes bounds the buffers of one step, unless its messages are one to a stream.
const stepBytes = 4 << 20

type planner struct {
	*rand.Rand
	plan
	hubs []int // They receive from more busy senders than they have lanes to lend.
}

func newPlan(seed uint64, mostRanks int) *plan {
	p := &planner{Rand: rand.New(rand.NewPCG(seed, 0))}
	ranks := min(8+p.IntN(17), mostRanks)
	p.protocol = "auto"
	if p.chance(25) {
		p.protocol = oneOf(p, rendezvous.Forceable()[1:]...).String()
	}
	p.addGroups(ranks)
	p.hubs = p.Perm(ranks)[:1+p.IntN(3)]
	for range ranks * (4 + p.IntN(6)) {
		p.addStep()
	}
	if p.chance(60) {
		p.addFinale()
	}
	p.addFates(ranks)
	return &p.plan
}

func (p *planner) chance(percent int) bool { return p.IntN(100) < percent }

func oneOf[T any](p *planner, values ...T) T { return values[p.IntN(len(values))] }

// upTo returns a number from 0 to most, of which every order of magnitude is about as likely.
func (p *planner) upTo(most int) int {
	return p.IntN(most>>p.IntN(bits.Len(uint(most)|1)) + 1)
}

func (p *planner) addGroups(ranks int) {
	world := group(p.Perm(ranks))
	slices.Sort(world)
	p.groups = []group{world, world}
	shuffled, parts := p.Perm(ranks), min(2+p.IntN(3), ranks/2)
	for i := range parts {
		p.groups = append(p.groups, shuffled[i*ranks/parts:(i+1)*ranks/parts])
	}
}

func (p *planner) addStep() {
	index := len(p.steps)
	s := step{sendsAt: index, receivesAt: index}
	s.group = oneOf(p, worldGroup, worldGroup, duplicateGroup, firstPart+p.IntN(len(p.groups)-firstPart))
	members := slices.Clone(p.groups[s.group])
	p.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	if hub := slices.Index(members, oneOf(p, p.hubs...)); hub >= 0 && p.chance(50) {
		members[0], members[hub] = members[hub], members[0]
	}
	if s.group >= firstPart && p.chance(40) || p.chance(1) {
		s.collective = oneOf(p, barrier, bcast, allreduce, alltoall)
		s.root, s.length = p.IntN(len(members)), p.upTo(stepBytes/len(members)/len(members))
	} else {
		p.addStreams(&s, members)
		p.chooseStyles(&s)
	}
	if p.chance(25) {
		s.lag = lag{members[p.IntN(2)], time.Duration(p.upTo(20_000)) * time.Microsecond, p.chance(30)}
	}
	p.steps = append(p.steps, s)
}

// addFinale has some ranks send a long burst and leave, while its receivers are still
// busy among themselves. The leavers thus part with their peers while channels are full.
func (p *planner) addFinale() {
	add := func(s step) {
		s.sendsAt, s.receivesAt = len(p.steps), len(p.steps)
		p.steps = append(p.steps, s)
	}
	add(step{group: worldGroup, collective: alltoall}) // It connects every pair.
	stayers := p.groups[firstPart]
	for range 20 + p.IntN(100) {
		add(step{group: firstPart, collective: alltoall, length: p.upTo(64)})
	}
	largest := oneOf(p, 1<<10, 4<<10, 8<<10, 8<<10)
	for i, leaver := range slices.Concat(p.groups[firstPart+1:]...) {
		s := step{group: worldGroup, sends: bySend, receives: byRecv}
		p.addStream(&s, leaver, stayers[i%len(stayers)], 200+p.IntN(1800), largest)
		add(s)
	}
}

// addStreams gives a step its shape, around the first of the members.
func (p *planner) addStreams(s *step, members []int) {
	centre, others := members[0], members[1:2+p.IntN(len(members)-1)]
	var pairs [][2]int
	s.sends = oneOf(p, bySend, bySend, bySend, bySend, byIsend, byIsend, bySsend, byIssend)
	switch shape := p.IntN(100); {
	case shape < 45:
		pairs = [][2]int{{others[0], centre}}
	case shape < 60:
		pairs, s.pingPong = [][2]int{{others[0], centre}, {centre, others[0]}}, true
		s.sends = oneOf(p, bySend, bySend, bySsend)
	case shape < 80:
		for _, other := range others {
			pairs = append(pairs, [2]int{other, centre})
		}
	case shape < 90:
		for _, other := range others {
			pairs = append(pairs, [2]int{centre, other})
		}
	default: // A ring, which may be one rank that sends to itself.
		for i, other := range others {
			pairs = append(pairs, [2]int{other, others[(i+1)%len(others)]})
		}
		s.sends = oneOf(p, byIsend, byIsend, byIssend)
	}

	largest := oneOf(p, 64, 64, 1<<10, 8<<10, 8<<10, 64<<10, 256<<10, 3<<20)
	largest = min(largest, stepBytes/len(pairs))
	count := 1 + p.IntN(oneOf(p, 4, 40, 40, 1500))
	if s.pingPong || s.sends == bySsend {
		count = 1 + count%40 // Each takes a round trip.
	}
	count = max(1, min(count, stepBytes/len(pairs)/largest, 3000/len(pairs)))
	for _, pair := range pairs {
		p.addStream(s, pair[0], pair[1], count, largest)
	}
}

func (p *planner) addStream(s *step, from, to, count, largest int) {
	sizes, alike := make([]int, count), p.chance(40)
	for i := range sizes {
		if sizes[i] = sizes[0]; i == 0 || !alike {
			sizes[i] = p.size(largest)
		}
	}
	s.streams = append(s.streams, stream{from, to, p.messages, sizes, p.chance(30), p.chance(30)})
	p.messages += count
}

func (p *planner) size(largest int) int {
	edge := oneOf(p, thresholds...) + p.IntN(3) - 1
	switch {
	case edge <= largest+1 && p.chance(50):
		return edge
	case p.chance(50):
		return p.upTo(largest)
	}
	return p.IntN(largest + 1)
}

func (p *planner) chooseStyles(s *step) {
	s.receives = oneOf(p, byRecv, byRecv, byRecv, byProbe, byRecvGrow)
	switch {
	case s.pingPong:
	case p.chance(25):
		s.receives = byIrecv
	case p.chance(35):
		s.anySource = true
	}
	if s.group == duplicateGroup {
		s.anyTag = !s.anySource && p.chance(60)
		return
	}
	if !s.sends.blocks() {
		s.sendsAt = max(0, s.sendsAt-p.upTo(40))
	}
	if s.receives == byIrecv {
		s.receivesAt = max(0, s.receivesAt-p.upTo(40))
	}
}

// addFates gives each job a character. In one without deaths, nothing excuses a report of one.
func (p *planner) addFates(ranks int) {
	early, deaths, stops := oneOf(p, 0, 10, 30, 80), oneOf(p, 0, 0, 20, 60), oneOf(p, 0, 15, 40)
	for rank := range ranks {
		calls := p.calls(rank)
		someMoment := func() moment { return moment{p.IntN(calls + 1), time.Duration(1+p.upTo(500)) * time.Microsecond} }
		f := fate{ending: oneOf(p, closes, closes, closesBeside), at: someMoment()}
		if p.chance(deaths) {
			f.ending = oneOf(p, exits, isKilled)
		}
		if !p.chance(early) {
			f.at.calls = calls + 1 // It finishes the plan first.
		}
		for p.chance(stops) {
			f.stops = append(f.stops, someMoment())
		}
		p.fates = append(p.fates, f)
	}
}

// calls returns the number of a rank's sends and receives.
func (p *plan) calls(rank int) (calls int) {
	for _, s := range p.steps {
		for _, st := range s.streams {
			if st.from == rank {
				calls += len(st.sizes)
			}
			if st.to == rank {
				calls += len(st.sizes)
			}
		}
	}
	return calls
}

// partners returns the ranks that a rank may wait for in a step.
func (p *plan) partners(rank, index int) (ranks []int) {
	s := &p.steps[index]
	if s.collective != "" && slices.Contains(p.groups[s.group], rank) {
		return p.groups[s.group]
	}
	for _, st := range s.streams {
		switch rank {
		case st.from:
			ranks = append(ranks, st.to)
		case st.to:
			ranks = append(ranks, st.from)
		}
	}
	return ranks
}

func (p *plan) describe(index int) string {
	if index == len(p.steps) {
		return "the end of the plan"
	}
	s := &p.steps[index]
	if s.collective != "" {
		return fmt.Sprintf("step %d (%s of %d B among %v)", index, s.collective, s.length, p.groups[s.group])
	}
	return fmt.Sprintf("step %d (%s to %s in group %d, AnySource %t, AnyTag %t)", index, s.sends, s.receives, s.group, s.anySource, s.anyTag)
}

func (st *stream) describe(i int) string {
	return fmt.Sprintf("message %d of %d from rank %d to rank %d (%d B)", i, len(st.sizes), st.from, st.to, st.sizes[i])
}
