// Package sim runs the real engine on simulated machines and links, and judges what the
// programs on it saw. A seed decides everything, so it replays a run exactly.
//
// A scheduler (scheduler.go) runs the goroutines of all ranks as coroutines, on processes
// (process.go) joined by a fabric (fabric.go, link.go, move.go) that takes every liberty
// that package transport allows. Random programs (traffic.go, recovery.go) make calls
// (calls.go, requests.go, collectives.go, groups.go), which form a history (history.go).
// A model that shares no code with the engine judges that (model.go, liveness.go), and a
// ledger (memory.go) watches the buffers. Planned channels have programs (channels.go) and
// rules (channelrules.go) of their own.
//
// It is for tryst's own tests; docs/testing.md says how to run it.
package sim

import (
	"io"
	"time"

	"github.com/tryst/tryst/rendezvous"
)

// Run simulates the job that a seed stands for, and returns how often it took each rare
// branch, and the first rule that it broke. The transcript may be nil.
func Run(seed uint64, transcript io.Writer) (map[Branch]int, error) {
	s := newScheduler(seed, transcript)
	c, recovers := randomConditions(s), s.chance(12)
	if recovers {
		c.size, c.envelopes, c.unreachable = oneOf(s, 2, 3, 4, 5, 6, 7, 9), 0, oneOf(s, 0, 0, 0, c.unreachable)
	}
	s.note("seed %d: %+v", seed, c)
	j := newJob(s, c)
	if recovers {
		j.runRecovery()
	} else {
		j.runTraffic()
	}
	err := j.conclude()
	return j.branches, err
}

func randomConditions(s *scheduler) conditions {
	s.tail = oneOf(s, 0, 5, 30)
	return conditions{
		size:  oneOf(s, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 4, 6),
		nodes: oneOf(s, 1, 2, 3, 9),
		kinds: oneOf(s, []linkKind{shm}, []linkKind{tcp}, []linkKind{rdma}, []linkKind{shm, tcp, rdma}),

		forced: oneOf(s, append(rendezvous.Forceable(), rendezvous.Auto, rendezvous.Auto, rendezvous.Auto)...),
		window: oneOf(s, 0, 0, 16<<10, 64<<10), envelopes: oneOf(s, 0, 0, 0, 0, 2, 4), staging: oneOf(s, 0, 0, 30<<10),
		contended: s.chance(25), check: s.chance(5), recorded: s.chance(10), tuned: s.chance(25),

		turn: oneOf[time.Duration](s, 30, 100, 400), processors: oneOf(s, 1, 4), shared: s.chance(50), crowded: s.chance(10),
		room: oneOf(s, 1, 3, 64, 64), chunk: oneOf(s, 8<<10, 12<<10, 32<<10),
		refusals: oneOf(s, 0, 0, 20), unreachable: oneOf(s, 0, 0, 0, 30),
	}
}
