package planned

// Commit has three stages, each followed by a vote. The two ends compare what they have
// declared (compare.go); each rank measures its links and checks that they can carry
// the load (measure.go, admit.go); and the ends get their memory (route.go).

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
)

// maxChannels may be open on one rank.
const maxChannels = 4096

// refusals are the reasons for which ranks refuse channels together, the gravest first.
var refusals = []error{errs.ErrInvalid, errs.ErrMismatch, errs.ErrLimit}

// A commit is one rank's part in a Commit. Its stages alternate between work under the
// lock and exchanges without it.
type commit struct {
	*Set
	ctx        context.Context
	group      collective.Group
	ends       []*Channel
	with       map[int][]*Channel // the same, by peer, in the order of their names
	bystanders []*Channel
	objection  error // this rank's first, which wraps one of refusals
	refusal    error // what all ranks have settled on
}

// Commit is engine.Comm.Commit.
func (s *Set) Commit(ctx context.Context) error {
	t := &commit{Set: s, ctx: ctx, with: map[int][]*Channel{}}
	err := s.comm.Collective(ctx, nil, collective.Named("Commit"), func(g collective.Group) error {
		t.group = g
		t.locked(t.begin)
		for _, stage := range []func() error{t.compare, t.admit, t.build} {
			if err := stage(); err != nil {
				return err
			}
			if err := t.vote(); err != nil || t.refusal != nil {
				return err
			}
		}
		return nil
	})
	err = cmp.Or(err, t.refusal)
	t.locked(func() { t.finish(err) })
	return err
}

func (t *commit) locked(f func()) {
	t.rank.sched.Lock()
	defer t.rank.host.Unlock()
	f()
}

func (t *commit) object(kind error, format string, args ...any) {
	if t.objection == nil {
		t.objection = fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
	}
}

// begin takes the declared channels, and gives this rank's ends their numbers.
func (t *commit) begin() {
	r, names := t.rank, map[[3]int]bool{}
	open := len(r.linkedChannels())
	for _, ch := range t.declared {
		name := [3]int{ch.plan.Src, ch.plan.Dst, ch.plan.Tag}
		switch flaw := ch.plan.flaw(t.comm.Size()); {
		case ch.leaving: // closed already
			continue
		case flaw != "":
			t.object(errs.ErrInvalid, "rank %d declares %v, but %s", t.comm.Rank(), ch, flaw)
		case names[name]:
			t.object(errs.ErrInvalid, "rank %d declares %v twice", t.comm.Rank(), ch)
		case ch.plan.Src != t.comm.Rank() && ch.plan.Dst != t.comm.Rank():
			t.bystanders = append(t.bystanders, ch)
		case open+len(t.ends) == maxChannels || r.lastID == math.MaxUint32:
			t.object(errs.ErrLimit, "%v does not fit: rank %d can have %d channels open, and 2³² in its life", ch, t.comm.Rank(), maxChannels)
		default:
			t.enrol(ch)
		}
		names[name] = true
	}
	t.declared = nil
	for _, ends := range t.with {
		slices.SortFunc(ends, func(a, b *Channel) int { return a.declaration().compare(b.declaration()) })
	}
}

func (p Plan) flaw(ranks int) string {
	switch {
	case min(p.Src, p.Dst) < 0 || max(p.Src, p.Dst) >= ranks:
		return fmt.Sprintf("the communicator has ranks 0 to %d", ranks-1)
	case p.Src == p.Dst:
		return "its ends must be two ranks"
	case p.Tag < 0 || p.Tag > math.MaxInt32:
		return fmt.Sprintf("tags are 0 to %d", math.MaxInt32)
	case p.Len < 1 || p.Buffers < 1:
		return fmt.Sprintf("Len is %d and Buffers is %d, and both must be 1 at least", p.Len, p.Buffers)
	case p.Period < 0 || p.Deadline < 0:
		return "its Period or Deadline is negative"
	}
	return ""
}

func (t *commit) enrol(ch *Channel) {
	t.rank.lastID++
	ch.id, ch.link, ch.committing = t.rank.lastID, t.comm.Link(ch.peerRank()), true
	ch.linked = !ch.link.departed
	if ch.linked {
		ch.link.channels[ch.id] = ch
	}
	t.channels.Push(&ch.node)
	t.ends, t.with[ch.peerRank()] = append(t.ends, ch), append(t.with[ch.peerRank()], ch)
}

// tellPeers tells each peer something about each channel with it, and returns what each rank has told.
func tellPeers[T any](t *commit, about func(*Channel) T) (told [][]T, err error) {
	out := map[int][]byte{}
	t.locked(func() {
		for rank, ends := range t.with {
			for _, ch := range ends {
				out[rank], _ = binary.Append(out[rank], binary.LittleEndian, about(ch)) // T has a fixed size
			}
		}
	})
	var parts collective.Parts
	if err := collective.Alltoall(t.group.Fresh(), func(rank int) []byte { return out[rank] }, parts.Make); err != nil {
		return nil, err
	}
	told, size := make([][]T, t.comm.Size()), binary.Size(*new(T))
	for rank := range told {
		part := parts.Of(rank)
		told[rank] = make([]T, len(part)/size)
		if n, _ := binary.Decode(part, binary.LittleEndian, told[rank]); n != len(part) {
			return nil, notInCommit(rank)
		}
	}
	return told, nil
}

func notInCommit(rank int) error {
	return fmt.Errorf("%w: rank %d is in another collective than Commit", errs.ErrMismatch, rank)
}

// build gives the ends their memory, and access to each other's.
func (t *commit) build() error {
	t.locked(func() {
		for _, ch := range t.ends {
			if err := ch.allocate(); err != nil {
				t.object(errs.ErrLimit, "%v does not fit on rank %d: %v", ch, t.comm.Rank(), err)
			}
		}
	})
	regions, err := tellPeers(t, func(ch *Channel) wire.Region { return ch.region })
	if err != nil {
		return err
	}
	for _, ch := range t.ends {
		rank := ch.peerRank()
		if len(regions[rank]) != len(t.with[rank]) {
			return notInCommit(rank)
		}
		t.locked(func() {
			ch.chooseRoute(regions[rank][slices.Index(t.with[rank], ch)])
			if !ch.warm() {
				t.object(errs.ErrLimit, "%v does not fit: rank %d %v", ch, t.comm.Rank(), errUnmapped)
			}
		})
	}
	return nil
}

// vote makes the gravest objection, of the lowest rank that has such a one, everyone's refusal.
func (t *commit) vote() error {
	var own []byte
	if t.objection != nil {
		kind := slices.IndexFunc(refusals, func(kind error) bool { return errors.Is(t.objection, kind) })
		own = append([]byte{byte(kind)}, strings.TrimPrefix(t.objection.Error(), refusals[kind].Error())...)
	}
	var parts collective.Parts
	if err := collective.Allgather(t.group.Fresh(), own, parts.Make); err != nil {
		return err
	}
	gravest := len(refusals)
	for rank := range t.comm.Size() {
		switch part := parts.Of(rank); {
		case len(part) == 0:
		case int(part[0]) >= len(refusals):
			return notInCommit(rank)
		case int(part[0]) < gravest:
			gravest = int(part[0])
			t.refusal = fmt.Errorf("%w%s", refusals[gravest], part[1:])
		}
	}
	return nil
}

// finish opens the channels, or if err is set, closes them.
func (t *commit) finish(err error) {
	for _, ch := range t.bystanders {
		if err == nil && !ch.leaving {
			ch.barred = errBystander
		}
	}
	for _, ch := range t.ends {
		ch.committing = false
		switch {
		case err != nil || t.halted != nil:
			ch.bar(ch.barred)
		case errors.Is(ch.barred, errUncommitted):
			ch.barred = nil
		}
		ch.settle()
	}
}
