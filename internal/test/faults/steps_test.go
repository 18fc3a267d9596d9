package faults

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A course is one way for a message to go.
type course struct {
	name, protocol string
	sender         transfer
	// Records that it must involve, so that a test cannot pass by taking another course.
	onShm, onTCP string
}

var courses = []course{
	{"cooperative", "cooperative", transfer{Size: large, Early: true, Alloc: true}, "RTS CTS Share Written Taken", "RTS Data"},
	{"eager", "auto", transfer{Size: small, Early: true, Synchronous: true}, "Short Taken", "Short Taken"},
	{"eager in parts", "auto", transfer{Size: 60 << 10, Early: true}, "Long More", "Long More"},
	{"sender-get", "sender-get", transfer{Size: large, Early: true}, "RTS Taken", "RTS Fetch Data Taken"},
	{"sender-put", "sender-put", transfer{Size: large, Early: true}, "RTS CTS Written", "RTS CTS Data"},
	{"receiver-put", "receiver-put", transfer{Size: large}, "RTR RTS Written", "RTR RTS Data"},
	{"hybrid", "hybrid", transfer{Size: large, Early: true}, "RTS Staged Taken", "RTS Staged Fetch Data Taken"},
	{"cooperative after an RTR", "cooperative", transfer{Size: large}, "RTR RTS", "RTR RTS Data"},
}

// A trial is a course, on a transport, with the victim on one side.
type trial struct {
	victim    transfer
	env, want []string
}

func TestPeerIsStruckAtEachStep(t *testing.T) {
	for _, c := range some(courses...) {
		c.sender.Sends = true
		for _, via := range []struct{ name, want string }{{"shm", c.onShm}, {"tcp", c.onTCP}} {
			env, want := []string{"TRYST_TRANSPORT=" + via.name, "TRYST_PROTOCOL=" + c.protocol}, strings.Fields(via.want)
			t.Run(c.name+"/"+via.name+"/sender", trial{c.sender, env, want}.run)
			t.Run(c.name+"/"+via.name+"/receiver", trial{c.sender.opposite(0), env, want}.run)
		}
	}
}

// run learns the steps from the first transfer, and then tries each by itself.
func (tr trial) run(t *testing.T) {
	s := tr.stage(t)
	steps := s.stopAtEachStep(tr.victim)
	t.Log(strings.Join(steps, ", "))
	var cancelled, killed []string
	for _, step := range steps {
		if s.cancelAt(step, tr.victim) {
			cancelled = append(cancelled, step)
		}
	}
	t.Logf("%d of %d cancels won", s.survivor.notices(cancelWon), len(cancelled))
	s.victim.do(arm{})
	s.finish()

	tr.checkReached(t, cancelled)
	if brief() {
		steps, tr.want = steps[len(steps)/2:][:2], nil // processes are dear
	}
	for i, step := range steps {
		signals := []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP}
		if !*all {
			signals = signals[i%2:][:1]
		}
		for _, signal := range signals {
			t.Run(signal.String()+" "+step, func(t *testing.T) {
				if tr.stage(t).killAt(arm{step, signal}, tr.victim) {
					killed = append(killed, step)
				}
			})
		}
	}
	tr.checkReached(t, killed)
}

func (tr trial) checkReached(t *testing.T, steps []string) {
	t.Helper()
	for _, kind := range tr.want {
		if !slices.Contains(steps, "sending "+kind) && !slices.Contains(steps, "taking "+kind) {
			t.Errorf("no record of kind %s among the steps %q", kind, steps)
		}
	}
}

// A scene is a job in which the victim will deal with the survivor.
type scene struct {
	*job
	survivor, victim, bystander *rank
}

func (tr trial) stage(t *testing.T) scene {
	j := localJob(t, 3, tr.env...)
	s := scene{j, j.ranks[0], j.ranks[1], j.ranks[2]}
	j.joinWithStepped(s.victim)
	return s
}

func (j *job) joinWithStepped(victim *rank) {
	calls := []*call{victim.start(joinStepped{})}
	for _, r := range j.ranks {
		if r != victim {
			calls = append(calls, r.start(join{}))
		}
	}
	succeed(calls...)
}

func (s scene) othersGoOn() {
	s.t.Helper()
	exchange(s.survivor, s.bystander, 100<<10)
}

// stops waits until the victim has stopped, or its call has ended, and reports which.
func (r *rank) stops(during *call) (stopped bool) {
	r.t.Helper()
	eventually(r.t, "the victim stops or is done", func() bool {
		stopped = r.stopped()
		return stopped || during.ended()
	})
	return stopped
}

// kill returns once the process has ended, and all that it said has been read.
func (r *rank) kill() {
	_ = r.cmd.Process.Kill() // it may have done that itself
	_ = r.cmd.Wait()
}

func (s scene) stopAtEachStep(part transfer) (steps []string) {
	s.victim.do(arm{Signal: syscall.SIGSTOP})
	victims, survivors := part.start(s.victim, s.survivor)
	for s.victim.stops(victims) {
		s.othersGoOn()
		resume(s.victim)
	}
	return succeed(victims, survivors)[0].Steps
}

// cancelAt has the survivor cancel while the victim is stopped, which fixes how that race goes.
func (s scene) cancelAt(step string, part transfer) (reached bool) {
	s.victim.do(arm{step, syscall.SIGSTOP})
	victims, survivors := part.start(s.victim, s.survivor)
	if reached = s.victim.stops(victims); reached {
		s.survivor.do(cancel{})
		s.othersGoOn()
		resume(s.victim)
	}
	succeed(victims, survivors)
	return reached
}

// killAt has the victim die at once, or stop there until the survivor has done what it can alone.
func (s scene) killAt(strike arm, part transfer) (reached bool) {
	s.victim.do(strike)
	victims, survivors := part.start(s.victim, s.survivor)
	if s.victim.stops(victims) {
		s.othersGoOn()
	}
	killedAt := now()
	s.victim.kill()
	// The transfer has succeeded, with the right bytes, if the victim had done enough.
	if report := survivors.wait(); report.Error != "" && !report.blames(s.victim) {
		s.t.Fatal(report.Error)
	}
	s.survivor.start(swap{s.victim.number, small}).loses(s.victim)
	s.bystander.start(recv{s.victim.number, small}).loses(s.victim)
	within(s.t, time.Second, killedAt)
	s.othersGoOn()
	succeed(s.survivor.start(leave{}), s.bystander.start(leave{}))
	return strings.Contains(s.victim.stderr.String(), struck)
}

// A rank that dies while it makes a link has not exited, and nobody waits for it.
func TestPeerIsKilledWhileJoining(t *testing.T) {
	for _, transport := range some("shm", "tcp") {
		for _, victimDials := range some(true, false) {
			for _, step := range some("before greeting", "before joining", "after joining") {
				t.Run(fmt.Sprintf("%s/dials %v/%s", transport, victimDials, step), func(t *testing.T) {
					j := localJob(t, lazySize, "TRYST_TRANSPORT="+transport)
					survivor, victim := j.ranks[0], j.ranks[stranger]
					j.joinWithStepped(victim)
					survivor.reaches(victim, "")
					victim.do(arm{step, syscall.SIGKILL})
					if victimDials {
						victim.start(send{survivor.number, small})
						victim.awaitSaying(struck)
					}
					survivor.start(recv{victim.number, small}).loses(victim)
					victim.awaitSaying(struck)
					exchange(survivor, j.ranks[1], large)
				})
			}
		}
	}
}
