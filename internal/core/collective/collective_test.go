package collective

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tryst/tryst/internal/core/errs"
)

// A fabric runs ranks as goroutines. It buffers nothing, so an algorithm that relied on
// buffering would hang.
type fabric struct {
	nodeOf []uint64
	pipes  [][]chan []byte // by source and destination
	ranks  []*testRank
}

type testRank struct {
	*fabric
	rank                 int
	call                 Call
	nodes                Nodes
	steps, sent, offNode int // sent and offNode count bytes
}

func newFabric(nodeOf []uint64) *fabric {
	f := &fabric{nodeOf: nodeOf}
	for rank, node := range nodeOf {
		pipes := make([]chan []byte, len(nodeOf))
		for i := range pipes {
			pipes[i] = make(chan []byte)
		}
		f.pipes, f.ranks = append(f.pipes, pipes), append(f.ranks, &testRank{fabric: f, rank: rank, nodes: Nodes{Own: node}})
	}
	return f
}

func (r *testRank) Scratch(size int) []byte { return bytes.Repeat([]byte{0xee}, size) }

func (r *testRank) Mappable([]byte) bool { return r.rank%2 == 1 }

func (r *testRank) Swap(dst int, out []byte, src int, in []byte) error {
	return r.Step([]Part{{Rank: dst, Bytes: out}}[:min(dst+1, 1)], []Part{{Rank: src, Bytes: in}}[:min(src+1, 1)])
}

func (r *testRank) Step(sends, recvs []Part) error {
	r.steps++
	var busy sync.WaitGroup
	failures := make([]error, len(r.ranks))
	posted := slices.Clone(recvs) // the receivers write to recvs
	for peer := range r.ranks {
		involves := func(p Part) bool { return p.Rank == peer }
		if slices.ContainsFunc(sends, involves) {
			busy.Go(func() { r.sendTo(peer, sends) })
		}
		if slices.ContainsFunc(posted, involves) {
			busy.Go(func() { failures[peer] = r.recvFrom(peer, recvs) })
		}
	}
	busy.Wait()
	for _, part := range sends {
		if r.sent += len(part.Bytes); r.nodeOf[part.Rank] != r.nodeOf[r.rank] {
			r.offNode += len(part.Bytes)
		}
	}
	return errors.Join(failures...)
}

func (r *testRank) sendTo(peer int, sends []Part) {
	for _, part := range sends {
		if part.Rank == peer {
			r.pipes[r.rank][peer] <- slices.Clone(part.Bytes)
		}
	}
}

func (r *testRank) recvFrom(peer int, recvs []Part) (err error) {
	for i := range recvs {
		if recvs[i].Rank != peer {
			continue
		}
		switch message := <-r.pipes[peer][r.rank]; {
		case recvs[i].AnyLength:
			recvs[i].Bytes = message
		case len(message) != len(recvs[i].Bytes):
			err = errs.ErrMismatch
		default:
			copy(recvs[i].Bytes, message)
		}
	}
	return err
}

func (f *fabric) run(t *testing.T, call func(g Group) error) {
	var running sync.WaitGroup
	for _, r := range f.ranks {
		r.steps, r.sent, r.offNode = 0, 0, 0
		running.Go(func() {
			defer r.call.End()
			if err := call(r.call.Begin(r, r.rank, len(f.ranks), &r.nodes)); err != nil {
				t.Errorf("nodes %v, rank %d: %v", f.nodeOf, r.rank, err)
			}
		})
	}
	running.Wait()
}

func (f *fabric) most(figure func(*testRank) int) (most int) {
	for _, r := range f.ranks {
		most = max(most, figure(r))
	}
	return most
}

func pattern(seed, length int) []byte {
	b := make([]byte, length)
	for i := range b {
		b[i] = byte(seed*37 + i + i>>8)
	}
	return b
}

func add(acc, in []byte) {
	for i := range in {
		acc[i] += in[i]
	}
}

func holds(what string, got, want []byte, err error) error {
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("%s of %d bytes gave the wrong ones", what, len(want))
	}
	return err
}

// someNodes lays out ranks on one node, on one each, or at random.
func someNodes(size int, random *rand.Rand) []uint64 {
	nodeOf, nodes := make([]uint64, size), []uint64{1, 3, 1 << 40}[random.IntN(3)]
	for rank := range nodeOf {
		nodeOf[rank] = random.Uint64N(nodes)
	}
	return nodeOf
}

func TestEqualLengthsOnAnyRanksAndNodes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for trial := range 120 {
		size := 1 + trial%20
		root, length := random.IntN(size), []int{0, 4, 100, Long + 4}[random.IntN(4)]
		units, sum := make([]int, size), make([]byte, length)
		for rank := range size {
			units[rank] = min(random.IntN(3*size), 1) * 4
			add(sum, pattern(rank, length))
		}
		newFabric(someNodes(size, random)).run(t, func(g Group) error {
			own, op := pattern(g.rank, length), Op{Combine: add, Unit: units[g.rank]}
			if op.Unit == 0 {
				op.Combine = func(acc, in []byte) { add(acc[:length], in[:length:len(in)]) } // panics on a part
			}
			spread, all, one, want := slices.Clone(own), slices.Clone(own), slices.Clone(own), own
			if g.rank == root {
				want = sum
			}
			return errors.Join(Barrier(g), Barrier(g),
				holds("Bcast", spread, pattern(root, length), Bcast(g, root, spread)),
				holds("Allreduce", all, sum, Allreduce(g, all, op)),
				holds("Reduce", one, want, Reduce(g, root, one, op)))
		})
	}
}

func TestUnequalLengthsOnAnyRanksAndNodes(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for trial := range 72 {
		size := 1 + trial%24
		root, parts := random.IntN(size), make([][][]byte, size)
		lengths := []int{0, 1, forwardedLimit, forwardedLimit + 1, inlineLimit, inlineLimit + 1}[:1+random.IntN(6)]
		for src := range size {
			for dst := range size {
				parts[src] = append(parts[src], pattern(src*size+dst, lengths[random.IntN(len(lengths))]))
			}
		}
		isColumn := func(result *Parts, dst int, err error) error {
			for src := 0; src < size && err == nil; src++ {
				err = holds("a part", result.Of(src), parts[src][dst], nil)
			}
			return err
		}
		f := newFabric(someNodes(size, random))
		f.run(t, func(g Group) error {
			var result Parts
			if err := Gather(g, root, parts[g.rank][root], result.Make); g.rank != root || err != nil {
				return err
			}
			return isColumn(&result, root, nil)
		})
		f.run(t, func(g Group) error {
			var result Parts
			err := Scatter(g, root, func(rank int) []byte { return parts[g.rank][rank] }, result.Make)
			return holds("Scatter", result.joined, parts[root][g.rank], err)
		})
		f.run(t, func(g Group) error {
			var result Parts
			return isColumn(&result, 0, Allgather(g, parts[g.rank][0], result.Make))
		})
		f.run(t, func(g Group) error {
			var result Parts
			return isColumn(&result, g.rank, Alltoall(g, func(rank int) []byte { return parts[g.rank][rank] }, result.Make))
		})
	}
}

func TestStepsAndBytesStayWithinTheirBounds(t *testing.T) {
	const size, length = 45, 45 * Long / 8
	nodeOf := make([]uint64, size)
	for rank := range nodeOf {
		nodeOf[rank] = uint64(rank)
	}
	f := newFabric(nodeOf)
	calls := map[string]func(g Group, n int) error{
		"Bcast":     func(g Group, n int) error { return Bcast(g, 7, make([]byte, n)) },
		"Reduce":    func(g Group, n int) error { return Reduce(g, 7, make([]byte, n), Op{Combine: add, Unit: 1}) },
		"Allreduce": func(g Group, n int) error { return Allreduce(g, make([]byte, n), Op{Combine: add, Unit: 1}) },
		"Gather":    func(g Group, n int) error { return Gather(g, 7, make([]byte, n/size+1), new(Parts).Make) },
		"Allgather": func(g Group, n int) error { return Allgather(g, make([]byte, n/size+1), new(Parts).Make) },
		"Scatter": func(g Group, n int) error {
			return Scatter(g, 7, func(int) []byte { return make([]byte, n/size+1) }, new(Parts).Make)
		},
		"Alltoall": func(g Group, n int) error {
			return Alltoall(g, func(int) []byte { return make([]byte, n/size+1) }, new(Parts).Make)
		},
	}
	f.run(t, Group.learnNodes)
	for name, call := range calls {
		f.run(t, func(g Group) error { return call(g, 8) })
		if steps := f.most(func(r *testRank) int { return r.steps }); steps > bits.Len(size)+1 {
			t.Errorf("a short %s takes %d steps", name, steps)
		}
		f.run(t, func(g Group) error { return call(g, length) })
		if sent := f.most(func(r *testRank) int { return r.sent }); sent > 2*length {
			t.Errorf("in a %s of %d bytes a rank sends %d", name, length, sent)
		}
	}
}

func TestDataLeavesANodeOnce(t *testing.T) {
	f := newFabric([]uint64{0, 1, 0, 1, 0, 1, 0, 1, 0})
	f.run(t, Group.learnNodes)
	for _, length := range []int{1000, 2 * Long} {
		for crossings, call := range []func(Group) error{
			Barrier,
			func(g Group) error { return Bcast(g, 3, make([]byte, length)) },
			func(g Group) error { return Allreduce(g, make([]byte, length), Op{Combine: add, Unit: 1}) },
		} {
			f.run(t, call)
			total := 0
			for _, r := range f.ranks {
				total += r.offNode
			}
			if total/length != crossings {
				t.Errorf("%d bytes crossed between the nodes, want %d times %d", total, crossings, length)
			}
		}
	}
}

func TestEveryRankLearnsOfTheSameDisagreement(t *testing.T) {
	same := Signature{"Allreduce", "Sum", "a.go:1"}
	for odd, want := range map[Signature]string{
		{"Allreduce", "Sum", "b.go:2"}: "",
		{"Allreduce", "", "b.go:2"}:    "",
		{"Allreduce", "Max", "b.go:2"}: "rank 4 calls Allreduce with Max at b.go:2",
		{"Barrier", "", "b.go:2"}:      "rank 4 calls Barrier at b.go:2",
	} {
		texts := make([]string, 7)
		newFabric(make([]uint64, len(texts))).run(t, func(g Group) error {
			s := same
			if g.rank == 4 {
				s = odd
			}
			disagreement, err := Compare(g, s)
			if disagreement != nil {
				texts[g.rank] = disagreement.Error()
			}
			return err
		})
		if texts = slices.Compact(texts); len(texts) != 1 || !strings.Contains(texts[0], want) ||
			strings.Contains(texts[0], "a.go:1") != (want != "") {
			t.Errorf("%v: got %q", odd, texts)
		}
	}
}

// garbler answers every receive with the same bytes.
type garbler []byte

func (garbler) Scratch(size int) []byte { return make([]byte, size) }

func (garbler) Mappable([]byte) bool { return false }

func (garbler) Swap(int, []byte, int, []byte) error { return nil }

func (g garbler) Step(_, recvs []Part) error {
	for i := range recvs {
		if recvs[i].AnyLength {
			recvs[i].Bytes = g
		}
	}
	return nil
}

func FuzzBundles(f *testing.F) {
	f.Add(new(Call).bundle([]entry{{0, 1, 2, []byte{1, 2}}}), uint8(2), uint8(1))
	f.Add(new(Call).bundle([]entry{{1, 0, 9000, nil}, {2, 0, 0, nil}}), uint8(20), uint8(0))
	f.Fuzz(func(t *testing.T, bundle []byte, size, rank uint8) {
		if rank >= size {
			return
		}
		part := func(int) []byte { return []byte{1} }
		for _, call := range []func(Group) error{
			func(g Group) error { return Gather(g, 0, nil, new(Parts).Make) },
			func(g Group) error { return Scatter(g, 0, part, new(Parts).Make) },
			func(g Group) error { return Allgather(g, nil, new(Parts).Make) },
			func(g Group) error { return Alltoall(g, part, new(Parts).Make) },
		} {
			if err := call(new(Call).Begin(garbler(bundle), int(rank), int(size), new(Nodes))); err != nil && !errors.Is(err, errs.ErrMismatch) {
				t.Error(err)
			}
		}
	})
}
