package bench

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

func TestAutomaticIterationsStayWithinBounds(t *testing.T) {
	for _, k := range []Case{{Kind: PingPong, Size: 8}, {Kind: Ring, Size: 8}, {Kind: Arrival, Size: 32 << 10}} {
		k.Method = Method{Iterations: Automatic, Warmup: Automatic, Time: time.Nanosecond}
		runRanks(t, 4, func(t *testing.T, c *engine.Comm) {
			m, err := Measure(t.Context(), c, k)
			if err != nil || len(m.Samples) != MinBatches {
				t.Errorf("%s: %d samples, %v", k.Kind, len(m.Samples), err)
			}
		})
	}
}

// In a sweep, every size but the first follows a whole measurement.
func TestTheFirstSizeStartsAsWarmAsTheOthers(t *testing.T) {
	o := Options{Sizes: Sizes{64 << 10, 64 << 10}, Method: Method{Iterations: 1, Warmup: Automatic, Time: time.Nanosecond}}
	runRanks(t, 2, func(t *testing.T, c *engine.Comm) {
		var before uint64
		j := &Job{comm: c, kind: PingPong, options: o, progress: func(int, int) {}}
		err := j.eachSize(t.Context(), func(Case) error {
			before = sum(c.Stats().Messages)
			return nil
		})
		if want := uint64(WarmupMessages/2 + MinBatches); err != nil || before < want {
			t.Errorf("%d messages came before the first size, want %d or more: %v", before, want, err)
		}
	})
}

func TestValidationCatchesCorruption(t *testing.T) {
	last := func(l *lane) []byte { return l.out.distinct[len(l.out.distinct)-1] }
	faults := map[string]func(l *lane){
		"one bit":   func(l *lane) { last(l)[l.Size-1] ^= 1 },
		"too short": func(l *lane) { l.out.messages[0] = l.out.messages[0][:l.Size-1] },
		"reordered": func(l *lane) { l.out.messages[0], l.out.messages[1] = l.out.messages[1], l.out.messages[0] },
		"stale":     func(l *lane) { l.serial--; l.writeOut() },
		"none":      func(*lane) {},
	}
	for name, fault := range faults {
		for _, kind := range []Kind{PingPong, Stream, BiStream} {
			for _, size := range []int{3, 20_001} {
				k := Case{Kind: kind, Size: size, Method: Method{Iterations: 2, Validate: true}}
				if kind != PingPong {
					k.Window = 2
				}
				runRanks(t, 2, func(t *testing.T, c *engine.Comm) {
					l, err := newLane(c, k, 0)
					if err != nil {
						t.Fatal(err)
					}
					if l.leader {
						l.rewrite()
						fault(l)
						l.Validate = false // so that run does not write the messages again
						if err := errors.Join(l.meet(t.Context()), l.run(t.Context(), 1)); err != nil {
							t.Error(err)
						}
						return
					}
					err = l.run(t.Context(), 1)
					if caught := err != nil && strings.Contains(err.Error(), "validation failed"); caught == (name == "none") {
						t.Errorf("fault %s, %s of %d bytes: got %v", name, kind, size, err)
					}
				})
			}
		}
	}
}

// runRanks leaves checking off, so that messages take the paths that a benchmark times.
func runRanks(t *testing.T, ranks int, f func(*testing.T, *engine.Comm)) {
	t.Helper()
	enginetest.Run(t, ranks, f, engine.WithCheck(false))
}
