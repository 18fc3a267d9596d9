package rendezvous

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/tryst/tryst/internal/wire"
)

// A racer is one side of a message, whose every step the test orders.
type racer struct {
	*race
	machine interface {
		Claim() bool
		Moved()
		Protocol() Protocol
	}
	outbox       []wire.Control
	piece        *[2]int
	volunteering bool
	finished     bool
}

type race struct {
	t      *testing.T
	claim  Claim
	pieces [][2]int // They have been moved.
	length int
}

func (r *racer) Post(record wire.Control)          { r.outbox = append(r.outbox, record) }
func (r *racer) Expose() (wire.Region, wire.Flags) { return wire.Region{Len: 1}, 0 }
func (r *racer) Move(_ wire.Region, from, to int)  { r.piece, r.volunteering = &[2]int{from, to}, false }
func (r *racer) Volunteer()                        { r.volunteering = true }
func (r *racer) PeerClaim(int) Claim               { return r.claim }
func (*racer) Reads(wire.Control) bool             { return true }
func (*racer) Clearance() wire.Control             { return wire.Control{} }

func (r *racer) Finish() {
	slices.SortFunc(r.pieces, func(a, b [2]int) int { return a[0] - b[0] })
	end := 0
	for _, piece := range r.pieces {
		if piece[0] == end {
			end = piece[1]
		} else {
			end = -1
		}
	}
	if r.finished || end != r.length {
		r.t.Fatalf("a side ends (again: %t) with the pieces %v of %d bytes moved", r.finished, r.pieces, r.length)
	}
	r.finished, r.volunteering = true, false
}

// work takes one step of copying.
func (r *racer) work() {
	if piece := r.piece; piece != nil {
		r.piece, r.pieces = nil, append(r.pieces, *piece)
		r.machine.Moved()
	} else if r.volunteering {
		r.volunteering = false
		r.machine.Claim()
	}
}

func TestFirstComeMovesEveryByteOnceWhoeverComes(t *testing.T) {
	outcomes := map[Protocol]int{}
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		size := 1 + random.IntN(1<<(10+random.IntN(14)))
		room := []int{size, size, size, size / 3, 0}[random.IntN(5)]
		outcomes[runRace(t, random, size, room)]++
	}
	if len(outcomes) != len([]Protocol{SenderGet, SenderPut, ReceiverPut, Hybrid, Cooperative}) {
		t.Errorf("the outcomes were only %v", outcomes)
	}
}

func runRace(t *testing.T, random *rand.Rand, size, room int) Protocol {
	var sender Sender
	var receiver Receiver
	race := &race{t: t, claim: Claim{Word: new(atomic.Uint64), Seq: random.Uint64()}, length: room}
	s, r := &racer{race: race, machine: &sender}, &racer{race: race, machine: &receiver}
	rtr := []*wire.Control{nil, {Kind: wire.RTR, Length: room}}[random.IntN(2)]
	sender.Start(s, Plan{Protocol: FirstCome, Claim: race.claim}, wire.Control{Kind: wire.RTS, Length: size}, rtr)
	deliver := func(from *racer) (err error) {
		if len(from.outbox) == 0 {
			return nil
		}
		record := from.outbox[0]
		from.outbox = from.outbox[1:]
		switch {
		case record.Kind == wire.RTS:
			return receiver.Start(r, room, &record)
		case from == s:
			return receiver.Handle(&record)
		case record.Kind == wire.Taken:
			return sender.PeerMoved()
		case sender.Open():
			sender.Clear(&record, nil)
		}
		return nil
	}
	senderPace := 1 + random.IntN(9)
	for steps := 0; !s.finished || !r.finished; steps++ {
		own, other := r, s
		if random.IntN(10) < senderPace {
			own, other = s, r
		}
		switch action := random.IntN(20); {
		case steps > 10_000:
			t.Fatalf("a message of %d bytes hangs after the pieces %v", size, race.pieces)
		case action == 0 && sender.MayStage() && sender.Seize():
			sender.Staged()
		case action < 10:
			own.work()
		default:
			if err := deliver(other); err != nil {
				t.Fatal(err)
			}
		}
		if s.finished || sender.Protocol() == Hybrid {
			race.claim.Word.Store(Claim{Seq: race.claim.Seq + 1}.unclaimed()) // The next message has the word.
		}
	}
	if sender.Protocol() != receiver.Protocol() || len(s.outbox) > 0 {
		t.Fatalf("the sender ran %v and the receiver %v, and %v are undelivered", sender.Protocol(), receiver.Protocol(), s.outbox)
	}
	return sender.Protocol()
}
