package sim

import (
	"context"
	"errors"
	"flag"
	"math/bits"
	"slices"
	"testing"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/rendezvous"
)

var largeSize = flag.Int("ranks", 512, "the size of the large job")

// A largeJob makes its calls outside the history, which the model would take too long over.
type largeJob struct {
	*job
	t *testing.T
}

func (j largeJob) comm(r *rank) *core.Comm { return j.world().seats[r.id].comm }

func (j largeJob) living() (ranks []*rank) {
	return slices.DeleteFunc(slices.Clone(j.ranks), func(r *rank) bool { return !r.alive() })
}

func (j largeJob) dead() (ids []int) {
	for _, r := range j.ranks {
		if !r.alive() {
			ids = append(ids, r.id)
		}
	}
	return ids
}

// phase runs f on every living rank, while the victims die at random points of its traffic.
func (j largeJob) phase(name string, victims []*rank, f func(*rank)) {
	j.t.Helper()
	records := j.records
	for _, victim := range victims {
		j.light(2*j.size, func() { victim.die(false) })
	}
	j.everywhere(func(r *rank) {
		defer r.mustEnd(name)()
		f(r)
	})
	if j.failure != nil {
		j.t.Fatalf("%s: %v", name, j.failure)
	}
	if slices.ContainsFunc(victims, (*rank).alive) {
		j.t.Fatalf("%s ended before its victims had died", name)
	}
	dead, links := j.dead(), 0
	j.everywhere(func(r *rank) {
		if known := j.comm(r).Failed(); !slices.Equal(known, dead) {
			j.fail("rank %d knows of the deaths %v, and not of %v", r.id, known, dead)
		}
		links = max(links, len(r.process.links))
	})
	// Each communicator's overlay has two links for each power of two, and they are replaced.
	if limit := 8 * bits.Len(uint(j.size-1)); j.failure != nil || links > limit {
		j.t.Fatalf("after %s: %v, and a rank has made %d links, of %d allowed", name, j.failure, links, limit)
	}
	j.t.Logf("%s: %d dead, %d records a rank, at most %d links a rank", name, len(dead), (j.records-records)/j.size, links)
}

// anyLiving returns some living ranks, never the last one, which revokes.
func (j largeJob) anyLiving(n int) (ranks []*rank) {
	living := j.living()
	for range n {
		ranks = append(ranks, oneOf(j.scheduler, living[:len(living)-1]...))
	}
	return ranks
}

func TestLargeJobOutlivesManyDeaths(t *testing.T) {
	skipUnderRace(t)
	j := largeJob{newJob(newScheduler(*first, nil), plain(*largeSize, rendezvous.Auto, shm, tcp, rdma)), t}
	j.tail, j.turn = 5, 400
	j.start(func(*rank) {})
	j.finish()
	j.phase("start-up", nil, func(*rank) {})

	// A whole node goes at once. Then so do the ranks that were to close the ring over it.
	const node = 32
	block := j.size / 3
	for _, r := range slices.Concat(j.ranks[block:block+node], j.anyLiving(6)) {
		r.die(false)
	}
	j.phase("the repair", append(j.anyLiving(4), j.ranks[block-1], j.ranks[block+node]), func(*rank) {})

	j.phase("Revoke", append(j.anyLiving(2), j.ranks[0], j.ranks[j.size-2]), func(r *rank) {
		if r.id == j.size-1 {
			j.comm(r).Revoke()
		}
		_, err := j.comm(r).Recv(context.Background(), r.id, 0, core.Buffer{}, core.Caller{})
		if r.alive() && !errors.Is(err, errs.ErrRevoked) {
			j.fail("rank %d's receive gave %v", r.id, err)
		}
	})

	// The lowest living ranks lead an agreement, so they are among its victims.
	j.phase("Agree", append(j.anyLiving(2), j.living()[:2]...), func(r *rank) {
		if ok, err := j.comm(r).Agree(context.Background(), r.id != j.size-1); r.alive() && (ok || err != nil) {
			j.fail("rank %d's Agree gave %v, %v", r.id, ok, err)
		}
	})

	var members []int
	shrunk := make([]*core.Comm, j.size)
	shrink := func(r *rank) {
		comm, err := j.comm(r).Shrink(context.Background())
		if !r.alive() {
			return
		}
		if err == nil && members == nil {
			members = membersOf(comm)
		}
		if shrunk[r.id] = comm; err != nil || !slices.Equal(membersOf(comm), members) || members[comm.Rank()] != r.id {
			j.fail("rank %d's Shrink gave another group than the first to return, or the error %v", r.id, err)
		}
	}
	deadBefore := j.dead()
	j.phase("Shrink", append(j.anyLiving(2), j.living()[:2]...), shrink)
	if !slices.IsSorted(members) || slices.ContainsFunc(deadBefore, func(id int) bool { return slices.Contains(members, id) }) {
		t.Fatalf("Shrink gave %v after the deaths %v", members, deadBefore)
	}

	members = nil
	j.phase("Shrink with no deaths", nil, shrink)
	if len(members) != len(j.living()) {
		t.Fatalf("Shrink gave %d ranks, and %d are alive", len(members), len(j.living()))
	}
	j.phase("a Barrier of the survivors", nil, func(r *rank) {
		if err := shrunk[r.id].Collective(context.Background(), nil, nil, collective.Barrier); err != nil {
			j.fail("rank %d: %v", r.id, err)
		}
	})
	if err := j.end(); err != nil {
		t.Fatal(err)
	}
}
