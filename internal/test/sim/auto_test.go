package sim

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/rendezvous"
)

// A habit is when one side starts its call, and how long it computes before it waits. With no
// compute time the call is a blocking one.
type habit struct{ start, compute time.Duration }

// An arrivalOrder is what the two ranks do for each message, and the protocol that suits it.
type arrivalOrder struct {
	name             string
	sender, receiver habit
	sync             bool // The sender may not stage, which would always win here, since a plain copy takes no virtual time.
	best             rendezvous.Protocol
}

// computing is much longer than a copy of the message takes.
const computing = 4 * time.Millisecond

var (
	receiverEarly = arrivalOrder{"the receiver is early and computes", habit{start: computing}, habit{compute: 3 * computing}, true, rendezvous.ReceiverPut}
	senderEarly   = arrivalOrder{"the sender is early and computes", habit{compute: 3 * computing}, habit{start: computing}, true, rendezvous.SenderGet}
	senderBlocked = arrivalOrder{"the sender is early and blocks", habit{}, habit{start: 3 * computing}, false, rendezvous.Hybrid}
	bothWaiting   = arrivalOrder{"both wait", habit{start: 20 * time.Microsecond}, habit{}, false, rendezvous.Cooperative}
)

// transfer is r's part in one message from rank 0 to rank 1.
func (o arrivalOrder) transfer(r *rank, buf core.Buffer) (err error) {
	ctx, c, h := context.Background(), r.world().seats[r.id].comm, []habit{o.sender, o.receiver}[r.id]
	r.process.pause(h.start)
	var request core.Request
	send, isend := c.Send, c.Isend
	if o.sync {
		send, isend = c.Ssend, c.Issend
	}
	switch {
	case r.id == 0 && h.compute == 0:
		return send(ctx, 1, 0, buf, core.Caller{})
	case h.compute == 0:
		_, err = c.Recv(ctx, 0, 0, buf, core.Caller{})
		return err
	case r.id == 0:
		request = isend(1, 0, buf, core.Caller{})
	default:
		request = c.Irecv(0, 0, buf, core.Caller{})
	}
	r.process.pause(h.compute)
	_, err = request.Wait(ctx)
	return err
}

// repeat makes count transfers, each from a common start, and returns how many took the best protocol.
func (o arrivalOrder) repeat(j *job, count int) int {
	const size = 2 * maxLength
	sent := func() uint64 { return j.world().seats[0].comm.Stats().Messages[o.best.String()] }
	before := sent()
	for range count {
		buffers := [][]byte{noise[:size], make([]byte, size)}
		for _, r := range j.ranks {
			r.process.spawn(0, func() {
				defer r.mustEnd(o.name)()
				if err := o.transfer(r, core.Buffer{Bytes: buffers[r.id]}); err != nil || !bytes.Equal(buffers[r.id], noise[:size]) {
					j.fail("rank %d has the wrong bytes, or the error %v", r.id, err)
				}
			})
		}
		j.finish()
	}
	return int(sent() - before)
}

func TestAutoFollowsTheArrivalOrder(t *testing.T) {
	phases := map[string][]arrivalOrder{
		"the order changes": {receiverEarly, senderEarly, senderBlocked, bothWaiting, senderEarly, receiverEarly, bothWaiting, senderBlocked},
	}
	for _, o := range []arrivalOrder{receiverEarly, senderEarly, senderBlocked, bothWaiting} {
		phases[o.name] = []arrivalOrder{o}
	}
	for name, orders := range phases {
		t.Run(name, func(t *testing.T) { follow(t, shm, 8, orders...) })
	}
}

func TestAutoReadsOverRDMAWhileReceiversArePunctual(t *testing.T) {
	together := arrivalOrder{"both start together", habit{}, habit{}, false, rendezvous.SenderGet}
	follow(t, rdma, 12, together, senderBlocked, together, receiverEarly, together)
}

// follow expects each order's best protocol once so many messages have been sent in that order.
func follow(t *testing.T, kind linkKind, learning int, orders ...arrivalOrder) {
	const judged = 8
	for seed := range max(scaled(5), 1) {
		j := newJob(newScheduler(seed, nil), plain(2, rendezvous.Auto, kind))
		j.start(func(r *rank) { _ = r.barrier(r.world()) }) // The model judges it.
		j.finish()
		for _, o := range orders {
			o.repeat(j, learning)
			if best := o.repeat(j, judged); best != judged {
				t.Errorf("schedule %d: when %s, %d of %d messages took %v", seed, o.name, best, judged, o.best)
			}
		}
		if err := j.conclude(); err != nil {
			t.Fatalf("schedule %d: %v", seed, err)
		}
	}
}
