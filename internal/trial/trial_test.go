package trial

import (
	"testing"
	"time"
)

func TestTheFasterWayWinsAsTheCostsChange(t *testing.T) {
	var trial Trial
	const steady, uses = 45 * time.Microsecond, 10_000
	for _, changing := range []time.Duration{30 * time.Microsecond, 170 * time.Microsecond, 30 * time.Microsecond} {
		var total time.Duration
		for range uses {
			way, took := trial.Next(), changing
			if way {
				took = steady
			}
			trial.Record(way, 1<<20, took)
			total += took
		}
		if best := uses * min(changing, steady); total > best*11/10 || trial.Favourite() != (steady < changing) {
			t.Errorf("against %v the uses took %v, and at best %v", changing, total, best)
		}
	}
}

func TestOneStallDoesNotUnseatTheFavourite(t *testing.T) {
	var trial Trial
	trial.Record(false, 1, 10)
	trial.Record(true, 1, 20)
	trial.Record(false, 1, time.Second)
	if trial.Favourite() {
		t.Error("it has")
	}
}
