package main

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

func serial(sensor, frames int) (energy float64, alarms []int64) {
	for n := range frames * frameLen {
		v := float64(sample(sensor, n))
		if energy += v * v; v > threshold {
			alarms = append(alarms, int64(n/frameLen))
		}
	}
	return energy, alarms
}

func TestReportsMatchASerialRun(t *testing.T) {
	const ranks, frames = 3, 50
	enginetest.Run(t, ranks, func(t *testing.T, c *engine.Comm) {
		reports, err := pipeline(t.Context(), c, frames, 10*time.Millisecond, time.Hour)
		if err != nil || c.Rank() == 0 && len(reports) != ranks-1 {
			t.Fatalf("%d reports, %v", len(reports), err)
		}
		for i, r := range reports {
			if energy, alarms := serial(i+1, frames); r.energy != energy || !slices.Equal(r.alarms, alarms) || len(alarms) == 0 {
				t.Errorf("sensor %d: got %+v, want energy %v and alarms %v", i+1, r, energy, alarms)
			}
		}
	})
}

func TestImpossibleRateIsRefused(t *testing.T) {
	enginetest.Run(t, 2, func(t *testing.T, c *engine.Comm) {
		if _, err := pipeline(t.Context(), c, 1, time.Nanosecond, time.Hour); !errors.Is(err, engine.ErrLimit) {
			t.Errorf("got %v", err)
		}
	})
}
