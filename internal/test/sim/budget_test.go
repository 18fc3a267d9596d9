package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/rendezvous"
)

const floodLength = 12

func tightBudget(size int) conditions {
	c := plain(size, rendezvous.Auto, shm, tcp)
	c.envelopes = 4
	return c
}

// flood sends more than the limit to rank 0, and then a message with tag 1.
func (r *rank) flood() {
	for range floodLength {
		_ = r.send(half{group: r.world()}, false, 0) // the model judges them
	}
	_ = r.send(half{group: r.world(), tag: 1}, false, 0)
}

func (r *rank) mustReceive(peer, tag int) {
	if err := r.recv(half{group: r.world(), peer: peer, tag: tag, size: 4096}, 0); err != nil {
		r.fail("rank %d's receive failed: %v", r.id, err)
	}
}

func TestReceiveBehindAFloodWaitsWhileAnotherThreadWorksItOff(t *testing.T) {
	underManySchedules(t, 10, tightBudget(2), func(r *rank) {
		if r.id == 1 {
			r.flood()
			return
		}
		r.process.spawn(0, func() { r.mustReceive(1, 1) })
		for range floodLength {
			r.process.pause(2 * time.Second)
			r.mustReceive(1, 0)
		}
	})
}

func TestFloodDoesNotFailAWildcardThatAnotherRankCanServe(t *testing.T) {
	underManySchedules(t, 10, tightBudget(3), func(r *rank) {
		switch r.id {
		case 0:
			r.mustReceive(anySource, 2)
			for range floodLength + 1 {
				r.mustReceive(1, anyTag)
			}
		case 1:
			r.flood()
		case 2:
			r.process.pause(8 * time.Second)
			_ = r.send(half{group: r.world(), tag: 2}, false, 0)
		}
	})
}

func TestReceiveThatWouldWaitForEverGivesErrLimit(t *testing.T) {
	for _, source := range []int{1, anySource} {
		underManySchedules(t, 10, tightBudget(2), func(r *rank) {
			if r.id == 1 {
				r.flood()
			} else if err := r.recv(half{group: r.world(), peer: source, tag: 1}, 0); !errors.Is(err, errs.ErrLimit) {
				r.fail("a receive behind the limit gave %v", err)
			}
		})
	}
}
