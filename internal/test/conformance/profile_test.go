package conformance

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// The cases are recorded, to learn their call sites, and then run under random advice for those.
func TestNoProfileChangesResults(t *testing.T) {
	if *verbs {
		t.Skip("a profile only chooses among the protocols that the other cases force")
	}
	var followed atomic.Uint64
	tc := testCase{run: func(t *rank, c *engine.Comm) {
		randomTraffic(t, c)
		t.meet()
		budgetLasts(t, c)
		bothSendFirst(t, c)
		followed.Add(c.Stats().Counters["profile.followed"])
	}}
	for i, transport := range transports() {
		dir, random := t.TempDir(), rand.New(rand.NewPCG(*seed, uint64(i)))
		j := soloJob(config{transport, auto}, tc)
		j.options = []engine.Option{engine.WithCheck(false), engine.WithTrace(dir)}
		t.Run(transport+"/recorded", j.runAsGoroutines)
		ranks, err := files.ReadTraces(dir)
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			file := filepath.Join(dir, "profile")
			if err := os.WriteFile(file, files.FormatProfile(randomProfile(random, ranks)), 0o600); err != nil {
				t.Fatal(err)
			}
			j.options[1] = engine.WithProfile(file)
			if t.Run(transport+"/tuned", j.runAsGoroutines); followed.Swap(0) == 0 {
				t.Error("no message followed the profile")
			}
		}
	}
}

// bothSendFirst relies on more buffering than the API promises, but no more than auto gives.
func bothSendFirst(t *rank, c *engine.Comm) {
	for range 16 {
		for _, size := range []int{12 << 10, 40 << 10, 256 << 10} {
			t.send(c, 1-c.Rank(), 0, size)
			t.recv(c, 1-c.Rank(), 0, size)
		}
	}
}

// randomProfile advises each rank differently, on short messages too, and changes its mind every few calls.
func randomProfile(random *rand.Rand, ranks []trace.Rank) *profile.Profile {
	p := &profile.Profile{Build: ranks[0].Build, Machine: ranks[0].Machine, Ranks: len(ranks)}
	someTime := func() time.Duration { return []time.Duration{0, 0, time.Millisecond, time.Hour}[random.IntN(4)] }
	for _, r := range ranks {
		seen := map[profile.Entry]bool{}
		for _, s := range r.Streams {
			e := profile.Entry{File: r.Sites[s.Site].File, Line: r.Sites[s.Site].Line, Sends: s.Sends, Class: s.Class, Rank: r.Rank}
			if seen[e] {
				continue
			}
			for seen[e] = true; e.From < 400; e.From += 1 + random.IntN(8) {
				e.Protocol = rendezvous.Forceable()[random.IntN(len(protocols))]
				e.SenderAway, e.ReceiverAway, e.ReceiverLate = someTime(), someTime(), someTime()-time.Millisecond
				p.Entries = append(p.Entries, e)
			}
		}
	}
	return p
}
