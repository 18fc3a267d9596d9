package conformance

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tryst/tryst/engine"
)

var (
	seed       = flag.Uint64("seed", 1, "the seed of the randomized cases")
	roundsFlag = flag.Int("rounds", 40, "the rounds of each randomized matching case")
)

func TestRandomTrafficMatchesTheModel(t *testing.T) { check(t, modelCases) }

var modelCases = []testCase{
	{name: "random traffic between two ranks", run: randomTraffic},
	{name: "random traffic among three ranks", ranks: 3, run: randomTraffic},
}

const (
	stepsPerRound = 40 // at most 63, for a bit each
	longest       = 72 << 10
)

type action int

const (
	doSend action = iota
	doIssend
	doReceive
	doCancel // an earlier step's request
	doTest   // likewise
	doDither
)

type step struct {
	action    action
	peer, tag int
	size      int // of a message, which no other step's has; or of a buffer
	target    int
}

func (s step) isSend() bool { return s.action == doSend || s.action == doIssend }

// newScripts returns each rank's steps for one round. Each round has a character
// of its own, since wildcards and cancels suppress the receiver's offers.
func newScripts(random *rand.Rand, ranks int) [][]step {
	chance := func(percent int) bool { return random.IntN(100) < percent }
	oneOf := func(values ...int) int { return values[random.IntN(len(values))] }
	wildcards, cancels, smalls, tags := oneOf(0, 0, 8, 30), oneOf(0, 10, 25), oneOf(10, 50), oneOf(1, 2, 3)

	return generate(ranks, func(me int) []step {
		// A rank that posts first has offers out for the sends to cross.
		postsFirst := oneOf(0, 0, stepsPerRound/4)
		return generate(stepsPerRound, func(i int) step {
			s := step{peer: (me + 1 + random.IntN(ranks-1)) % ranks, tag: random.IntN(tags)}
			if chance(4) {
				s.peer = me
			}
			switch {
			case i > 0 && chance(cancels):
				return step{action: doCancel, target: i - 1 - random.IntN(min(i, 6))}
			case i > 0 && chance(12):
				return step{action: doTest, target: random.IntN(i)}
			case chance(8):
				return step{action: doDither}
			case i < postsFirst || chance(50):
				s.action, s.size = doReceive, longest
				if chance(12) {
					s.size = oneOf(0, small, medium, longest/2)
				}
				if chance(wildcards) {
					s.peer = engine.AnySource
				}
				if chance(wildcards) {
					s.tag = engine.AnyTag
				}
			default:
				s.action, s.size = doSend, oneOf(medium, 20<<10, longest-stepsPerRound)+i
				if chance(smalls) {
					s.size = oneOf(0, buffered-stepsPerRound) + i
				}
				if chance(25) {
					s.action = doIssend
				}
			}
			return s
		})
	})
}

// An operation is a step as it runs.
type operation struct {
	step
	guarded
	outcome   outcome // of a receive
	cancelled bool    // Cancel was called
	succeeded bool
}

// A round is one rank's run of its script.
type round struct {
	t        *rank
	c        *engine.Comm
	memory   [][]byte // by operation; kept from round to round
	ops      []operation
	requests []engine.Request // by operation; zero once ended
	received int
}

func randomTraffic(t *rank, c *engine.Comm) {
	r := round{t: t, c: c}
	for number := range scaled(*roundsFlag) {
		scripts := newScripts(rand.New(rand.NewPCG(*seed, uint64(number))), c.Size())
		func() {
			defer func() {
				if t.Failed() {
					t.Logf("seed %d, round %d, rank %d:\n%s", *seed, number, c.Rank(), r.transcript())
				}
			}()
			r.play(scripts, rand.New(rand.NewPCG(uint64(number), uint64(c.Rank()))))
		}()
	}
}

func (r *round) play(scripts [][]step, random *rand.Rand) {
	t := r.t
	r.ops, r.requests, r.received = r.ops[:0], r.requests[:0], 0
	for _, s := range scripts[r.c.Rank()] {
		r.prepare(s)
	}
	t.ok(r.c.Barrier(t.ctx))
	for i := range r.ops {
		r.start(i, random)
	}
	due := r.agreeOnMessages(scripts)
	r.receiveAll(len(due))
	for i, request := range r.requests {
		if request != (engine.Request{}) {
			if r.ops[i].action == doReceive {
				request.Cancel()
			}
			r.wait(i)
		}
	}

	var outcomes []outcome
	for _, op := range r.ops {
		if op.action == doReceive {
			outcomes = append(outcomes, op.outcome)
		}
	}
	t.ok(judge(due, outcomes))
	t.meet()
	t.nothingWaits(r.c)
	for i, op := range r.ops {
		if !isBlank(op.whole) {
			t.Fatalf("the buffer of step %d was written after its request had ended", i)
		}
	}
}

// prepare does a step's slow work beforehand, so that the ranks' calls cross.
func (r *round) prepare(s step) int {
	i := len(r.ops)
	if i == len(r.memory) {
		r.memory = append(r.memory, make([]byte, longest+2*guardSize))
	}
	op := operation{step: s, guarded: guard(r.memory[i][:s.size+2*guardSize])}
	op.outcome.pattern = pattern{s.peer, s.tag}
	if s.isSend() {
		message{r.c.Rank(), s.tag, s.size}.fill(op.buf)
	}
	r.ops, r.requests = append(r.ops, op), append(r.requests, engine.Request{})
	return i
}

func (r *round) start(i int, random *rand.Rand) {
	switch op := r.ops[i]; op.action {
	case doSend:
		r.requests[i] = engine.Isend(r.c, op.peer, op.tag, op.buf)
	case doIssend:
		r.requests[i] = engine.Issend(r.c, op.peer, op.tag, op.buf)
	case doReceive:
		r.requests[i] = engine.Irecv(r.c, op.peer, op.tag, op.buf)
	case doCancel:
		r.ops[op.target].cancelled = true
		r.requests[op.target].Cancel()
	case doTest:
		if request := r.requests[op.target]; request != (engine.Request{}) {
			if status, done, err := request.Test(); done {
				r.ended(op.target, status, err)
			}
		}
	case doDither:
		dither(random)
	}
}

func (r *round) wait(i int) {
	status, err := r.requests[i].Wait(r.t.ctx)
	r.ended(i, status, err)
}

// ended checks an operation's buffer, and at once blanks it: a late read by the
// engine then spoils a message, and a late write shows at the end of the round.
func (r *round) ended(i int, status engine.Status, err error) {
	t, op := r.t, &r.ops[i]
	r.requests[i] = engine.Request{}
	switch {
	case errors.Is(err, engine.ErrCanceled) && op.action == doReceive:
		op.outcome.withdrawn = op.cancelled
		return
	case errors.Is(err, engine.ErrCanceled) && op.cancelled:
	case op.action == doReceive:
		got := message{status.Source, status.Tag, status.Count}
		op.succeeded, op.outcome.matched, op.outcome.got = true, true, got
		t.received(op.guarded, status, err, got)
		r.received++
	default:
		t.ok(err)
		op.succeeded = true
	}
	blank(op.buf)
}

// agreeOnMessages settles the cancels, and returns the messages that this rank must get.
func (r *round) agreeOnMessages(scripts [][]step) (due []message) {
	retracted := 0
	for i := range r.ops {
		op := &r.ops[i]
		if op.cancelled && r.requests[i] != (engine.Request{}) {
			r.wait(i)
		}
		if op.cancelled && !op.succeeded {
			retracted |= 1 << i
		}
	}
	for peer := range scripts {
		r.t.tell(peer, retracted)
	}
	for source, script := range scripts {
		retracted := r.t.hear(source)
		for i, s := range script {
			if s.isSend() && s.peer == r.c.Rank() && retracted&(1<<i) == 0 {
				due = append(due, message{source, s.tag, s.size})
			}
		}
	}
	return due
}

// receiveAll keeps one wildcard posted, behind the script's receives, for what they leave.
func (r *round) receiveAll(count int) {
	for last := -1; r.received < count; {
		if last < 0 || r.requests[last] == (engine.Request{}) {
			last = r.prepare(step{action: doReceive, peer: engine.AnySource, tag: engine.AnyTag, size: longest})
			r.start(last, nil)
		}
		i, status, err := engine.WaitAny(r.t.ctx, r.requests)
		if r.t.ctx.Err() != nil {
			r.t.Fatalf("only %d of %d messages arrived", r.received, count)
		}
		r.ended(i, status, err)
	}
}

func (r *round) transcript() string {
	var text strings.Builder
	names := []string{"Isend", "Issend", "Irecv"}
	for i, op := range r.ops {
		if !slices.Contains([]action{doSend, doIssend, doReceive}, op.action) {
			continue
		}
		fmt.Fprintf(&text, "%2d %s(peer %d, tag %d, %d bytes) cancelled=%t pending=%t succeeded=%t", i, names[op.action],
			op.peer, op.tag, op.size, op.cancelled, r.requests[i] != engine.Request{}, op.succeeded)
		if op.outcome.matched {
			fmt.Fprintf(&text, " got %+v", op.outcome.got)
		}
		text.WriteByte('\n')
	}
	return text.String()
}
