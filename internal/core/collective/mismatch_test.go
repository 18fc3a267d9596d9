package collective

import (
	"bytes"
	"crypto/subtle"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tryst/tryst/internal/core/errs"
)

// A lockstep runs ranks as coroutines, one at a time, so it sees a deadlock without a clock.
// It is as unhelpful as an engine may be: word of a failure spreads only when no rank can
// move, and a rank that has succeeded leaves at once.
type lockstep struct {
	ranks    []*lockstepRank
	buffered int // the longest message whose send does not wait for its receive
	moves    int
	broken   bool
}

type lockstepRank struct {
	*lockstep
	rank         int
	call         Call
	nodes        Nodes
	inbox        [][]*letter // by source
	buf, scratch []byte
	pause        func(struct{}) bool
	done         bool
	err          error
	messages     int
}

type letter struct {
	bytes []byte
	taken bool
}

var (
	errDeadlock = errors.New("it waits for ever")
	errLeft     = errors.New("it needs a rank that has succeeded and left")
)

const longestTried = 2*Long + 8

func newLockstep(nodeOf []uint64) *lockstep {
	l := new(lockstep)
	for rank, node := range nodeOf {
		l.ranks = append(l.ranks, &lockstepRank{
			lockstep: l, rank: rank, nodes: Nodes{Own: node}, inbox: make([][]*letter, len(nodeOf)),
			buf: make([]byte, longestTried), scratch: make([]byte, 2*longestTried),
		})
	}
	l.run(func(_ *lockstepRank, g Group) error { return g.learnNodes() })
	return l
}

func (r *lockstepRank) Scratch(size int) []byte { return r.scratch[:size:size] }

func (r *lockstepRank) Mappable([]byte) bool { return r.rank%2 == 1 }

func (r *lockstepRank) Swap(dst int, out []byte, src int, in []byte) error {
	return r.Step([]Part{{Rank: dst, Bytes: out}}[:min(dst+1, 1)], []Part{{Rank: src, Bytes: in}}[:min(src+1, 1)])
}

func (r *lockstepRank) hasLeft() bool { return r.done && r.err == nil }

func (r *lockstepRank) Step(sends, recvs []Part) error {
	r.messages, r.moves = r.messages+len(sends), r.moves+1
	letters := make([]letter, len(sends))
	for i, part := range sends {
		letters[i].bytes = part.Bytes
		if len(part.Bytes) <= r.buffered {
			letters[i] = letter{bytes: slices.Clone(part.Bytes), taken: true}
		}
		inbox := r.ranks[part.Rank].inbox
		inbox[r.rank] = append(inbox[r.rank], &letters[i])
	}
	refused := slices.ContainsFunc(sends, func(p Part) bool { return r.ranks[p.Rank].hasLeft() })
	for recvs = slices.Clone(recvs); ; {
		var err error
		recvs, err = r.receive(recvs)
		switch {
		case err != nil:
			return err
		case refused || slices.ContainsFunc(recvs, func(p Part) bool { return r.ranks[p.Rank].hasLeft() }):
			return errLeft
		case len(recvs) == 0 && !slices.ContainsFunc(letters, func(l letter) bool { return !l.taken }):
			return nil
		case !r.pause(struct{}{}):
			if r.broken {
				return errs.ErrMismatch
			}
			return errDeadlock
		}
	}
}

// receive takes the messages that have come, and returns the parts that still wait.
func (r *lockstepRank) receive(recvs []Part) (waiting []Part, err error) {
	waiting = recvs[:0]
	for _, part := range recvs {
		if len(r.inbox[part.Rank]) == 0 {
			waiting = append(waiting, part)
			continue
		}
		l := r.inbox[part.Rank][0]
		r.inbox[part.Rank], l.taken = r.inbox[part.Rank][1:], true
		r.moves++
		copy(part.Bytes, l.bytes)
		if len(l.bytes) != len(part.Bytes) {
			return nil, OtherLength(part.Rank, len(l.bytes), len(part.Bytes))
		}
	}
	return waiting, nil
}

// run leaves each rank's outcome in its err.
func (l *lockstep) run(call func(*lockstepRank, Group) error) {
	var resumes []func() (struct{}, bool)
	for _, r := range l.ranks {
		clear(r.inbox)
		r.done, r.err, r.messages = false, nil, 0
		resume, stop := iter.Pull(func(pause func(struct{}) bool) {
			defer r.call.End()
			r.pause = pause
			r.err = call(r, r.call.Begin(r, r.rank, len(l.ranks), &r.nodes))
			r.done = true
			l.moves++
		})
		defer stop()
		resumes = append(resumes, resume)
	}
	for before := -1; l.moves != before; {
		before = l.moves
		for _, resume := range resumes {
			resume()
		}
	}
	l.broken = slices.ContainsFunc(l.ranks, func(r *lockstepRank) bool { return errors.Is(r.err, errs.ErrMismatch) })
}

// A form is a collective whose ranks must agree on a length.
type form struct {
	name string
	unit int
}

var forms = []form{{"Bcast", 0}, {"Reduce", 0}, {"Reduce", 1}, {"Allreduce", 0}, {"Allreduce", 1}}

// A trial is one call, in which the ranks may have any lengths.
type trial struct {
	form
	root, buffered int
	lengths        []int
	// forged makes data of a header's size look like the header of a call of this length.
	forged int
}

var noise = func() []byte {
	b := make([]byte, 2*longestTried)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // which never fails
	return b
}()

func (tr trial) input(rank int) []byte {
	if tr.lengths[rank] == headerSize && tr.forged > 0 {
		return new(Call).newHeader(tr.forged, rank)
	}
	return noise[rank:][:tr.lengths[rank]]
}

func xor(acc, in []byte) { subtle.XORBytes(acc, acc, in) }

// fault runs a trial, and returns what is wrong with its outcome.
func (l *lockstep) fault(tr trial) error {
	l.buffered = tr.buffered
	l.run(func(r *lockstepRank, g Group) error {
		r.buf = append(r.buf[:0], tr.input(r.rank)...)
		switch tr.name {
		case "Bcast":
			return Bcast(g, tr.root, r.buf)
		case "Reduce":
			return Reduce(g, tr.root, r.buf, Op{Combine: xor, Unit: tr.unit})
		}
		return Allreduce(g, r.buf, Op{Combine: xor, Unit: tr.unit})
	})
	agree := slices.Min(tr.lengths) == slices.Max(tr.lengths)
	var combined []byte
	if agree {
		combined = make([]byte, tr.lengths[0])
		for rank := range l.ranks {
			xor(combined, tr.input(rank))
		}
	}
	for _, r := range l.ranks {
		want := combined
		switch {
		case r.err != nil && (agree || !errors.Is(r.err, errs.ErrMismatch)):
			return fmt.Errorf("rank %d: %w", r.rank, r.err)
		case r.err != nil:
			continue
		case tr.name == "Bcast":
			want = tr.input(tr.root)
		case tr.name == "Reduce" && r.rank != tr.root:
			want = tr.input(r.rank)
		case !agree:
			return fmt.Errorf("rank %d succeeds with a result that cannot exist", r.rank)
		}
		if !bytes.Equal(r.buf, want) {
			return fmt.Errorf("rank %d succeeds with the wrong bytes", r.rank)
		}
	}
	if !agree && !l.broken {
		return errors.New("no rank finds the mismatch")
	}
	return nil
}

// layouts puts the ranks on one node, on one each, on two in turn, and on one large node and several small ones.
func layouts(size int) (all [][]uint64) {
	for _, node := range []func(rank int) int{
		func(int) int { return 0 },
		func(rank int) int { return rank },
		func(rank int) int { return rank % 2 },
		func(rank int) int { return min(rank/2, 3) },
	} {
		nodeOf := make([]uint64, size)
		for rank := range nodeOf {
			nodeOf[rank] = uint64(node(rank))
		}
		all = append(all, nodeOf)
	}
	return all
}

// eachLayout runs test on every layout of 2 to 20 ranks, and of a few more.
func eachLayout(t *testing.T, test func(size int, random *rand.Rand, try func(trial))) {
	sizes := []int{33, 65}
	for size := 2; size <= 20; size++ {
		sizes = append(sizes, size)
	}
	slices.Sort(sizes)
	if testing.Short() {
		sizes = []int{2, 3, 9}
	}
	random := rand.New(rand.NewPCG(3, 0))
	for _, size := range sizes {
		for _, nodeOf := range layouts(size) {
			l := newLockstep(nodeOf)
			test(size, random, func(tr trial) {
				tr.buffered = []int{-1, 8 << 10, math.MaxInt}[random.IntN(3)]
				if err := l.fault(tr); err != nil {
					t.Fatalf("nodes %v, %+v: %v", nodeOf, tr, err)
				}
			})
		}
	}
}

// awkwardPairs are lengths that are easily taken for each other.
func awkwardPairs(size int) [][2]int {
	block := (Long + size - 1) / size
	return [][2]int{
		{0, 1}, {0, Long}, {1, Long}, {Long - 1, Long}, {headerSize, 8}, {headerSize, Long},
		{block, block * size}, {2 * block, block * size}, // a short buffer is as long as one block, or two
		{Long, Long + 1}, {Long, 2 * Long}, // most blocks agree, or one is as long as two
	}
}

// TestLengthsThatDifferGiveErrMismatch tries every form and pair of lengths on every layout. The
// root and the odd ranks are drawn.
func TestLengthsThatDifferGiveErrMismatch(t *testing.T) {
	eachLayout(t, func(size int, random *rand.Rand, try func(trial)) {
		for _, f := range forms {
			for _, pair := range awkwardPairs(size) {
				for usual := range pair {
					root := random.IntN(size)
					for _, odd := range [][]int{{root}, {random.IntN(size)}, random.Perm(size)[:1+random.IntN(size-1)]} {
						lengths := slices.Repeat([]int{pair[usual]}, size)
						for _, rank := range odd {
							lengths[rank] = pair[1-usual]
						}
						try(trial{form: f, root: root, lengths: lengths})
					}
				}
			}
		}
	})
}

// TestAnyRankMayBeTheOddOne gives each rank in turn a length on the other side of Long. Up
// to 10 ranks it does so for every root.
func TestAnyRankMayBeTheOddOne(t *testing.T) {
	eachLayout(t, func(size int, random *rand.Rand, try func(trial)) {
		roots := random.Perm(size)
		if size > 10 {
			roots = roots[:1]
		}
		for _, root := range roots {
			for odd := range size {
				for _, f := range forms {
					pair, usual := [2]int{headerSize, Long}, random.IntN(2)
					lengths := slices.Repeat([]int{pair[usual]}, size)
					lengths[odd] = pair[1-usual]
					try(trial{form: f, root: root, lengths: lengths, forged: Long * random.IntN(2)})
				}
			}
		}
	})
}

func TestLengthsThatAgreeSucceedEvenIfDataLooksLikeAHeader(t *testing.T) {
	eachLayout(t, func(size int, random *rand.Rand, try func(trial)) {
		for _, f := range forms {
			for _, length := range []int{0, headerSize, Long - 1, Long} {
				try(trial{form: f, root: random.IntN(size), lengths: slices.Repeat([]int{length}, size)})
			}
			for _, forged := range []int{headerSize, Long} {
				try(trial{form: f, root: random.IntN(size), lengths: slices.Repeat([]int{headerSize}, size), forged: forged})
			}
		}
	})
}

func TestShortCallsSendNothingButTheirData(t *testing.T) {
	const size = 16
	l := newLockstep(layouts(size)[1])
	for name, want := range map[string]int{"Bcast": size - 1, "Reduce": size - 1, "Allreduce": size * 4} {
		for _, length := range []int{0, 8, headerSize, Long - 1} {
			err := l.fault(trial{form: form{name, 1}, root: 3, lengths: slices.Repeat([]int{length}, size)})
			messages := 0
			for _, r := range l.ranks {
				messages += r.messages
			}
			if err != nil || messages != want {
				t.Errorf("%s of %d bytes takes %d messages, want %d (%v)", name, length, messages, want, err)
			}
		}
	}
}

func TestOpsWithDifferentUnitsSeeWholeBuffers(t *testing.T) {
	l := newLockstep(make([]uint64, 3))
	l.run(func(r *lockstepRank, g Group) error {
		return Allreduce(g, r.buf[:Long], Op{Unit: 4 << (r.rank % 2), Combine: func(acc, _ []byte) {
			if len(acc) != Long {
				t.Errorf("rank %d's op sees %d bytes", r.rank, len(acc))
			}
		}})
	})
	for _, r := range l.ranks {
		if r.err != nil {
			t.Errorf("rank %d: %v", r.rank, r.err)
		}
	}
}
