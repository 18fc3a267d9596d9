package callsite

import (
	"slices"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/selector"
)

func TestTheLogShowsEveryWayOfWaitingAsAWait(t *testing.T) {
	const us = time.Microsecond
	var now time.Duration
	var table *Table
	receive := func() *Call { return table.Begin("Irecv", 1, selector.Receiving, 8, false) }
	post := func() *Call {
		c := receive()
		now += us
		c.Posted(now)
		now += 100 * us
		return c
	}
	probe := func(took time.Duration) {
		c, _ := table.BeginProbe()
		now += took
		table.End(c, nil)
	}
	for name, c := range map[string]struct {
		program   func()
		wait, end time.Duration // They count from the start of the program, in microseconds.
	}{
		"polls after work, but not the one before it": {func() {
			c := post()
			c.Tested(false, now, now)
			now += 100 * us
			for i := range 10 {
				c.Tested(i == 9, now, now+us)
				now += 2 * us
			}
			table.End(c, &Outcome{})
		}, 201, 220},
		"only the WaitAny in which it ends": {func() {
			c, pending := post(), true
			for _, ends := range []bool{false, true} {
				table.Wait(1, func(int) (*Call, bool) { return c, pending }, func() { now, pending = now+10*us, !ends })
				now += 100 * us
			}
			table.End(c, &Outcome{})
		}, 211, 221},
		"probes just before": {func() {
			probe(300 * us)
			probe(us)
			table.End(receive(), &Outcome{Blocking: true})
		}, 0, 301},
		"no probe before work": {func() {
			probe(300 * us)
			now += 100 * us
			table.End(receive(), &Outcome{Blocking: true})
		}, 400, 400},
	} {
		now, table = time.Second, New(0, true, nil, func() time.Duration { return now })
		c.program()
		var r trace.Rank
		table.Fill(&r)
		if log := slices.Collect(r.Log.Operations); len(log) != 1 || log[0].Wait != time.Second+c.wait*us || log[0].End != time.Second+c.end*us {
			t.Errorf("%s: got %+v", name, log)
		}
	}
}
