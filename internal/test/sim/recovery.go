package sim

import (
	"time"

	"github.com/tryst/tryst/internal/core/collective"
)

// runRecovery runs a program that outlives its ranks: it works, revokes its communicator
// when a call fails, agrees, shrinks, and goes on with the rest.
func (j *job) runRecovery() {
	s := j.scheduler
	root := j.random.IntN(j.size)
	epochs, form, size := oneOf(s, 1, 2, 2), j.random.IntN(len(forms)), oneOf(s, 40, 40, 40, 40, 9<<10, 9<<10, collective.Long+1)
	dissent, exits, cancels := oneOf(s, 0, 10), oneOf(s, 0, 0, 0, 4), oneOf(s, 0, 0, 10)
	deaths, started := oneOf(s, 0, 1, 1, 2, 3, j.size/2, j.size-1), 0
	cuts := oneOf(s, 0, 0, 0, 0, 1, 1, 2)

	// A death comes near some stage of some rank, and tends to bring on the next.
	var kill func()
	kill = func() {
		if deaths--; deaths >= 0 {
			oneOf(s, j.ranks[j.random.IntN(j.size)], j.ranks[j.random.IntN(min(j.size, 3))]).die(j.chance(10))
			if j.chance(50) {
				j.light(4*j.size, kill)
			}
		}
	}
	stage := func(r *rank) bool {
		r.process.pause(j.upTo(100 * time.Microsecond))
		if started == j.size && j.random.IntN(2*j.size*epochs) < 2 {
			j.light(4*j.size, kill)
		}
		if started == j.size && cuts > 0 && j.random.IntN(2*j.size*epochs) < 2 {
			cuts--
			j.light(4*j.size, r.process.cutLink)
		}
		if j.random.IntN(40*j.size) == 0 {
			j.light(4*j.size, func() { r.process.stop(j.upTo(10 * time.Millisecond)) })
		}
		if r.alive() && j.chance(exits) {
			r.close(j.world(), 0)
			return false
		}
		return r.alive()
	}

	j.start(func(r *rank) {
		started++
		g := j.world()
		for epoch := 0; epoch < epochs && g != nil && stage(r); epoch++ {
			if r.work(joint{forms[(form+epoch)%len(forms)], g, g.members[root%len(g.members)], size}) != nil || j.random.IntN(4*j.size) == 0 {
				r.revoke(g)
			}
			if !stage(r) {
				return
			}
			var patience time.Duration
			if j.chance(cancels) {
				patience = j.upTo(time.Millisecond)
			}
			if r.agree(g, !j.chance(dissent), patience); !stage(r) {
				return
			}
			parent := g
			if g = r.shrink(g); parent != j.world() && r.alive() && j.chance(50) {
				r.close(parent, 0)
			}
		}
		if g != nil && r.alive() && r.barrier(g) != nil {
			r.revoke(g)
		}
	})
}

// work passes a message round the ring, and makes a collective call.
func (r *rank) work(j joint) error {
	g, size := j.group, j.size
	place, n := g.seats[r.id].rank, len(g.members)
	out := half{group: g, peer: g.members[(place+1)%n], size: size}
	in := half{group: g, peer: g.members[(place+n-1)%n], size: size + 64}
	if err := r.sendrecv(out, in, 0); err != nil {
		return err
	}
	return r.collective(j, 0)
}
