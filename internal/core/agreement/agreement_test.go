package agreement

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// A group runs one agreement. Each of its events can happen at any moment: a rank votes,
// a message arrives, a rank dies, or another rank learns of that.
type group struct {
	ranks  []*rank
	random *rand.Rand
	sent   int
}

type rank struct {
	group      *group
	number     int
	flags      uint8
	machine    *Machine // nil until it votes
	dead, over bool
	knowsDead  []bool
	inbox      [][]Message // by sender
	deadAtVote []int
}

func (r *rank) Gone(other int) bool { return r.knowsDead[other] }

func (r *rank) Dead() (dead []int) {
	for other, is := range r.knowsDead {
		if is {
			dead = append(dead, other)
		}
	}
	return dead
}

func (r *rank) Send(to int, m Message) {
	if m.Step == Passed && !r.group.ranks[to].dead {
		panic("a living rank is told that it is taken for gone")
	}
	r.group.sent++
	inbox := r.group.ranks[to].inbox
	inbox[r.number] = append(inbox[r.number], m)
}

func newGroup(size int, seed uint64) *group {
	g := &group{random: rand.New(rand.NewPCG(seed, 0))}
	for number := range size {
		g.ranks = append(g.ranks, &rank{
			group: g, number: number, flags: 1 << g.random.IntN(8),
			knowsDead: make([]bool, size), inbox: make([][]Message, size),
		})
	}
	return g
}

func (r *rank) advance() {
	if r.machine != nil && !r.over {
		if r.over = r.machine.Advance(); r.over {
			r.machine.Conclude()
		}
	}
}

func (r *rank) vote() {
	r.machine = New(r, r.number, len(r.inbox), Value{r.flags, []Entry{{uint32(r.number), 7}}})
	r.deadAtVote = r.Dead()
}

func (r *rank) receive(from int) {
	m := r.inbox[from][0]
	r.inbox[from] = r.inbox[from][1:]
	switch {
	case !r.over:
		r.machine.Receive(from, m)
	case m.Step != Commit:
		r.Send(from, Message{Step: Commit})
	}
}

// die loses some of the last messages that r sent.
func (r *rank) die() {
	r.dead = true
	for _, other := range r.group.ranks {
		queue := other.inbox[r.number]
		other.inbox[r.number] = queue[:r.group.random.IntN(len(queue)+1)]
	}
}

func (r *rank) events() (events []func()) {
	if r.machine == nil {
		events = append(events, r.vote)
	}
	for from, queue := range r.inbox {
		switch {
		case len(queue) > 0 && r.machine != nil:
			events = append(events, func() { r.receive(from) })
		case len(queue) == 0 && r.group.ranks[from].dead && !r.knowsDead[from]:
			events = append(events, func() { r.knowsDead[from] = true })
		}
	}
	return events
}

// run ends when nothing is left to happen. Low ranks, which lead, die most often.
func (g *group) run(deaths int) {
	for {
		if size := len(g.ranks); deaths > 0 && g.random.IntN(2*size) == 0 {
			deaths--
			g.ranks[g.random.IntN(1+g.random.IntN(size))].die()
		}
		var events []func()
		for _, i := range g.random.Perm(len(g.ranks)) {
			if r := g.ranks[i]; !r.dead {
				if events = r.events(); len(events) > 0 {
					events[g.random.IntN(len(events))]()
					r.advance()
					break
				}
			}
		}
		if len(events) == 0 {
			return
		}
	}
}

func TestEveryRankThatReturnsHasTheSameDecision(t *testing.T) {
	inherited := 0
	for seed := range uint64(6000) {
		g := newGroup(1+int(seed%11), seed)
		g.run(int(seed / 11 % 8))
		var first *Machine
		for _, r := range g.ranks {
			if !r.over {
				if !r.dead {
					t.Fatalf("seed %d: rank %d never finishes", seed, r.number)
				}
				continue
			}
			if first == nil {
				first = r.machine
			}
			decision, ok := r.machine.Decision()
			if !ok || !reflect.DeepEqual(decision, first.proposal) {
				t.Fatalf("seed %d: rank %d has %v, another %v", seed, r.number, decision, first.proposal)
			}
			if r.machine.ballot != first.ballot {
				inherited++
			}
			checkDecision(t, seed, r, decision)
		}
	}
	if inherited == 0 {
		t.Error("no root ever died after some rank had returned")
	}
}

func checkDecision(t *testing.T, seed uint64, r *rank, decision Value) {
	if !r.dead && (decision.Flags&r.flags == 0 || !slices.Contains(decision.Members, Entry{uint32(r.number), 7})) {
		t.Fatalf("seed %d: %v leaves out the vote of rank %d", seed, decision, r.number)
	}
	for _, dead := range r.deadAtVote {
		if !slices.Contains(decision.Members, Entry{uint32(dead), Died}) {
			t.Fatalf("seed %d: %v leaves out the death of %d, which %d knew of", seed, decision, dead, r.number)
		}
	}
}

func TestMessagesAreFewWhenNobodyDies(t *testing.T) {
	const size = 100
	g := newGroup(size, 1)
	g.run(0)
	// Vote, Propose, Accept and Commit on each edge, and Commit's echo.
	if g.sent != 5*(size-1) {
		t.Errorf("%d ranks sent %d messages", size, g.sent)
	}
}

func FuzzDecodeMembers(f *testing.F) {
	f.Add(EncodeMembers([]Entry{{0, 4}, {3, Died}}))
	f.Add(EncodeMembers([]Entry{{3, 4}, {3, 5}}))
	f.Fuzz(func(t *testing.T, b []byte) {
		if members, ok := DecodeMembers(b); ok && !bytes.Equal(EncodeMembers(Value{Members: members}.merge(Value{}).Members), b) {
			t.Errorf("%x decodes to %v, which is not in order", b, members)
		}
	})
}
