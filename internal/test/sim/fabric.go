package sim

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/rendezvous"
)

// conditions are what stays the same throughout a run.
type conditions struct {
	size  int
	nodes int        // that the collectives take the ranks to be dealt out to; 0 for one
	kinds []linkKind // that a pair of ranks may get

	// These go into core.Config.
	forced                     rendezvous.Protocol
	window, envelopes, staging int
	contended, check           bool
	recorded, tuned            bool

	turn            time.Duration // of a spin loop
	processors      int
	shared, crowded bool

	room        int // records that a link holds
	chunk       int // of relayed bytes, and of a step of a move
	refusals    int // the percentage of registrations and moves that fail
	unreachable int // the percentage of connections between ranks three apart that do
}

// A fabric is the processes of a job, and what joins them.
type fabric struct {
	*scheduler
	conditions
	ledger
	tap
	processes []*process
	regions   uint64
	severed   bool     // two living ranks could not reach each other
	cuts      [][2]int // the pairs that the network parted
}

func (f *fabric) part(a, b int) {
	f.severed, f.cuts = true, append(f.cuts, [2]int{a, b})
}

func newScheduler(seed uint64, transcript io.Writer) *scheduler {
	return &scheduler{random: rand.New(rand.NewPCG(seed, 0)), transcript: transcript, now: 1}
}

func newFabric(s *scheduler, c conditions) *fabric {
	f := &fabric{scheduler: s, conditions: c, ledger: ledger{slab: slabs.Get().(*[slabSize]byte)}}
	for rank := range c.size {
		p := &process{fabric: f, rank: rank, settled: map[int]bool{}}
		for kind := range linkKinds {
			p.ports[kind] = port{process: p, kind: kind}
		}
		p.engine = core.New(core.Config{
			Rank: rank, Size: c.size, Forced: c.forced, Logger: slog.New(slog.DiscardHandler), Machine: p, Memory: memory{p},
			Window: c.window, Envelopes: c.envelopes, Staging: c.staging, Contended: c.contended,
			Node: uint64(rank % max(c.nodes, 1)), Check: c.check, Record: c.recorded, Profile: f.randomProfile(),
		})
		f.processes = append(f.processes, p)
	}
	return f
}

// dismantle checks that the ranks, which have all closed, have left nothing behind.
func (f *fabric) dismantle() {
	if f.threads > 0 {
		f.fail("%d threads have not ended", f.threads)
	}
	for _, p := range f.processes {
		for _, l := range p.links {
			if !l.closed {
				f.fail("rank %d has not closed its link to rank %d", p.rank, l.other.rank)
			}
		}
	}
	f.audit()
	f.compareTraces()
	slabs.Put(f.slab)
}

// network is a process as its engine's core.Network.
type network struct{ *process }

const handshake = 30 * time.Microsecond

var errNoRoute = errors.New("no route to its host")

func (n network) Connect(rank int) {
	n.after(n.about(handshake), func() { n.dial(n.processes[rank]) })
}

func (n network) Close() error {
	n.deaf = true
	return nil
}

func (p *process) dial(q *process) {
	switch {
	case p.settled[q.rank] || p.deaf:
	case p.dead || q.dead || q.deaf:
		p.refuse(q, transport.ErrNotListening)
	case max(p.stoppedUntil, q.stoppedUntil) > p.now:
		p.after(max(p.stoppedUntil, q.stoppedUntil)-p.now, func() { p.dial(q) })
	case q.settled[p.rank]:
		p.severed = true
		p.refuse(q, errNoRoute) // q has given up on p
	case (p.rank-q.rank)%3 == 0 && p.chance(p.unreachable):
		p.part(p.rank, q.rank)
		p.saw(connectFailed)
		p.refuse(q, errNoRoute)
	default:
		kind := oneOf(p.scheduler, p.kinds...)
		here, there := p.newLink(kind), q.newLink(kind)
		here.other, there.other = there, here
		p.note("ranks %d and %d connect over %v", p.rank, q.rank, kind)
		here.handOver()
		there.handOver()
	}
}

func (p *process) refuse(q *process, err error) {
	p.settled[q.rank] = true
	p.spawn(0, func() {
		if !p.deaf {
			p.note("rank %d cannot connect to rank %d: %v", p.rank, q.rank, err)
			p.engine.Unreachable(q.rank, fmt.Errorf("cannot connect: %w", err))
		}
	})
}

func (l *link) handOver() {
	l.settled[l.other.rank] = true
	l.spawn(l.about(handshake/4), func() {
		if l.deaf {
			l.Close()
		} else {
			_ = l.engine.Connected(l.other.rank, l.via(), l.offered()) // A simulated link is never short of anything.
		}
	})
}
