package rendezvous_test

import (
	"testing"
	"time"

	"github.com/tryst/tryst/rendezvous"
)

const (
	us = time.Microsecond
	// In shared memory, a message of this size takes 100 µs to move, and 80 µs to copy or relay.
	long = 800_000
)

// A story says when each side of a message started, and when it began to wait, in µs.
type story struct{ send, receive [2]time.Duration }

var (
	lateReceiver   = story{[2]time.Duration{0, 0}, [2]time.Duration{1000, 1000}}
	absentReceiver = story{[2]time.Duration{100, 100}, [2]time.Duration{0, 2000}}
	absentSender   = story{[2]time.Duration{0, 2000}, [2]time.Duration{100, 100}}
)

func TestTheCostOfEachProtocol(t *testing.T) {
	shm := rendezvous.Link{Maps: true, MoveRate: 8, CopyRate: 10, RelayRate: 10}
	tcp := rendezvous.Link{Latency: 10 * us, CopyRate: 10, RelayRate: 4}
	rdma := rendezvous.Link{Latency: 2 * us, Offloaded: true, MoveRate: 8, CopyRate: 10}
	var both story
	for _, c := range []struct {
		link             rendezvous.Link
		story            story
		protocol         rendezvous.Protocol
		sync             bool
		sender, receiver time.Duration
	}{
		{shm, absentReceiver, rendezvous.SenderGet, false, 2000, 100},
		{shm, absentReceiver, rendezvous.SenderPut, false, 2000, 100},
		{shm, absentReceiver, rendezvous.ReceiverPut, false, 100, 0},
		{shm, absentReceiver, rendezvous.Cooperative, false, 1950, 50},
		{shm, absentSender, rendezvous.SenderGet, false, 0, 100},
		{shm, absentSender, rendezvous.ReceiverPut, false, 100, 2000},
		{shm, lateReceiver, rendezvous.Hybrid, false, 80, 80},
		{shm, lateReceiver, rendezvous.Hybrid, true, 1100, 100},
		{shm, lateReceiver, rendezvous.Eager, false, 80, 80},
		{shm, lateReceiver, rendezvous.Eager, true, 1000, 80},
		{shm, both, rendezvous.Cooperative, false, 50, 50},
		{tcp, both, rendezvous.SenderPut, false, 220, 230},
		{tcp, absentSender, rendezvous.SenderPut, false, 0, 270},
		{rdma, absentReceiver, rendezvous.ReceiverPut, false, 104, 0},
		{rdma, absentSender, rendezvous.SenderGet, false, 0, 104},
	} {
		side := func(times [2]time.Duration) rendezvous.Party {
			return rendezvous.Party{Link: c.link, Start: times[0] * us, Compute: (times[1] - times[0]) * us}
		}
		waits := func(p rendezvous.Party) time.Duration { return p.Waiting().Round(us) / us }
		transfer := rendezvous.Transfer{Sender: side(c.story.send), Receiver: side(c.story.receive), Size: long, Sync: c.sync}
		transfer.Play(c.protocol)
		s, r := transfer.Sender, transfer.Receiver
		if waits(s) != c.sender || waits(r) != c.receiver {
			t.Errorf("%+v: the sender waits %d µs and the receiver %d", c, waits(s), waits(r))
		}
	}
}
