package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
)

// A job runs programs on a fabric, and keeps their history.
type job struct {
	*fabric
	history
	clock    moment
	ranks    []*rank
	groups   []*group // the first is the world
	blocked  []*blocked
	disabled bool // a fault has occurred
}

// A rank is a process as its program sees it.
type rank struct {
	*job
	*fate
	process   *process
	id        int
	lateness  time.Duration // of its start
	stopStart context.CancelFunc
	inbound   []*call // the messages sent to it; a message's first byte is its index here
}

// blocked is a thread inside a blocking call.
type blocked struct {
	wait
	rank   *rank
	what   string
	cancel func() // nil if the call must end by itself
}

func newJob(s *scheduler, c conditions) *job {
	j := &job{fabric: newFabric(s, c)}
	j.promised = cmp.Or(c.window/2, 64*smallLimit)
	j.envelopes = cmp.Or(c.envelopes, 1_000_000)
	members := make([]int, c.size)
	for id, p := range j.processes {
		members[id] = id
		j.fates = append(j.fates, &fate{died: never})
		j.ranks = append(j.ranks, &rank{job: j, fate: j.fates[id], process: p, id: id})
	}
	j.newGroup("the world", members)
	return j
}

func (j *job) newGroup(name string, members []int) *group {
	g := &group{name: name, members: members, seats: map[int]*seat{}, revoked: never}
	j.groups = append(j.groups, g)
	g.world = j.groups[0]
	for i, id := range members {
		g.seats[id] = &seat{rank: i, leaving: never, left: never, revoked: never}
	}
	return g
}

func (j *job) tick() moment {
	j.clock++
	return j.clock
}

func (j *job) world() *group { return j.groups[0] }

func (r *rank) alive() bool { return r.died == never }

// start brings every rank up, and runs main on it.
func (j *job) start(main func(*rank)) {
	for _, r := range j.ranks {
		ctx, cancel := context.WithCancel(context.Background())
		r.stopStart = cancel
		r.process.spawn(r.lateness+j.about(handshake), func() {
			defer r.mustEnd("start-up")()
			world, err := r.process.engine.Start(ctx, network{r.process})
			if err != nil || !r.alive() {
				r.abandon(err)
				return
			}
			j.world().seats[r.id].comm = world
			r.process.spawn(0, func() { main(r) })
		})
	}
}

func (r *rank) abandon(err error) {
	r.note("rank %d cannot start: %v", r.id, err)
	if !r.disabled && !r.fabric.severed {
		r.fail("rank %d cannot start, though nothing has failed: %v", r.id, err)
	}
	s := r.world().seats[r.id]
	s.leaving, s.left, r.hurried = r.tick(), r.tick(), true
	_ = r.process.engine.Abandon(network{r.process}) // the program has sent nothing
}

// mustEnd declares a call that nothing excuses for hanging. It returns what to call after it.
func (r *rank) mustEnd(what string) func() { return r.enter(&blocked{rank: r, what: what}) }

func (j *job) enter(b *blocked) (leave func()) {
	j.blocked = append(j.blocked, b)
	return func() {
		i := slices.Index(j.blocked, b)
		j.blocked, b.cancel = slices.Delete(j.blocked, i, i+1), nil
	}
}

// withContext runs a call whose context ends after patience, unless that is 0, or when
// the job has stalled. It tells onCancel first.
func (r *rank) withContext(w wait, patience time.Duration, onCancel func(), f func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	b := &blocked{wait: w, rank: r, what: "a cancelled call"}
	b.cancel = func() {
		b.cancel = nil
		onCancel()
		cancel()
		r.process.wakeAwaiters()
	}
	defer r.enter(b)()
	switch {
	case patience < 0:
		b.cancel()
	case patience > 0:
		r.after(patience, func() {
			if b.cancel != nil {
				b.cancel()
			}
		})
	}
	f(ctx)
}

// finish runs until every program has ended. When they wait for each other it notes that,
// for the model to judge, and cancels a call.
func (j *job) finish() {
	for j.settle(); j.failure == nil && len(j.blocked) > 0; j.settle() {
		s := stall{at: j.tick()}
		for _, b := range j.blocked {
			if b.cancel == nil || !b.rank.alive() {
				j.fail("rank %d hangs in %s %v", b.rank.id, b.what, b.calls)
				return
			}
			s.waits = append(s.waits, &b.wait)
		}
		j.note("stall %d: nothing more happens", s.at)
		j.stalls = append(j.stalls, s)
		oneOf(j.scheduler, j.blocked...).cancel()
	}
}

// everywhere runs f on each rank that still has its world, until all have finished.
func (j *job) everywhere(f func(*rank)) {
	for _, r := range j.ranks {
		if s := j.world().seats[r.id]; j.failure == nil && r.alive() && s.comm != nil && s.leaving == never {
			r.process.spawn(j.upTo(time.Millisecond), func() { f(r) })
		}
	}
	j.finish()
}

// conclude lets the programs finish, has every rank review the run, and ends it.
func (j *job) conclude() error {
	j.finish()
	j.fuses = nil
	j.everywhere((*rank).review)
	return j.end()
}

// end closes the job, and returns the verdict on it.
func (j *job) end() error {
	j.everywhere(func(r *rank) { r.close(j.world(), 0) })
	if j.failure == nil {
		j.dismantle()
	}
	if j.history.severed, j.history.cuts = j.fabric.severed, j.fabric.cuts; j.failure == nil {
		if err := j.judge(); err != nil {
			j.fail("%w", err)
		}
	}
	return j.failure
}

// die kills the rank's process, or with inProcess has it call Crash.
func (r *rank) die(inProcess bool) {
	if !r.alive() {
		return
	}
	r.note("rank %d dies", r.id)
	r.died, r.disabled = r.tick(), true
	world := r.world().seats[r.id].comm
	if world == nil || !inProcess {
		for _, l := range r.process.links {
			if l.traits.Maps && !l.fenced {
				r.sharedWith = append(r.sharedWith, l.other.rank)
			}
		}
		r.process.kill()
	}
	r.stopStart()
	r.process.spawn(0, func() {
		defer r.mustEnd("Crash")()
		if world != nil {
			world.Crash()
		}
		r.process.kill()
	})
}

// close closes a communicator. For the world, patience is that of withContext.
func (r *rank) close(g *group, patience time.Duration) {
	s := g.seats[r.id]
	r.note("rank %d closes %s", r.id, g.name)
	s.leaving = min(s.leaving, r.tick())
	s.left = min(s.left, r.tick())
	var err error
	hurried := false
	hurry := func() { hurried, r.hurried, r.disabled = true, r.hurried || g == g.world, true }
	defer r.mustEnd("Close")()
	r.withContext(wait{}, patience, hurry, func(ctx context.Context) { err = s.comm.Close(ctx) })
	r.note("rank %d has closed %s: %v", r.id, g.name, err)
	switch dropped := errors.Is(err, errs.ErrCanceled); {
	case dropped && hurried:
		r.dropped = true
		r.saw(closeDropped)
	case dropped || err != nil && r.alive():
		r.fail("rank %d's Close failed for no reason: %v", r.id, err)
	}
}

// The branches that programs see.
var (
	withdrawalWon  = branch("a withdrawal won")
	withdrawalLost = branch("a withdrawal lost")
	closeDropped   = branch("Close dropped messages")
	limitReported  = branch("a receive gave ErrLimit")
	truncated      = branch("a message was truncated")
	deathReported  = branch("a call failed on a death")
	exitReported   = branch("a call failed on an exit")
	revokeReported = branch("a call failed on a revocation")
	broken         = branch("a collective failed by another rank's cancel")
	overlapped     = branch("a collective began beside another")
	diedAgreeing   = branch("a rank died within an agreement")
)
