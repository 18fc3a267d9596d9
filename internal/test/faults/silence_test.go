package faults

import (
	"net"
	"slices"
	"testing"
	"time"
)

// A cut breaks a host's link, and returns what mends it.
type cut struct {
	name string
	make func(*network, *host) (mend func())
}

var cuts = []cut{{"silent", (*network).silence}, {"unplugged", (*network).unplug}}

// A linkState brings the link from a to b into some state, calls breakLink, and
// returns the calls of a that then depend on the link, and those that would end them.
type linkState struct {
	name  string
	enter func(a, b *rank, near *host, breakLink func()) (pending *call, finish func() *call)
}

// backOff is long enough for TCP's probes of a full window to be further apart than the short timeout.
const backOff = 7 * time.Second

const bothSending = "bytes outstanding"

var linkStates = []linkState{
	{bothSending, func(a, b *rank, _ *host, breakLink func()) (*call, func() *call) {
		breakLink()
		calls := startExchange(a, b, large)
		return calls[0], func() *call { return calls[1] }
	}},
	{"idle", func(a, b *rank, _ *host, breakLink func()) (*call, func() *call) {
		pending := a.start(recv{b.number, small})
		breakLink()
		return pending, func() *call { return b.start(send{a.number, small}) }
	}},
	{"full window", func(a, b *rank, near *host, breakLink func()) (*call, func() *call) {
		suspend(b)
		pending := a.start(flood{To: b.number, Count: 1000})
		near.awaitUnsent()
		if time.Sleep(backOff); pending.ended() {
			a.t.Fatalf("while its peer was stopped: %+v", pending.wait())
		}
		breakLink()
		return pending, func() *call {
			resume(b)
			return b.start(drain{From: a.number, Count: 1000})
		}
	}},
}

func (h *host) awaitUnsent() {
	eventually(h.t, "bytes wait in a socket", func() bool {
		return slices.ContainsFunc(h.sockets("established"), func(s socket) bool { return s.unsent > 32<<10 })
	})
}

// A brokenLink is that between the two ranks of a job.
type brokenLink struct {
	*job
	pending *call
	finish  func() *call
	mend    func()
	// The break came between these two.
	before time.Time
	after  moment
	// backsOff means that both ends resend at ever longer intervals.
	backsOff bool
}

// eachBrokenLink runs f on a pair of hosts for each state of a link, and each way to break it.
func eachBrokenLink(t *testing.T, timeout time.Duration, f func(brokenLink)) {
	for _, state := range some(linkStates...) {
		for _, c := range some(cuts...) {
			for _, kernel := range some("new", "old") {
				t.Run(state.name+"/"+c.name+"/"+kernel+" kernel", func(t *testing.T) {
					t.Parallel()
					near, far, n := twoHosts(t)
					j := jobOn(t, []*host{near, far}, peerTimeout(timeout))
					a, b := j.ranks[0], j.ranks[1]
					if kernel == "old" {
						a.ageKernel()
						b.ageKernel()
					}
					j.join()
					exchange(a, b, small)
					l := brokenLink{job: j, backsOff: kernel == "old" && state.name == bothSending}
					l.pending, l.finish = state.enter(a, b, near, func() {
						l.before = time.Now()
						l.mend = c.make(n, near)
						l.after = now()
					})
					f(l)
				})
			}
		}
	}
}

const (
	shortTimeout = 3 * time.Second
	longTimeout  = 12 * time.Second
	// The longest outages that docs/running.md promises to be harmless.
	harmless           = longTimeout * 2 / 3
	harmlessBackingOff = longTimeout * 2 / 5
)

// endOutage mends a link when three quarters of limit have passed, which leaves time to do it.
func endOutage(t *testing.T, began time.Time, limit time.Duration, mend func()) {
	t.Helper()
	time.Sleep(limit*3/4 - time.Since(began))
	mend()
	skipIfOverdue(t, began, limit)
}

func TestCutLinkIsADeath(t *testing.T) {
	t.Parallel()
	eachBrokenLink(t, shortTimeout, func(l brokenLink) {
		l.pending.loses(l.ranks[1])
		within(l.t, shortTimeout, l.after)
		l.ranks[0].do(leave{})
	})
}

// The rank that still hears the other must be told by it, past the bytes that are stuck on the way.
func TestLinkThatWorksOneWayIsADeath(t *testing.T) {
	t.Parallel()
	near, far, n := twoHosts(t)
	j := jobOn(t, []*host{near, far}, peerTimeout(shortTimeout)).join()
	hearing, deaf := j.ranks[0], j.ranks[1]
	n.mute(near, far)
	cutAt := now()
	waiting, sending := hearing.start(send{deaf.number, small}), deaf.start(flood{To: hearing.number, Count: 1000})
	sending.loses(hearing)
	waiting.loses(deaf)
	within(t, shortTimeout, cutAt)
}

func TestCloseDoesNotWaitForASilentHost(t *testing.T) {
	t.Parallel()
	near, far, n := twoHosts(t)
	j := jobOn(t, []*host{near, far}, peerTimeout(shortTimeout)).join()
	n.silence(far)
	cutAt := now()
	succeed(j.each(leave{})...)
	within(t, shortTimeout, cutAt)
}

func TestTimeoutShorterThanKeepaliveCanCount(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	near, far, n := twoHosts(t)
	j := jobOn(t, []*host{near, far}, peerTimeout(timeout)).join()
	pending := j.ranks[0].start(recv{1, small})
	// The slack would hide a timeout that is too slow, so look for the means too.
	sent := func() string {
		return near.sh("ss -Htni | grep -o 'bytes_sent:[0-9]*'") + far.sh("ss -Htni | grep -o 'bytes_sent:[0-9]*'")
	}
	time.Sleep(timeout)
	before := sent()
	if time.Sleep(timeout); pending.ended() {
		t.Fatalf("on a sound link: %+v", pending.wait())
	}
	eventually(t, "a lull is broken with bytes", func() bool { return sent() != before })
	n.silence(far)
	cutAt := now()
	pending.loses(j.ranks[1])
	within(t, timeout, cutAt)
}

func TestShortOutageHarmsNothing(t *testing.T) {
	skipIfBrief(t)
	t.Parallel()
	eachBrokenLink(t, longTimeout, func(l brokenLink) {
		limit := harmless
		if l.backsOff {
			limit = harmlessBackingOff
		}
		endOutage(l.t, l.before, limit, l.mend)
		succeed(l.finish(), l.pending)
		l.job.finish()
	})
}

// The outage covers the end of the first timeout, in which nothing was sent.
func TestIdlenessDoesNotCountAsSilence(t *testing.T) {
	skipIfBrief(t)
	t.Parallel()
	near, far, n := twoHosts(t)
	j := jobOn(t, []*host{near, far}, peerTimeout(longTimeout)).join()
	time.Sleep(longTimeout / 2)
	began := time.Now()
	endOutage(t, began, harmless, n.silence(far))
	j.finish()
}

func TestCutWhileConnecting(t *testing.T) {
	t.Parallel()
	for _, c := range some(cuts...) {
		t.Run(c.name+"/for good", func(t *testing.T) {
			t.Parallel()
			near, far, n := twoHosts(t)
			_, dialler, acceptor := lazyPair(t, near, far, peerTimeout(shortTimeout))
			c.make(n, near)
			start := now()
			dialler.start(send{acceptor.number, small}).loses(acceptor)
			within(t, shortTimeout, start)
		})
		t.Run(c.name+"/briefly", func(t *testing.T) {
			skipIfBrief(t)
			t.Parallel()
			near, far, n := twoHosts(t)
			j, dialler, acceptor := lazyPair(t, near, far, peerTimeout(longTimeout))
			began := time.Now()
			mend := c.make(n, near)
			pending := dialler.start(send{acceptor.number, small})
			endOutage(t, began, harmless, mend)
			succeed(acceptor.start(recv{dialler.number, small}), pending)
			j.finish()
		})
	}
}

func (h *host) awaitBacklog(waiting bool) {
	eventually(h.t, "the listener's backlog changes", func() bool {
		return waiting == slices.ContainsFunc(h.sockets("listening"), func(s socket) bool { return s.unread > 0 })
	})
}

func TestCutDuringTheHandshake(t *testing.T) {
	t.Parallel()
	near, far, n := twoHosts(t)
	_, dialler, acceptor := lazyPair(t, near, far, peerTimeout(shortTimeout))
	suspend(acceptor)
	pending := dialler.start(send{acceptor.number, small})
	far.awaitBacklog(true)
	n.silence(far)
	cutAt := now()
	pending.loses(acceptor)
	within(t, shortTimeout, cutAt)
}

func TestStoppedRankWithAFullBacklogIsAlive(t *testing.T) {
	t.Parallel()
	for _, then := range some("resumed", "killed", "cut off") {
		t.Run(then, func(t *testing.T) {
			t.Parallel()
			near, far, n := twoHosts(t)
			far.sh("echo 1 >/proc/sys/net/core/somaxconn")
			_, dialler, acceptor := lazyPair(t, near, far, peerTimeout(shortTimeout))
			suspend(acceptor)
			_, port, err := net.SplitHostPort(far.sockets("listening")[0].address)
			ok(t, err)
			for range 2 { // the kernel takes one more than it is told to
				ok(t, near.do(func() error {
					conn, err := net.Dial("tcp", net.JoinHostPort(far.address, port))
					if err != nil {
						return err
					}
					return conn.Close()
				}))
			}
			pending := dialler.start(send{acceptor.number, small})
			if time.Sleep(2 * shortTimeout); pending.ended() {
				t.Fatalf("while its peer was stopped: %+v", pending.wait())
			}
			const notice = "takes no connection"
			dialler.awaitSaying(notice)
			if got := dialler.notices(notice); got != 1 {
				t.Errorf("%d notices of the wait, want 1", got)
			}
			switch then {
			case "resumed":
				resume(acceptor)
				succeed(acceptor.start(recv{dialler.number, small}), pending)
			case "killed":
				ok(t, acceptor.cmd.Process.Kill())
				pending.loses(acceptor)
			default:
				n.silence(far)
				cutAt := now()
				pending.loses(acceptor)
				within(t, shortTimeout, cutAt)
			}
		})
	}
}
