package conformance

import (
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
)

func TestAutoFollowsTheArrivalOrder(t *testing.T) {
	if *verbs {
		t.Skip("the best choices are known only for shared memory")
	}
	orders := []arrivalOrder{receiverEarly, senderEarly, senderBlocked, bothWaiting}
	following := func(orders ...arrivalOrder) func(*rank, *engine.Comm) {
		return func(t *rank, c *engine.Comm) {
			for _, order := range orders {
				t.settlesOn(c, order)
			}
		}
	}
	var cases []testCase
	for _, order := range orders {
		cases = append(cases, testCase{name: order.name, traits: ownWorld, run: following(order)})
	}
	cases = append(cases, testCase{name: "the pattern changes", traits: ownWorld,
		run: following(receiverEarly, senderEarly, senderBlocked, bothWaiting, senderEarly, receiverEarly, bothWaiting, senderBlocked)})
	t.Run("shm/auto", func(t *testing.T) { checkConfig(t, config{"shm", auto}, cases) })
}

// An arrivalOrder is what the two ranks do for one message. A rank "computes" by
// staying out of the engine.
type arrivalOrder struct {
	name          string
	best          string
	send, receive func(t *rank, c *engine.Comm, buf []byte)
}

// computing is much longer than a copy of the message takes.
const computing = 4 * time.Millisecond

// startAndCompute stays away until the peer's call has returned, and longer.
func startAndCompute(t *rank, peer int, r engine.Request) {
	t.signal(peer)
	t.hear(peer)
	time.Sleep(computing)
	t.wait(r)
}

var receiverEarly = arrivalOrder{
	name: "the receiver is early and computes", best: receiverPut,
	receive: func(t *rank, c *engine.Comm, buf []byte) { startAndCompute(t, 0, engine.Irecv(c, 0, 0, buf)) },
	send: func(t *rank, c *engine.Comm, buf []byte) {
		t.hear(1)
		time.Sleep(computing)
		t.ok(engine.Send(t.ctx, c, 1, 0, buf))
		t.signal(1)
	},
}

var senderEarly = arrivalOrder{
	name: "the sender is early and computes", best: senderGet,
	send: func(t *rank, c *engine.Comm, buf []byte) { startAndCompute(t, 1, engine.Isend(c, 1, 0, buf)) },
	receive: func(t *rank, c *engine.Comm, buf []byte) {
		t.hear(0)
		time.Sleep(computing)
		t.ok(errOf(engine.Recv(t.ctx, c, 0, 0, buf)))
		t.signal(0)
	},
}

var senderBlocked = arrivalOrder{
	name: "the sender is early and blocks", best: hybrid,
	send: func(t *rank, c *engine.Comm, buf []byte) {
		t.signal(1)
		t.ok(engine.Send(t.ctx, c, 1, 0, buf))
	},
	receive: func(t *rank, c *engine.Comm, buf []byte) {
		t.hear(0)
		time.Sleep(4 * computing)
		t.ok(errOf(engine.Recv(t.ctx, c, 0, 0, buf)))
	},
}

var bothWaiting = arrivalOrder{
	name: "both wait", best: cooperative,
	send: func(t *rank, c *engine.Comm, buf []byte) {
		t.hear(1)
		t.ok(engine.Send(t.ctx, c, 1, 0, buf))
	},
	receive: func(t *rank, c *engine.Comm, buf []byte) {
		t.signal(0)
		t.ok(errOf(engine.Recv(t.ctx, c, 0, 0, buf)))
	},
}

// settlesOn repeats order until most messages of a batch take its best protocol.
// A busy machine can disturb any one batch, but not all.
func (t *rank) settlesOn(c *engine.Comm, order arrivalOrder) {
	const size, batch, most, batches = 2 << 20, 8, 6, 16
	m := message{0, 0, size}
	buf := m.bytes()
	var history []counts
	for range batches {
		messages, _ := during(c, func() {
			for range batch {
				t.meet()
				if c.Rank() == 0 {
					order.send(t, c, buf)
				} else {
					order.receive(t, c, blank(buf))
					t.ok(m.begins(buf))
				}
			}
		})
		history = append(history, messages)
		chosen := int(messages[order.best])
		if c.Rank() == 0 {
			t.tell(1, chosen)
		} else {
			chosen = t.hear(0)
		}
		if chosen >= most {
			return
		}
	}
	if c.Rank() == 0 {
		t.Errorf("when %s, auto never settled on %s; by batch it chose %v", order.name, order.best, history)
	}
}
