package sim

import (
	"bytes"
	"context"
	"crypto/subtle"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
)

// A joint is what the ranks of a collective call have in common.
type joint struct {
	form       form
	group      *group
	root, size int // root is a rank of the world
}

// A form is one kind of collective.
type form struct {
	name string
	// prepare fills the buffers, and returns the algorithm and what it must leave in t.result.
	prepare func(t *turn) (algorithm func(collective.Group) error, want []byte)
}

var (
	barrier = form{"Barrier", (*turn).barrier}
	forms   = []form{
		barrier, {"Bcast", (*turn).bcast}, {"Reduce", (*turn).reduce}, {"Allreduce", (*turn).allreduce},
		{"Gather", (*turn).gather}, {"Allgather", (*turn).allgather}, {"Scatter", (*turn).scatter}, {"Alltoall", (*turn).alltoall},
		{"Scan", (*turn).scan}, {"Exscan", (*turn).exscan}, {"ReduceScatter", (*turn).reduceScatter}, {"AlltoallInto", (*turn).alltoallInto},
	}
)

// A turn is one rank's part in a collective.
type turn struct {
	*rank
	joint
	call    *pending
	buffers []*buffer
	result  []byte
	// counts are the lengths of the parts, by rank of the group, as told and as they are.
	counts, lengths []int
}

func (r *rank) beginCollective(name string, g *group) *pending {
	s := g.seats[r.id]
	s.rounds++
	r.promised = 0
	return r.begin(name, collectiveCall, half{group: g, tag: s.rounds})
}

// collective makes a call. One that has a patience is sometimes invalid instead.
func (r *rank) collective(j joint, patience time.Duration) error {
	p := r.beginCollective(j.form.name, j.group)
	t := &turn{rank: r, joint: j, call: p}
	algorithm, want := j.form.prepare(t)
	var invalid error
	if patience > 0 && r.chance(20) {
		invalid = errs.ErrInvalid
		r.markCanceled(p)
	}
	r.blocking(patience, []*pending{p}, func(ctx context.Context) {
		t.conclude(want, p.comm().Collective(ctx, invalid, collective.Named(j.form.name), algorithm))
	})
	return p.err
}

func (t *turn) conclude(want []byte, err error) {
	if err == nil && t.alive() && (!bytes.Equal(t.result, want) || !slices.Equal(t.counts, t.lengths)) {
		t.fail("%v has the wrong result", t.call.call)
	}
	for _, b := range t.buffers {
		b.reclaim()
	}
	t.end(t.call, nil, err)
}

// start makes a call that does not block, and returns the wait for it.
func (r *rank) start(j joint) (wait func(patience time.Duration)) {
	p := r.beginCollective("non-blocking "+j.form.name, j.group)
	t := &turn{rank: r, joint: j, call: p}
	algorithm, want := j.form.prepare(t)
	p.started, p.request = true, p.comm().StartCollective(nil, collective.Named(j.form.name), algorithm)
	return func(patience time.Duration) {
		r.blocking(patience, []*pending{p}, func(ctx context.Context) {
			if r.chance(30) {
				r.process.Await(p.request.Done(), ctx.Done())
			}
			_, err := p.request.Wait(ctx)
			if gaveUp(err) {
				p.request.Cancel()
				_, err = p.request.Wait(context.Background())
			}
			t.conclude(want, err)
		})
	}
}

// beside makes a blocking call while others are pending, and then waits for those in any order.
func (r *rank) beside(started []joint, j joint, patience time.Duration) {
	var waits []func(time.Duration)
	for _, s := range started {
		waits = append(waits, r.start(s))
		r.process.pause(r.upTo(20 * time.Microsecond))
	}
	r.random.Shuffle(len(waits), func(i, k int) { waits[i], waits[k] = waits[k], waits[i] })
	if len(waits) > 0 && r.chance(50) {
		waits[0](patience)
		waits, patience = waits[1:], 0
	}
	_ = r.collective(j, patience)
	for _, wait := range waits {
		wait(0)
	}
}

// overlapping begins a second collective, in another thread, while the first may be running.
func (r *rank) overlapping(first, second joint, patience time.Duration) {
	done, running := make(chan struct{}), true
	r.process.spawn(r.upTo(20*time.Microsecond), func() {
		defer close(done)
		if running {
			r.saw(overlapped)
		}
		_ = r.collective(second, patience)
	})
	_ = r.collective(first, 0)
	running = false
	r.process.Await(done, nil)
}

func (r *rank) barrier(g *group) error { return r.collective(joint{form: barrier, group: g}, 0) }

func (t *turn) lend(size int, writable bool) []byte {
	b := t.process.lend(size, writable, t.chance(25))
	t.buffers = append(t.buffers, b)
	return b.bytes
}

func (t *turn) lendCopy(text []byte, writable bool) []byte {
	b := t.lend(len(text), writable)
	copy(b, text)
	return b
}

// join is the call's collective.Result.
func (t *turn) join(lengths []int, total int) ([]byte, error) {
	t.result, t.counts = t.lend(total, true), slices.Clone(lengths)
	return t.result, nil
}

func (t *turn) isRoot() bool  { return t.id == t.root }
func (t *turn) ownRank() int  { return t.group.seats[t.id].rank }
func (t *turn) rootRank() int { return t.group.seats[t.root].rank }

// whole is a rank's buffer in a call whose buffers have one length.
func (t *turn) whole(id int) []byte { return t.ranks[id].text(t.call.tag, t.size) }

// piece is what one rank has for another, in a call whose parts differ in length.
func (t *turn) piece(from, to int) []byte {
	size := min(t.size, maxLength/len(t.group.members))
	lengths := [...]int{size, size / 3, size, 0, size - size/8}
	return t.ranks[from].text(t.call.tag+8*to, lengths[(t.call.tag+from+2*to)%len(lengths)])
}

// piecesFor returns the result of a call that joins what some ranks have for another.
func (t *turn) piecesFor(to int, from ...int) (joined []byte) {
	for _, id := range from {
		joined, t.lengths = append(joined, t.piece(id, to)...), append(t.lengths, len(t.piece(id, to)))
	}
	return joined
}

// ownPieces lends what this rank has for each rank of the group.
func (t *turn) ownPieces() func(rank int) []byte {
	var pieces [][]byte
	for _, id := range t.group.members {
		pieces = append(pieces, t.lendCopy(t.piece(t.id, id), false))
	}
	return func(rank int) []byte { return pieces[rank] }
}

func xor(acc, in []byte) { subtle.XORBytes(acc, acc, in) }

// op may be cut into elements on most ranks, and so on all or only on some.
func (t *turn) op() collective.Op {
	return collective.Op{Combine: xor, Unit: oneOf(t.scheduler, 0, 1, 1, 1, 1, 1, 1, 1)}
}

func (t *turn) combined() []byte { return t.combinedBelow(len(t.group.members)) }

func (t *turn) combinedBelow(rank int) []byte {
	sum := make([]byte, t.size)
	for _, id := range t.group.members[:rank] {
		xor(sum, t.whole(id))
	}
	return sum
}

func (t *turn) barrier() (func(collective.Group) error, []byte) { return collective.Barrier, nil }

func (t *turn) bcast() (func(collective.Group) error, []byte) {
	t.call.partial, t.result = true, t.lendCopy(t.whole(t.id), !t.isRoot())
	return func(g collective.Group) error { return collective.Bcast(g, t.rootRank(), t.result) }, t.whole(t.root)
}

func (t *turn) reduce() (algorithm func(collective.Group) error, want []byte) {
	t.call.partial, t.result, want = !t.isRoot(), t.lendCopy(t.whole(t.id), t.isRoot()), t.whole(t.id)
	if t.isRoot() {
		want = t.combined()
	}
	return func(g collective.Group) error { return collective.Reduce(g, t.rootRank(), t.result, t.op()) }, want
}

func (t *turn) allreduce() (func(collective.Group) error, []byte) {
	t.result = t.lendCopy(t.whole(t.id), true)
	return func(g collective.Group) error { return collective.Allreduce(g, t.result, t.op()) }, t.combined()
}

func (t *turn) gather() (algorithm func(collective.Group) error, want []byte) {
	if t.call.partial = !t.isRoot(); t.isRoot() {
		want = t.piecesFor(t.root, t.group.members...)
	}
	out := t.lendCopy(t.piece(t.id, t.root), false)
	return func(g collective.Group) error { return collective.Gather(g, t.rootRank(), out, t.join) }, want
}

func (t *turn) allgather() (func(collective.Group) error, []byte) {
	out := t.lendCopy(t.piece(t.id, 0), false)
	return func(g collective.Group) error { return collective.Allgather(g, out, t.join) }, t.piecesFor(0, t.group.members...)
}

func (t *turn) scatter() (func(collective.Group) error, []byte) {
	var out func(int) []byte
	if t.call.partial = true; t.isRoot() {
		out = t.ownPieces()
	}
	return func(g collective.Group) error { return collective.Scatter(g, t.rootRank(), out, t.join) }, t.piecesFor(t.id, t.root)
}

func (t *turn) alltoall() (func(collective.Group) error, []byte) {
	out := t.ownPieces()
	return func(g collective.Group) error { return collective.Alltoall(g, out, t.join) }, t.piecesFor(t.id, t.group.members...)
}

func (t *turn) scan() (func(collective.Group) error, []byte) {
	t.call.partial, t.result = true, t.lendCopy(t.whole(t.id), true)
	return func(g collective.Group) error { return collective.Scan(g, t.result, t.op()) }, t.combinedBelow(t.ownRank() + 1)
}

func (t *turn) exscan() (func(collective.Group) error, []byte) {
	t.call.partial, t.result = true, t.lendCopy(t.whole(t.id), true)
	return func(g collective.Group) error { return collective.Exscan(g, t.result, t.op()) }, t.combinedBelow(t.ownRank())
}

// reduceScatter gives the later ranks the longer parts.
func (t *turn) reduceScatter() (func(collective.Group) error, []byte) {
	ranks, buf := len(t.group.members), t.lendCopy(t.whole(t.id), true)
	starts := make([]int, ranks+1)
	for rank := range starts {
		starts[rank] = t.size * rank * rank / (ranks * ranks)
	}
	from, to := starts[t.ownRank()], starts[t.ownRank()+1]
	t.result = buf[from:to]
	return func(g collective.Group) error { return collective.ReduceScatter(g, buf, starts, t.op()) }, t.combined()[from:to]
}

func (t *turn) alltoallInto() (func(collective.Group) error, []byte) {
	out, want := t.ownPieces(), t.piecesFor(t.id, t.group.members...)
	rest, _ := t.join(t.lengths, len(want)) // which never fails
	var in [][]byte
	for _, length := range t.lengths {
		in, rest = append(in, rest[:length]), rest[length:]
	}
	return func(g collective.Group) error {
		return collective.AlltoallInto(g, out, func(rank int) []byte { return in[rank] })
	}, want
}
