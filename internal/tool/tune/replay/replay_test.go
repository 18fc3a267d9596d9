package replay

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// uneven2 has rank 1 work three times as long as rank 0.
func uneven2(j *job, _ int) {
	j.work(0, 100*us)
	j.work(1, 300*us)
	j.allreduce(3, 10*us, 0, 1)
}

func TestThePathCrossesRanksThroughMessagesAndCollectives(t *testing.T) {
	// Rank 2 holds up rank 1 in their collective, and rank 1 then holds up rank 0 with a message.
	r := Replay(repeat(3, 100, func(j *job, _ int) {
		j.work(1, 50*us)
		j.work(2, 400*us)
		j.allreduce(3, 10*us, 1, 2)
		j.work(1, 200*us)
		j.pass(1, 0, long, rendezvous.SenderGet, 100*us)
		j.work(0, 80*us)
		j.allreduce(4, 20*us, 0, 1, 2)
	}), Options{})
	wantNear(t, "the run", r.Measured.Run, 100*810*us)
	want := map[int]Stretch{3: {Work: 400 * us, InCall: 10 * us, Rank: 2}, 1: {Work: 200 * us, Rank: 1}, 2: {InCall: 100 * us}, 4: {Work: 80 * us, InCall: 20 * us}}
	for _, s := range r.Path {
		if w := want[s.Line]; s.Work != 100*w.Work || s.InCall != 100*w.InCall || s.Rank != w.Rank {
			t.Errorf("line %d has %+v, want 100 times %+v", s.Line, s, w)
		}
	}
	if len(r.Path) != len(want) || r.Path[0].Line != 3 || r.Predicted != r.Measured {
		t.Errorf("got %+v", r)
	}
}

// Each case is a program as it is, and as it would be after the change that the first finding names.
func TestAFindingSavesWhatTheChangedProgramDoes(t *testing.T) {
	for title, c := range map[string]struct {
		line          int
		before, after func(j *job, i int)
	}{
		"Rank 1 has more work": {3, uneven2, func(j *job, _ int) {
			j.work(0, 200*us)
			j.work(1, 200*us)
			j.allreduce(3, 10*us, 0, 1)
		}},
		"Join these small messages": {1, func(j *job, _ int) {
			for range 20 {
				j.pass(0, 1, 8, rendezvous.Eager, 5*us)
			}
			j.allreduce(3, 50*us, 0, 1)
		}, func(j *job, _ int) {
			j.pass(0, 1, 160, rendezvous.Eager, 5*us)
			j.allreduce(3, 50*us, 0, 1)
		}},
		"Join these small collectives": {4, func(j *job, _ int) {
			j.allreduce(3, 30*us, 0, 1)
			j.allreduce(4, 30*us, 0, 1)
			j.work(0, 40*us)
			j.work(1, 40*us)
		}, func(j *job, _ int) {
			j.allreduce(3, 30*us, 0, 1)
			j.work(0, 40*us)
			j.work(1, 40*us)
		}},
		"Take this buffer from Alloc": {1, func(j *job, _ int) {
			j.pass(0, 1, long, rendezvous.Cooperative, 100*us)
			j.allreduce(3, 50*us, 0, 1)
		}, func(j *job, _ int) {
			j.pass(0, 1, long, rendezvous.Cooperative, 50*us)
			j.allreduce(3, 50*us, 0, 1)
		}},
	} {
		r, after := Replay(repeat(2, 200, c.before), Options{}), Replay(repeat(2, 200, c.after), Options{})
		saved := 1 - float64(after.Measured.Run)/float64(r.Measured.Run)
		if len(r.Findings) == 0 || r.Findings[0].Title != title || r.Findings[0].Line != c.line || math.Abs(r.Findings[0].Saves-saved) > 0.04 {
			t.Errorf("%s at line %d saves %.2f, but got %+v %s", title, c.line, saved, r.Findings, r.Withheld)
		}
	}
}

func saves(r Result, title string) float64 {
	if i := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Title == title }); i >= 0 {
		return r.Findings[i].Saves
	}
	return 0
}

// The copy can pass to the side that has time to spare, and that saves nothing if it is the busier one.
func TestOverlapHelpsOnlyTheBusierSide(t *testing.T) {
	const earlier, overlap = "Post this receive earlier", "Overlap this send"
	for title, work := range map[string][2]time.Duration{earlier: {100 * us, 400 * us}, overlap: {400 * us, 100 * us}} {
		ranks := repeat(2, 200, func(j *job, _ int) {
			j.work(0, work[0])
			j.pass(0, 1, long, rendezvous.Cooperative, 100*us)
			j.work(1, work[1])
		})
		if got := saves(Replay(ranks, Options{}), overlap); got > 0 {
			t.Errorf("with no device, overlapping saves %.2f", got)
		}
		ranks[0].Links[1].Offloaded, ranks[1].Links[0].Offloaded = true, true
		r := Replay(ranks, Options{})
		if got := saves(r, title); math.Abs(got-0.2) > 0.01 || saves(r, earlier)+saves(r, overlap) != got {
			t.Errorf("%s should save a fifth, and the other nothing: %+v", title, r.Findings)
		}
		if len(r.Findings) > MaxFindings || !slices.IsSortedFunc(r.Findings, func(a, b Finding) int { return int(1000 * (b.Saves - a.Saves)) }) {
			t.Errorf("the findings are out of order: %+v", r.Findings)
		}
	}
}

func TestWorkThatChangesSidesIsUneven(t *testing.T) {
	r := Replay(repeat(2, 320, func(j *job, i int) {
		j.work(i/160, 300*us)
		j.work(1-i/160, 100*us)
		j.allreduce(3, 0, 0, 1)
	}), Options{})
	if len(r.Findings) != 1 || math.Abs(r.Findings[0].Saves-1.0/3) > 0.02 || !strings.Contains(r.Findings[0].Change, "Other ranks") {
		t.Errorf("got %+v", r.Findings)
	}
}

func even(j *job, _ int) {
	j.work(0, 500*us)
	j.work(1, 500*us)
	j.allreduce(3, 5*us, 0, 1)
}

func TestAGoodProgramHasNoFindings(t *testing.T) {
	if r := Replay(repeat(2, 100, even), Options{}); len(r.Findings) > 0 || r.Withheld != "" {
		t.Errorf("got %+v", r)
	}
}

func TestBindingIsOnlyForUnboundRanks(t *testing.T) {
	options := Options{Stalled: func(_ int, from, to time.Duration) time.Duration { return (to - from) / 5 }}
	ranks := repeat(2, 100, even)
	if r := Replay(ranks, options); r.Unbound || len(r.Findings) > 0 {
		t.Errorf("bound ranks give %+v", r)
	}
	ranks[0].CPUs, ranks[1].CPUs, ranks[1].FirstCPU = 2, 2, 0
	if r := Replay(ranks, options); !r.Unbound || math.Abs(saves(r, "Bind the ranks")-0.2) > 0.01 {
		t.Errorf("unbound ranks give %+v", r)
	}
}

func TestTheCheckFailsWhenCostsDoNotRepeat(t *testing.T) {
	r := Replay(repeat(2, 100, func(j *job, i int) {
		uneven2(j, i)
		j.allreduce(7, []time.Duration{10, 2000}[i/90]*us, 0, 1) // It grows slow towards the end.
	}), Options{})
	wantNear(t, "the prediction", r.Predicted.Run, 100*320*us)
	if !strings.Contains(r.Withheld, "a.go:7") || len(r.Findings) > 0 || len(r.Path) == 0 {
		t.Errorf("got %+v", r)
	}
}

func TestARareCallIsNotTakenAtItsWord(t *testing.T) {
	r := Replay(repeat(2, 1, func(j *job, _ int) { j.pass(0, 1, long, rendezvous.SenderGet, 900*us) }), Options{})
	wantNear(t, "the prediction", r.Predicted.Run, 100*us)
	if r.Withheld == "" {
		t.Errorf("got %+v", r)
	}
}

func TestPredictionsAreWithheldWithAReason(t *testing.T) {
	for reason, spoil := range map[string]func(ranks []trace.Rank) []trace.Rank{
		"every rank": func(r []trace.Rank) []trace.Rank { return r[:1] },
		"outnumber":  func(r []trace.Rank) []trace.Rank { r[1].FirstCPU = 0; return r },
		"a clock":    func(r []trace.Rank) []trace.Rank { r[1].ClockError = trace.Unaligned; return r },
		"planned":    func(r []trace.Rank) []trace.Rank { r[0].Sites[0].Call = "Commit"; return r },
		"an earlier": func(r []trace.Rank) []trace.Rank {
			r[0].Log, r[0].Collectives = trace.Log{}, []trace.Collective{{Count: 1}}
			return r
		},
		"goroutines": func([]trace.Rank) []trace.Rank {
			j := newJob(2)
			for i := range 100 {
				uneven2(j, i)
			}
			end := j.now[0]
			j.now[0] = 0
			j.block(0, "Recv", 9, trace.Operation{Kind: trace.Receives}, end)
			return j.traces()
		},
	} {
		if r := Replay(spoil(repeat(2, 100, uneven2)), Options{}); !strings.Contains(r.Withheld, reason) || len(r.Findings) > 0 {
			t.Errorf("want %q, got %+v", reason, r)
		}
	}
}

func TestAFullLogEndsTheReplayOnAllRanks(t *testing.T) {
	ranks := repeat(2, 100, uneven2)
	ranks[0].Log = repeat(2, 40, uneven2)[0].Log
	ranks[0].Log.Full = true
	r := Replay(ranks, Options{})
	if !r.Partial || r.Measured.Run != 40*310*us || math.Abs(saves(r, "Rank 1 has more work")-0.32) > 0.02 {
		t.Errorf("got %+v", r)
	}
}

func TestASenderThatRunsOutOfRoomWaitsForItsReceiver(t *testing.T) {
	const room = 16
	var received []time.Duration
	r := Replay(repeat(2, 1000, func(j *job, i int) {
		j.number++
		sent := j.now[0] + us
		if i >= room && i%8 == 0 { // Room comes back for eight messages at a time.
			sent = max(sent, received[i-room+7]+us)
		}
		j.block(0, "Send", 1, trace.Operation{Kind: trace.Sends, Peer: 1, Protocol: rendezvous.Eager}, sent)
		j.block(1, "Recv", 2, trace.Operation{Kind: trace.Receives, Protocol: rendezvous.Eager}, max(sent, j.now[1])+40*us)
		received = append(received, j.now[1])
		j.work(1, 10*us)
	}), Options{})
	wantNear(t, "the time in calls", r.Predicted.InCalls, r.Measured.InCalls)
	if saves(r, "Join these small messages") == 0 {
		t.Errorf("the waits for room keep the messages from being joined: %+v", r.Findings)
	}
}

func TestFabric(t *testing.T) {
	ranks := repeat(2, 10, func(j *job, _ int) {
		j.pass(0, 1, long, rendezvous.SenderGet, 100*us)
		j.allreduce(3, us, 0, 1)
	})
	for _, text := range []string{"10us,4GB/s", "10 µs, 32 Gbit/s", "0.01ms,4000MB/s"} {
		fabric, err := ParseFabric(text)
		if err != nil {
			t.Fatal(err)
		}
		wantNear(t, text, Replay(ranks, Options{Fabric: fabric}).OnFabric, 10*(220+10)*us)
	}
	for _, text := range []string{"", "1us", "1,1GB/s", "-1us,1GB/s", "1us,12", "1us,0GB/s", "1us,1.2.3GB/s", "1us,1gb/s"} {
		if fabric, err := ParseFabric(text); err == nil {
			t.Errorf("%q gives %v", text, fabric)
		}
	}
}

// In any program the path is as long as the run, and the graph with each call's own cost gives the measured times.
func TestRandomProgramsAreExplainedWhole(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 17))
		ranks := repeat(4, 60, func(j *job, _ int) {
			some, cost := random.Perm(4), time.Duration(1+random.IntN(9))*us
			j.work(some[0], time.Duration(random.IntN(200))*us)
			if protocol := rendezvous.Protocol(random.IntN(int(rendezvous.NumProtocols))); protocol == rendezvous.Auto {
				j.allreduce(3, cost, some[:2+random.IntN(3)]...)
			} else {
				j.pass(some[0], some[1], 8<<random.IntN(18), protocol, cost)
			}
		})
		g, r, length := newGraph(ranks), Replay(ranks, Options{Fabric: &Fabric{Rate: 1}}), time.Duration(0)
		for _, s := range r.Path {
			length += s.Work + s.InCall
		}
		own := g.steps.clone()
		for i := range own {
			took, _ := g.measuredCost(i)
			own[i].cost = fixedCost(took)
		}
		slices.Reverse(g.order) // The order is only for speed.
		if times, sound := own.play(g.order); !sound || !slices.Equal(times, g.measured) || length != r.Measured.Run {
			t.Fatalf("seed %d: the path has %v of %v, or the replay differs", seed, length, r.Measured.Run)
		}
	}
}
