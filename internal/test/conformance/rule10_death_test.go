package conformance

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
)

// A case's patience is shorter than the peer timeout, so on one host a death must
// be noticed without it.
func TestRule10NothingHangsOnADeadPeer(t *testing.T) { check(t, deathCases) }

var deathCases = []testCase{
	{name: "what names it fails, and the living go on", ranks: 3, traits: kills, dies: []int{2}, run: namingTheDead},
	{name: "AnySource", ranks: 3, traits: kills | smallOnly, dies: []int{1, 2}, run: anySourceAndDeath},
	{name: "rank 0 dies, never having been spoken to", ranks: 3, traits: kills | smallOnly, dies: []int{0}, run: strangerDies},
	{name: "AnySource learns of a stranger's death", ranks: 3, traits: kills | smallOnly, dies: []int{2}, run: anySourceAndStranger},
	{name: "collectives fail", ranks: 4, traits: kills | smallOnly, dies: []int{3}, run: collectiveAndDeath},
	{name: "killed at each step", ranks: 5, traits: stops, dies: []int{1, 2, 3, 4}, run: killedAtEachStep},
	{name: "stopped and resumed during transfers", ranks: 3, traits: stops, run: stoppedDuringTransfers},
	{name: "stopped for longer than the peer timeout", traits: stops, only: underAuto,
		env: []string{"TRYST_PEER_TIMEOUT=" + shortPeerTimeout.String()}, run: stoppedIsAlive},
}

// callsFail asserts that every call that needs peer fails, naming it.
func (t *rank) callsFail(c *engine.Comm, peer int, exited bool) {
	t.Helper()
	buf := make([]byte, large)
	t.lost("Recv", errOf(engine.Recv(t.ctx, c, peer, 0, buf)), peer, exited)
	t.lost("RecvGrow", errOf2(engine.RecvGrow(t.ctx, c, peer, 0, buf, big)), peer, exited)
	t.lost("Probe", errOf(engine.Probe[byte](t.ctx, c, peer, 0)), peer, exited)
	t.lost("Iprobe", errOf2(engine.Iprobe[byte](c, peer, 0)), peer, exited)
	t.lost("a small Send", engine.Send(t.ctx, c, peer, 0, buf[:small]), peer, exited)
	t.lost("a large Send", engine.Send(t.ctx, c, peer, 0, buf), peer, exited)
	t.lost("Issend", engine.WaitAll(t.ctx, engine.Issend(c, peer, 0, buf)), peer, exited)
	t.lost("Sendrecv", errOf(engine.Sendrecv(t.ctx, c, engine.NoRank, 0, nil, peer, 0, buf)), peer, exited)
}

func namingTheDead(t *rank, c *engine.Comm) {
	const victim = 2
	reversed, err := c.Split(t.ctx, 0, -c.Rank())
	t.ok(err)
	if c.Rank() == victim {
		t.send(c, 0, 1, small)
		t.send(c, 1, 1, small)
		t.meet()
		t.die()
	}
	other := 1 - c.Rank()
	t.probe(c, message{victim, 1, small})
	doomed := []engine.Request{
		post(c, victim, 2, small).Request, post(c, victim, 3, large).Request, issend(c, victim, 4, small), issend(c, victim, 5, large),
	}
	renumbered := post(reversed, 0, 0, large)
	fromTheLiving := post(c, other, 0, large)
	join := t.background(func() { t.lost("a pending Probe", errOf(engine.Probe[byte](t.ctx, c, victim, 6)), victim, false) })
	t.meet()

	for _, r := range doomed {
		t.lost("a pending request", errOf(r.Wait(t.ctx)), victim, false)
	}
	t.lost("a receive in another communicator", errOf(renumbered.Wait(t.ctx)), 0, false)
	join()
	t.recv(c, victim, 1, small)
	t.callsFail(c, victim, false)
	t.callsFail(reversed, 0, false)
	t.send(c, other, 0, large)
	t.finish(fromTheLiving, message{other, 0, large})
}

func anySourceAndDeath(t *rank, c *engine.Comm) {
	for peer := range c.Size() {
		t.exchange(c, peer, small)
	}
	switch c.Rank() {
	case 1:
		t.hear(0)
		t.die()
	case 2:
		t.hear(0)
		t.send(c, 0, 0, large)
		t.hear(0)
		t.die()
	}
	p := post(c, engine.AnySource, 0, large)
	t.signal(1)
	t.lost("a pending wildcard", errOf(p.Wait(t.ctx)), 1, false)

	p = post(c, engine.AnySource, 0, large)
	pause()
	t.pending("a wildcard posted after the death", p.Request)
	t.signal(2)
	t.finish(p, message{2, 0, large})

	p = post(c, engine.AnySource, 0, large)
	t.signal(2)
	t.lost("a pending wildcard", errOf(p.Wait(t.ctx)), 2, false)
	t.nobodyIsLeft(c)
}

func (t *rank) nobodyIsLeft(c *engine.Comm) {
	t.Helper()
	for _, err := range []error{
		errOf(engine.Recv[byte](t.ctx, c, engine.AnySource, 0, nil)),
		errOf(engine.Probe[byte](t.ctx, c, engine.AnySource, 0)),
	} {
		if _, ok := errors.AsType[*engine.PeerError](err); !ok {
			t.Fatalf("a wildcard with no other rank left: the error is %v, want a *PeerError", err)
		}
	}
}

func strangerDies(t *rank, c *engine.Comm) {
	switch c.Rank() {
	case 0:
		t.die()
	case 1:
		t.awaitDeath()
		t.lost("Recv", errOf(engine.Recv[byte](t.ctx, c, 0, 0, nil)), 0, false)
	case 2:
		t.awaitDeath()
		t.lost("Ssend", engine.Ssend[byte](t.ctx, c, 0, 0, nil), 0, false)
	}
	t.exchange(c, 3-c.Rank(), large) // They connect without rank 0.
}

func anySourceAndStranger(t *rank, c *engine.Comm) {
	if c.Rank() == 2 {
		t.meet()
		t.die()
	}
	p := post(c, engine.AnySource, 0, small)
	t.meet()
	t.lost("a pending wildcard", errOf(p.Wait(t.ctx)), 2, false)
}

func collectiveAndDeath(t *rank, c *engine.Comm) {
	living, err := c.Split(t.ctx, c.Rank()/3, 0)
	t.ok(err)
	t.meet()
	if c.Rank() == 3 {
		pause()
		t.die()
	}
	equal(t, "Allreduce fails", engine.Allreduce(t.ctx, c, make([]int64, large/8), engine.Sum) != nil, true)
	t.collectivesFail(c)
	t.sumRanks(living, large/8)
}

// killedAtEachStep spends one rank on each of: a send announced, a receive
// announced, and a transfer under way in either direction.
func killedAtEachStep(t *rank, c *engine.Comm) {
	const announcesSend, announcesReceive, sends, receives = 1, 2, 3, 4
	buf := message{c.Rank(), 0, big}.bytes()
	if c.Rank() != 0 {
		t.exchange(c, 0, small)
		switch c.Rank() {
		case announcesSend:
			engine.Isend(c, 0, 0, buf)
		case announcesReceive:
			engine.Irecv(c, 0, 0, buf)
		}
		t.send(c, 0, 1, 0)
		t.tell(0, os.Getpid())
		for c.Rank() == sends {
			t.ok(engine.Send(t.ctx, c, 0, 0, buf))
		}
		for c.Rank() == receives {
			t.ok(errOf(engine.Recv(t.ctx, c, 0, 0, buf)))
		}
		<-t.ctx.Done()
		t.Fatal("not killed")
	}

	var ended [][]byte
	for victim := 1; victim < c.Size(); victim++ {
		t.exchange(c, victim, small)
		t.recv(c, victim, 1, 0)
		pid := t.hear(victim)
		if victim == announcesSend || victim == announcesReceive {
			defer t.freeze(pid)()
		}
		join := t.background(func() {
			pause()
			t.ok(syscall.Kill(pid, syscall.SIGKILL))
		})
		in := newGuarded(big)
		var err error
		for err == nil {
			if victim == announcesReceive || victim == receives {
				err = engine.Send(t.ctx, c, victim, 0, buf)
			} else if _, err = engine.Recv(t.ctx, c, victim, 0, blank(in.buf)); err == nil {
				t.ok(in.holds(message{victim, 0, big}))
			}
		}
		join()
		t.lost("a transfer", err, victim, false)
		blank(in.buf)
		ended = append(ended, in.whole)
	}
	pause()
	for _, memory := range ended {
		equal(t, "the buffer is untouched after its call failed", isBlank(memory), true)
	}
}

// stoppedDuringTransfers has rank 0 stop rank 1 wherever it is in its traffic with
// rank 2. Rank 2's traffic with rank 0 must go on meanwhile.
func stoppedDuringTransfers(t *rank, c *engine.Comm) {
	const more, enough = 1, 2
	rounds := scaled(8)
	switch c.Rank() {
	case 0:
		pid := t.hear(1)
		for range rounds {
			time.Sleep(moment() / 3)
			func() {
				defer t.freeze(pid)()
				t.exchange(c, 2, small)
				t.exchange(c, 2, large)
			}()
		}
		t.signal(2)
	case 1:
		t.tell(0, os.Getpid())
		for round, next := 0, more; next == more; round++ {
			t.exchange(c, 2, raceSize(round))
			status, err := engine.Recv[byte](t.ctx, c, 2, engine.AnyTag, nil)
			t.ok(err)
			next = status.Tag
		}
	case 2:
		var over bool
		done := make(chan struct{})
		join := t.background(func() {
			defer close(done)
			for range rounds {
				t.exchange(c, 0, small)
				t.exchange(c, 0, large)
			}
			t.hear(0)
		})
		for round := 0; !over; round++ {
			t.exchange(c, 1, raceSize(round))
			select {
			case <-done:
				over = true
				t.send(c, 1, enough, 0)
			default:
				t.send(c, 1, more, 0)
			}
		}
		join()
	}
}

const shortPeerTimeout = time.Second

// stoppedIsAlive leaves more data waiting than the stopped process's kernel will take.
func stoppedIsAlive(t *rank, c *engine.Comm) {
	const count = 200
	t.exchange(c, 1-c.Rank(), large)
	if c.Rank() == 1 {
		early := post(c, 0, 1, 4*big)
		t.send(c, 0, 1, 0)
		t.tell(0, os.Getpid())
		t.hear(0)
		t.finish(early, message{0, 1, 4 * big})
		for range count {
			t.recv(c, 0, 0, buffered)
		}
		t.send(c, 0, 0, large)
		return
	}
	t.recv(c, 1, 1, 0)
	resume := t.freeze(t.hear(1))
	defer resume()
	p := post(c, 1, 0, large)
	sends := append(generate(count, func(int) engine.Request { return isend(c, 1, 0, buffered) }), isend(c, 1, 1, 4*big))
	time.Sleep(shortPeerTimeout * 5 / 2)
	t.pending("a receive from a stopped rank", p.Request)
	resume()
	t.signal(1)
	t.wait(sends...)
	t.finish(p, message{1, 0, large})
}
