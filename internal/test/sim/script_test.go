package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/rendezvous"
)

const long = 24 << 10

// plain returns conditions in which nothing goes wrong.
func plain(size int, forced rendezvous.Protocol, kinds ...linkKind) conditions {
	return conditions{size: size, kinds: kinds, forced: forced, turn: 100, processors: 4, room: 64, chunk: 32 << 10}
}

// underManySchedules runs one program, and has the model judge it.
func underManySchedules(t *testing.T, schedules uint64, c conditions, main func(*rank)) {
	t.Helper()
	for seed := range max(scaled(schedules), 1) {
		j := newJob(newScheduler(seed, nil), c)
		j.tail = 30
		j.start(main)
		if err := j.conclude(); err != nil {
			t.Fatalf("schedule %d: %v", seed, err)
		}
	}
}

func TestCancelledReceiveFromSelfEndsBesideOtherWaiters(t *testing.T) {
	underManySchedules(t, 40, plain(1, rendezvous.ReceiverPut), func(r *rank) {
		for tag := range 3 {
			r.process.spawn(0, func() { _ = r.recv(half{group: r.world(), tag: tag, size: long}, 0) })
		}
	})
}

// Of six ranks, 0 and 3 are not connected from the start. The one that closes must neither
// be taken for dead, nor leave the new link open.
func TestCloseWhileAPeerConnects(t *testing.T) {
	c := plain(6, rendezvous.Auto, shm, rdma)
	underManySchedules(t, 400, c, func(r *rank) {
		r.process.pause(50*time.Millisecond - r.now)
		switch r.id {
		case 0:
			_ = r.recv(half{group: r.world(), peer: 3}, 0)
		case 3:
			r.process.pause(r.about(handshake))
			r.close(r.world(), 0)
		}
	})
}

// Closing with a message for a rank that closes too is no error, however far their link had come.
func TestCloseWhileConnectingToARankThatCloses(t *testing.T) {
	underManySchedules(t, 100, plain(6, rendezvous.Auto, tcp, rdma), func(r *rank) {
		if r.id%3 != 0 {
			return
		}
		if r.process.pause(50*time.Millisecond - r.now); r.id == 0 {
			_ = r.send(half{group: r.world(), peer: 3}, false, 0)
		} else {
			r.process.pause(r.about(handshake))
		}
		r.close(r.world(), 0)
	})
}

// Credit comes back when the message is matched, and its bytes are then still to be relayed.
func TestHurriedCloseReportsAMatchedMessageThatItDrops(t *testing.T) {
	c := plain(2, rendezvous.Hybrid, tcp)
	c.envelopes, c.room, c.chunk = 2, 1, 8<<10
	underManySchedules(t, 100, c, func(r *rank) {
		if h := (half{group: r.world(), peer: 1 - r.id, size: long}); r.id == 1 {
			_ = r.recv(h, 0)
		} else {
			_ = r.send(h, false, 0)
			r.close(r.world(), 1+r.upTo(time.Millisecond))
		}
	})
}

func TestSendBehindTheLimitEndsWhenItsReceiverLeaves(t *testing.T) {
	c := plain(2, rendezvous.Auto, shm)
	c.envelopes = 2
	underManySchedules(t, 20, c, func(r *rank) {
		if len(r.groups) == 1 {
			r.newGroup("the child", r.world().members)
		}
		child := r.groups[1]
		if r.split(child); r.id == 1 {
			r.process.pause(time.Millisecond)
			r.close(child, 0)
			return
		}
		for _, g := range []*group{r.world(), r.world(), child} {
			_ = r.send(half{group: g, peer: 1}, false, 0)
		}
	})
}

// Rank 0 connects to rank 1, and tells it, before that has a network to pass the word on with.
func TestRevocationBeforeStartUp(t *testing.T) {
	j := newJob(newScheduler(0, nil), plain(4, rendezvous.Auto, shm))
	j.ranks[1].lateness = 10 * time.Millisecond
	j.start(func(r *rank) { r.revoke(r.world()) })
	if err := j.conclude(); err != nil {
		t.Fatal(err)
	}
}

// Rank 2 takes itself for the root while rank 3, its child, still hears from rank 0.
func TestAgreementOutlivesACutBetweenTheRootAndItsSuccessor(t *testing.T) {
	underManySchedules(t, 300, plain(4, rendezvous.Auto, shm, tcp), func(r *rank) {
		if r.process.pause(50*time.Millisecond - r.now); r.id == 1 {
			r.die(false)
			return
		}
		if r.process.pause(50 * time.Millisecond); r.id == 0 {
			r.light(16, func() { r.process.cut(2) })
		}
		r.shrink(r.world())
	})
}

// Random jobs are too small for wide trees, for Alltoall's hops, and for more parts than a window.
func TestCollectivesOfManyRanksEndWhenOneDies(t *testing.T) {
	skipUnderRace(t)
	for i, f := range forms {
		c := plain(19, rendezvous.Auto, shm, rdma)
		c.nodes = 1 + i%3
		underManySchedules(t, 4, c, func(r *rank) {
			for _, size := range []int{40, 5 << 10, 5 << 10} {
				_ = r.collective(joint{f, r.world(), 7, size}, 0)
				if r.id == 0 && size > 40 {
					r.light(100, func() { oneOf(r.scheduler, r.ranks...).die(false) })
				}
			}
		})
	}
}

// Rank 0 dials rank 6 in place of rank 4, which has left. If that link ends before Hello, each takes
// the other to have left too, while rank 7 still has rank 6 for its parent.
func TestAgreementOutlivesACutBeforeHello(t *testing.T) {
	underManySchedules(t, 20, plain(9, rendezvous.Auto, tcp), func(r *rank) {
		if r.process.pause(50*time.Millisecond - r.now); r.id == 4 {
			r.close(r.world(), 0)
			return
		}
		if r.process.pause(50 * time.Millisecond); r.id == 0 {
			r.process.spawn(0, func() {
				for !r.process.settled[6] {
					r.process.pause(100)
				}
				r.process.cut(6)
			})
		}
		r.agree(r.world(), true, 0)
	})
}

// All of rank 0's neighbours have left the child, and it finds that out only after its own Close.
func TestRevocationOutlivesCloseAndItsNeighbours(t *testing.T) {
	for _, closesWorld := range []bool{false, true} {
		underManySchedules(t, 10, plain(12, rendezvous.Auto, shm), func(r *rank) {
			if len(r.groups) == 1 {
				r.newGroup("the child", r.world().members)
			}
			child := r.groups[1]
			r.split(child)
			switch r.id {
			case 0:
				r.process.pause(100 * time.Millisecond)
				r.revoke(child)
				r.close(child, 0)
				if closesWorld {
					r.close(r.world(), 0)
				}
			case 5, 7:
				if err := r.recv(half{group: child, peer: 12 - r.id}, 0); !errors.Is(err, errs.ErrRevoked) {
					r.fail("rank %d's receive gave %v", r.id, err)
				}
			default:
				r.close(child, 0)
			}
		})
	}
}
