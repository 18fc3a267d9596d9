package sched

import (
	"context"

	"github.com/tryst/tryst/internal/list"
)

// A Waiter is a goroutine inside a blocking call.
type Waiter struct {
	// Remaining is the number of notifications that it still waits for.
	Remaining int
	// Spare is the number of further ones that it has asked for, and can do without.
	Spare int

	node      list.Node[*Waiter] // In Scheduler.parked.
	condition list.Node[*Waiter] // In Scheduler.conditions.
	reached   func() bool
	request   Request // It is set while a helper rests.
	wake      chan struct{}
	turns     int // The times that it was woken only to drive.
}

// NewWaiter returns a Waiter for some notifications.
func (s *Scheduler) NewWaiter(notifications int) *Waiter {
	w := s.spare.Get()
	if w.wake == nil {
		w.node.Value, w.condition.Value, w.wake = w, w, make(chan struct{}, 1)
	}
	w.Remaining, w.Spare, w.turns = notifications, 0, 0
	return w
}

// Release recycles a Waiter that nothing will notify any more.
func (s *Scheduler) Release(w *Waiter) { s.spare.Put(w) }

// Notify tells w that one of the things that it waits for has happened.
func (s *Scheduler) Notify(w *Waiter) {
	w.Remaining--
	if w.Remaining <= 0 && w.node.Listed() {
		s.unpark(w)
	}
}

// Await returns nil once w has nothing left to wait for, or else ctx's error. It may release the
// lock meanwhile.
func (s *Scheduler) Await(ctx context.Context, w *Waiter) (err error) {
	if s.waking|s.yields.waiters != 0 {
		s.yieldToWaiters(w)
	} else if s.yields.company {
		s.yieldToCompany()
	}
	for w.Remaining > 0 && err == nil {
		relieved := false
		if s.Unattended() {
			relieved = s.drive(ctx, w)
			if w.Remaining <= 0 {
				break
			}
		}
		if err = ctx.Err(); err == nil {
			s.park(ctx, w, relieved)
		}
	}
	if s.parked.Len() > 0 {
		s.handOver()
	}
	s.EndCall()
	return err
}

// AwaitCondition waits until reached, which is asked after every round of progress, returns true, or
// until Stop. It asks again after waking, since the state may have changed while the lock was free.
func (s *Scheduler) AwaitCondition(ctx context.Context, reached func() bool) (err error) {
	for err == nil && !s.background.stopped && !reached() {
		w := s.NewWaiter(1)
		w.reached = reached
		s.conditions.Push(&w.condition)
		err = s.Await(ctx, w)
		w.condition.Remove()
		w.reached = nil
		s.Release(w)
	}
	return err
}

// progress is Work.Progress, followed by a look at the conditions.
func (s *Scheduler) progress() bool {
	worked := s.work.Progress()
	for n := s.conditions.First(); n != nil; {
		w := n.Value
		n = n.Next()
		if w.reached() {
			w.condition.Remove()
			s.Notify(w)
			worked = true
		}
		s.work.Flush()
	}
	return worked
}

// drive spins on progress until w is served, another waiter is, ctx ends, or sleeping has become cheaper.
// A waiter that was woken only to drive also stops, and reports that it is relieved, if another goroutine
// keeps receiving: that one will poll as soon as it runs out of messages, and needs no second CPU for it.
func (s *Scheduler) drive(ctx context.Context, w *Waiter) (relieved bool) {
	s.driver, s.background.hurried = w, false
	if s.background.listening {
		s.Interrupt()
	}
	s.spinner.reset()
	calls, receives := s.calls, s.receives
	for {
		worked := s.progress()
		if w.Remaining <= 0 || s.waking > 0 {
			break
		}
		s.YieldLock()
		relieved = w.turns > 0 && s.receives-receives >= steadyStandIns
		if w.Remaining <= 0 || relieved || !s.spin(ctx, worked) {
			break
		}
	}
	s.driver = nil
	s.yields.company = s.yields.company || s.calls != calls
	return relieved
}

// Receiving says that a blocking receive or probe begins.
func (s *Scheduler) Receiving() { s.receives++ }

func (s *Scheduler) park(ctx context.Context, w *Waiter, relieved bool) {
	s.work.Flush()
	if w.Remaining <= 0 {
		return // Records to self have just been delivered.
	}
	s.BeginCall()
	s.parked.Push(&w.node)
	if s.Unattended() && !relieved {
		s.Hurry()
	}
	s.mu.Unlock()
	woken := s.machine.Await(w.wake, ctx.Done())
	s.Lock()
	if w.node.Listed() {
		w.node.Remove()
		return
	}
	s.waking--
	s.spinner.woken(s.Now())
	if !woken {
		<-w.wake
	}
}

func (s *Scheduler) unpark(w *Waiter) {
	w.node.Remove()
	s.waking++
	w.wake <- struct{}{}
}

// handOver finds a driver for the parked waiters, if they have none. A goroutine that waits for long
// is not woken each time another leaves; the background goroutine covers for it instead.
func (s *Scheduler) handOver() {
	if s.Unattended() && s.parked.Last().Value.turns < maxWaiterYields {
		s.wakeToDrive()
	}
}

func (s *Scheduler) wakeToDrive() {
	w := s.parked.Last().Value
	w.turns++
	s.unpark(w)
}

// Unattended reports whether no waiter is making progress, or is about to.
func (s *Scheduler) Unattended() bool { return s.driver == nil && s.waking == 0 }

// Waking reports whether a waiter has been woken, and may need the caller's processor.
func (s *Scheduler) Waking() bool { return s.waking > 0 }

// WantsMore reports whether links should go on delivering. A waiter that has its message is better off
// leaving the next ones for their own receives, unless another has parked lately and may be next.
func (s *Scheduler) WantsMore() bool {
	return s.driver == nil || s.driver.Remaining > 0 || s.parked.Len() > 0 && s.parked.Last().Value.turns < maxWaiterYields
}
