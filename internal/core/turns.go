package core

import "time"

// Goroutines that share a processor take turns by yielding it, where that is cheaper than
// parking or nothing else would make them.
const (
	// maxLaps is how often a waiter circles before it drives or parks.
	maxLaps = 4
	// A stream that never has to wait would keep its processor until Go preempts it, which takes
	// 10 ms or more. So where others may need it, a planned channel gives way once in streamTurn.
	streamTurn = 50 * time.Microsecond
	// A turn this long has gone to a goroutine that computes, and so would the next.
	longTurn = time.Millisecond
)

type turnState struct {
	circling  int           // waiters that have yielded instead of parking
	givingWay int           // streams that have yielded with no need to wait
	turnBegan time.Duration // a reading of the clock since the last yield
	keepUntil time.Duration // nobody yields before, to make up for a long turn
}

func (e *Engine) othersHaveYielded() bool { return e.circling|e.givingWay != 0 }

// yieldTurn lets other goroutines run, unless one has lately had a long turn. It reports whether it did.
func (e *Engine) yieldTurn() bool {
	if e.turnBegan < e.keepUntil {
		if e.turnBegan = e.now(); e.turnBegan < e.keepUntil {
			return false
		}
	}
	e.yield()
	now := e.now()
	if turn := now - e.turnBegan; turn > longTurn {
		e.keepUntil = now + turn
	}
	e.turnBegan = now
	return true
}

// circle lets the other waiters that are ready to run go first. By then w is often served.
func (e *Engine) circle(w *waiter) {
	for lap := 0; lap < maxLaps && w.remaining > 0 && e.waking|e.circling != 0; lap++ {
		if e.circling == 0 {
			e.turnBegan = e.now()
		}
		if e.flush(); w.remaining <= 0 {
			return // records to self have just been delivered
		}
		e.circling++
		yielded := e.yieldTurn()
		if e.circling--; !yielded {
			return
		}
		if w.remaining > 0 {
			e.progress()
		}
	}
}

// hasRivals reports whether a higher priority is open, or else another goroutine is in a call.
func (ch *Channel) hasRivals() bool {
	if l := ch.link; len(l.levels) > 1 {
		return l.isMetered(ch.level)
	}
	e := ch.engine
	return e.driver != nil || e.waking|e.parked.Len() != 0 || e.othersHaveYielded()
}

// giveWay yields if a waiter has been served, or the stream has had its turn.
func (e *Engine) giveWay() {
	served := e.waking > 0 || e.driver != nil && e.driver.remaining <= 0
	if now := e.now(); served || now-e.turnBegan >= streamTurn {
		e.turnBegan = now
		e.givingWay++
		e.yieldTurn()
		e.givingWay--
	}
}
