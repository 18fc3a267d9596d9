package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/test/interleave/sched"
)

const (
	// With the three lanes of the rewritten shm, five senders are enough to compete for them.
	minRanks, maxRanks = 3, 6
	// maxRounds bounds how often a job may come to rest before its ranks have done their work.
	maxRounds = 5000
)

// A job is one run: ranks that are all linked to each other, and the faults that strike them.
type job struct {
	*sched.Scheduler
	ranks []*rank

	// The seed chooses these, so that jobs differ in kind and not only in order.
	kills, closes bool // whether a strike may have that effect; it may always stop a rank
	cuts          bool // ranks may close a single link, and live on
	moves         bool // half of the turns begin a transfer
	focus         int  // in quarters, how much of the traffic is to or from rank 0
	longest       int  // body of a record
}

// run returns the points and marks that a seed's job has reached, and its failure.
func run(seed uint64, transcript io.Writer) (reached map[string]int, err error) {
	s := sched.New(seed, transcript)
	j := &job{
		Scheduler: s, kills: s.Rand.IntN(2) == 0, closes: s.Rand.IntN(2) == 0, cuts: s.Rand.IntN(4) == 0,
		moves: s.Rand.IntN(4) == 0, focus: s.Rand.IntN(5), longest: oneOf(s.Rand, 40, 2<<10, maxBody, maxBody),
	}
	s.Strike = j.strike
	if err = j.open(minRanks + s.Rand.IntN(maxRanks-minRanks+1)); err == nil {
		err = j.play()
	}
	for _, r := range j.ranks {
		err = errors.Join(err, r.free())
	}
	return s.Reached, errors.Join(err, s.Close())
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (j *job) failf(format string, args ...any) { j.Fail(fmt.Errorf(format, args...)) }

func (j *job) open(size int) error {
	for index := range size {
		r, err := newRank(j, index, size)
		if err != nil {
			return fmt.Errorf("setup: %w", err)
		}
		for _, earlier := range j.ranks {
			err = errors.Join(err, join(earlier, r))
		}
		j.ranks = append(j.ranks, r)
		if err != nil {
			return fmt.Errorf("setup: %w", err)
		}
	}
	return nil
}

// join links two ranks. Each starts its end later, when it likes.
func join(a, b *rank) error {
	conns, err := socketPair(a.Own, b.Own)
	if err != nil {
		return err
	}
	near, far := &end{rank: a}, &end{rank: b}
	near.far, far.far = far, near
	a.ends, b.ends = append(a.ends, near), append(b.ends, far)
	errs := make(chan error)
	for i, e := range []*end{near, far} {
		go func() {
			link, err := e.rank.transport.Join(conns[i], e.far.rank.index)
			e.link = link
			e.fastPath, _ = link.(fastPath)
			errs <- errors.Join(err, conns[i].Close())
		}()
	}
	return errors.Join(<-errs, <-errs)
}

// socketPair shows each end's descriptor to its owner.
func socketPair(owners ...func(socket int)) (conns [2]net.Conn, err error) {
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return conns, err
	}
	for i, own := range owners {
		own(sockets[i])
	}
	for i, socket := range sockets {
		file := os.NewFile(uintptr(socket), "socket")
		conns[i], err = net.FileConn(file)
		if err = errors.Join(err, file.Close()); err != nil {
			break
		}
	}
	return conns, err
}

// startPoller has Go open the descriptors of its poller, which a run would otherwise take for its own.
func startPoller() error {
	conns, err := socketPair()
	if err != nil {
		return err
	}
	return errors.Join(conns[0].Close(), conns[1].Close())
}

// strike brings a fault upon a rank, wherever it is. Two ranks are spared all but stops, to judge by.
func (j *job) strike(p *sched.Process) {
	var r *rank
	for _, other := range j.ranks {
		if other.Process == p {
			r = other
		}
	}
	expendable := r.leaving || len(j.staying()) > 2
	switch fault := j.Rand.IntN(4); {
	case fault == 0 && j.kills && expendable:
		r.kill()
	case fault == 1 && j.closes && expendable:
		r.leave()
	default:
		p.Stop()
	}
}

func (j *job) staying() (ranks []*rank) {
	for _, r := range j.ranks {
		if !r.leaving && !r.Ended() {
			ranks = append(ranks, r)
		}
	}
	return ranks
}

// play lets the ranks do their work. Then all but one leave, which must have everything
// back that it lent them. Then that one leaves too.
func (j *job) play() error {
	if err := j.finishWork(); err != nil {
		return err
	}
	// Two ranks are never struck down while they stay, so there is one to choose.
	last := oneOf(j.Rand, j.staying()...)
	for _, r := range j.staying() {
		if r != last {
			r.leave()
		}
	}
	if err := j.finishWork(); err != nil {
		return err
	}
	last.judgeHoldings()
	last.leave()
	if err := j.finishWork(); err != nil {
		return err
	}
	for _, r := range j.ranks {
		r.judgeRevoked()
	}
	return j.Settle()
}

// finishWork judges the job each time that it comes to rest, and then lets a stopped
// rank go on or a timer fire. So nothing that is due may wait for either.
func (j *job) finishWork() error {
	var waiting []*rank
	for range maxRounds {
		if err := j.Settle(); err != nil {
			return err
		}
		j.judgeRest()
		waiting = waiting[:0]
		for _, r := range j.ranks {
			if r.Stopped() || !r.Ended() && r.hasPlans() {
				waiting = append(waiting, r)
			}
		}
		if len(waiting) == 0 {
			return j.Settle()
		}
		switch r := oneOf(j.Rand, waiting...); {
		case !r.Stopped():
			r.FireTimers()
		case j.kills && j.Rand.IntN(8) == 0 && (r.leaving || len(j.staying()) > 2):
			r.kill()
		default:
			r.Continue()
		}
	}
	return fmt.Errorf("stall: %v never finish, as a Fence does not succeed", waiting)
}

// judgeRest checks that nothing is due at a rank that sleeps.
func (j *job) judgeRest() {
	j.Logf("the job is at rest")
	for _, r := range j.ranks {
		for _, e := range r.ends {
			if !r.Stopped() && !r.Ended() && e.state == up {
				e.judgeRest()
			}
		}
	}
}

// absentees says which ranks do not run, for the text of a failure.
func (j *job) absentees() string {
	var text strings.Builder
	for _, r := range j.ranks {
		switch {
		case r.Stopped():
			fmt.Fprintf(&text, "; %v is stopped before %s", r, r.Site())
		case r.killed:
			fmt.Fprintf(&text, "; %v was killed before %s", r, r.Site())
		case r.Ended():
			fmt.Fprintf(&text, "; %v has closed", r)
		case r.leaving:
			fmt.Fprintf(&text, "; %v is closing", r)
		}
	}
	return text.String()
}
