package faults

import (
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/startup/handshake"
)

// suspension outlasts the peer timeout, and an acceptor's patience.
const suspension = max(shortTimeout, handshake.Patience) + time.Second

// sitOut suspends the whole job, as a gang scheduler does. Some ranks may be stopped already.
func (j *job) sitOut() {
	suspend(j.ranks...)
	time.Sleep(suspension)
	resume(j.ranks...)
}

func TestSuspendedJobGoesOn(t *testing.T) {
	t.Parallel()
	scenarios := []struct {
		name string
		run  func(t *testing.T, near, far *host, n *network)
	}{
		{"in the middle of transfers", suspendTransfers},
		{"during start-up", suspendStartUp},
		{"during a handshake", suspendHandshake},
		{"while a dial is unanswered", suspendDial},
		{"while joining", suspendJoining},
	}
	for _, s := range some(scenarios...) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			near, far, n := twoHosts(t)
			s.run(t, near, far, n)
		})
	}
}

// suspendTransfers leaves the window full in both directions, so that neither kernel says anything.
func suspendTransfers(t *testing.T, near, far *host, _ *network) {
	j := jobOn(t, []*host{near, far, near}, peerTimeout(shortTimeout))
	a, b, c := j.ranks[0], j.ranks[1], j.ranks[2]
	a.ageKernel()
	b.ageKernel()
	for _, h := range []*host{near, far} {
		h.sh("tc qdisc add dev eth0 root tbf rate 2mbit burst 64k latency 1s; echo 4096 65536 65536 >/proc/sys/net/ipv4/tcp_rmem")
	}
	j.join()
	calls := append(startExchange(a, b, 8<<20), a.start(recv{c.number, large}))
	near.awaitUnsent()
	far.awaitUnsent()
	suspend(j.ranks...)
	for _, h := range []*host{near, far} {
		h.sh("tc qdisc delete dev eth0 root")
	}
	if calls[0].ended() || calls[1].ended() {
		t.Fatal("the transfers were not under way")
	}
	j.sitOut()
	succeed(append(calls, c.start(send{a.number, large}))...)
	j.finish()
}

// suspendStartUp finds one rank waiting at the root, one in the midst of reaching it, and one yet to begin.
func suspendStartUp(t *testing.T, near, far *host, _ *network) {
	j := jobOn(t, []*host{near, far, far, far}, peerTimeout(shortTimeout))
	root, early, halfway, late := j.ranks[0], j.ranks[1], j.ranks[2], j.ranks[3]
	calls := []*call{root.start(join{}), early.start(join{})}
	eventually(t, "a rank has reached the root", func() bool { return len(near.sockets("established")) > 0 })
	calls = append(calls, interruptHandshake(halfway, root, near, join{}))
	j.sitOut()
	succeed(append(calls, late.start(join{}))...)
	j.finish()
}

// interruptHandshake leaves the dialler stopped, and the acceptor waiting for its proof.
func interruptHandshake(dialler, acceptor *rank, acceptors *host, dials order) *call {
	suspend(acceptor)
	pending := dialler.start(dials)
	acceptors.awaitBacklog(true)
	suspend(dialler)
	resume(acceptor)
	acceptors.awaitBacklog(false)
	return pending
}

func suspendHandshake(t *testing.T, near, far *host, _ *network) {
	j, dialler, acceptor := lazyPair(t, near, far, peerTimeout(shortTimeout))
	pending := interruptHandshake(dialler, acceptor, far, send{acceptor.number, large})
	j.sitOut()
	succeed(acceptor.start(recv{dialler.number, large}), pending)
	j.finish()
}

func suspendDial(t *testing.T, near, far *host, n *network) {
	j, dialler, acceptor := lazyPair(t, near, far, peerTimeout(shortTimeout))
	mend := n.silence(far)
	began := time.Now()
	pending := dialler.start(send{acceptor.number, large})
	eventually(t, "the dial has begun", func() bool { return len(near.sockets("syn-sent")) > 0 })
	suspend(j.ranks...)
	skipIfOverdue(t, began, shortTimeout*2/3)
	mend()
	j.sitOut()
	succeed(acceptor.start(recv{dialler.number, large}), pending)
	j.finish()
}

func suspendJoining(t *testing.T, near, far *host, _ *network) {
	j := jobOn(t, []*host{near, far}, peerTimeout(shortTimeout), "TRYST_TRANSPORT=tcp")
	victim := j.ranks[1]
	victim.do(arm{"after joining", syscall.SIGSTOP}) // it has a link, and has yet to say so
	calls := []*call{victim.start(joinStepped{}), j.ranks[0].start(join{})}
	if !victim.stops(calls[0]) {
		t.Fatal("it did not stop")
	}
	j.sitOut()
	succeed(calls...)
	j.finish()
}

func TestSuspendedLauncherAndRanksGoOn(t *testing.T) {
	t.Parallel()
	for _, when := range some("running", "starting") {
		for _, transport := range some("shm", "tcp") {
			t.Run(when+"/"+transport, func(t *testing.T) {
				t.Parallel()
				l := startLauncher(t, nil, peerTimeout(shortTimeout), "TRYST_TRANSPORT="+transport)
				if when == "running" {
					l.run()
				}
				l.signal(syscall.SIGSTOP)
				time.Sleep(suspension)
				l.signal(syscall.SIGCONT)
				if when == "starting" {
					l.run()
				}
				l.finish()
			})
		}
	}
}
