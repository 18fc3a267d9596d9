package sim

import (
	"testing"
	"time"

	"github.com/tryst/tryst/internal/wire"
)

const long = 24 << 10

// plain returns conditions in which nothing goes wrong.
func plain(size int, forced wire.Protocol, kinds ...linkKind) conditions {
	return conditions{size: size, kinds: kinds, forced: forced, turn: 100, processors: 4, room: 64, chunk: 32 << 10}
}

// underManySchedules runs one program, and has the model judge it.
func underManySchedules(t *testing.T, schedules uint64, c conditions, main func(*rank)) {
	t.Helper()
	for seed := range scaled(schedules) {
		j := newJob(newScheduler(seed, nil), c)
		j.tail = 30
		j.start(main)
		if err := j.conclude(); err != nil {
			t.Fatalf("schedule %d: %v", seed, err)
		}
	}
}

func TestCancelledReceiveFromSelfEndsBesideOtherWaiters(t *testing.T) {
	underManySchedules(t, 40, plain(1, wire.ReceiverPut), func(r *rank) {
		for tag := range 3 {
			r.process.spawn(0, func() { _ = r.recv(half{group: r.world(), tag: tag, size: long}, 0) })
		}
	})
}

// Of six ranks, 0 and 3 are not connected from the start. The one that closes must neither
// be taken for dead, nor leave the new link open.
func TestCloseWhileAPeerConnects(t *testing.T) {
	c := plain(6, wire.Auto, shm, rdma)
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
