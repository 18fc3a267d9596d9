package tune

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

func TestEachPhaseScalesToItsTotals(t *testing.T) {
	a := newJob(2).phase(0, 1, long, 300, 100, lateReceiver).phase(0, 1, long, 100, 2, lateSender).analyze(t)
	wantNear(t, "late receivers", a.Waiting.LateReceiver, 300*1000*us)
	wantNear(t, "late senders", a.Waiting.LateSender, 100*1000*us)
	wantNear(t, "the protocol", a.Waiting.Protocol, 400*200*us)
	want := Traffic{From: 0, To: 1, Count: 400, Bytes: 400 * long, SenderWaited: 340_000 * us, ReceiverWaited: 140_000 * us}
	if !slices.Equal(a.Traffic, []Traffic{want}) {
		t.Errorf("traffic is %+v", a.Traffic)
	}
	wantText(t, a, "340ms 300ms 40ms 400 sent 1MiB sender-get a.go:1, Isend", "No kernel view", "withheld: an earlier tryst")
	if s := a.Sites[0]; s.Sampled != 53 || math.Abs(s.Orders[SenderFirst]-0.75) > 0.01 {
		t.Errorf("the sends are %+v", s)
	}
}

func TestCandidatesAreTheLongMessagesThatCost(t *testing.T) {
	// Rank 0 receives at the same place as rank 1 does, but a profile may name that only once.
	j := newJob(3).phase(0, 1, long, 100, 1, absentReceiver).phase(2, 0, long, 100, 1, absentReceiver)
	j[2].Sites[0].Line = 9
	a := j.analyze(t)
	if len(a.Candidates) != 2 || a.Candidates[0].Name != "a.go:1 (1MiB)" {
		t.Fatalf("got %+v", a.Candidates)
	}
	p, err := profile.Parse("", files.FormatProfile(a.Profile(slices.Concat(a.Candidates[0].Entries, a.Candidates[1].Entries))))
	want := profile.Entry{File: "a.go", Line: 1, Sends: true, Class: 20, Rank: profile.EveryRank, ReceiverAway: 2000 * us, ReceiverLate: -100 * us}
	if err != nil || len(p.Entries) != 3 || !slices.Contains(p.Entries, want) {
		t.Errorf("got %+v, %v", p, err)
	}
	for name, j := range map[string]job{
		"short": newJob(2).phase(0, 1, 8, 100, 1, absentReceiver), "cheap": newJob(2).phase(0, 1, long, 100, 1, absentSender),
	} {
		if c := j.analyze(t).Candidates; len(c) > 0 {
			t.Errorf("%s messages give %+v", name, c)
		}
	}
}

func TestOneCallWaitsForItsLatestPeer(t *testing.T) {
	early := story{rendezvous.SenderGet, [3]time.Duration{0, 0, 100}, [3]time.Duration{0, 0, 1100}}
	j := newJob(3).phase(0, 2, long, 1, 1, early).phase(1, 2, long, 1, 1, lateSender)
	for i := range j[2].Messages {
		j[2].Messages[i].Waited /= 2
		j[2].Streams[i].Phases[0].InCalls /= 2
	}
	receives := j.analyze(t).Sites[0].Waiting
	wantNear(t, "late senders", receives.LateSender, 1000*us)
}

func TestKernelViewTellsDeschedulingFromComputing(t *testing.T) {
	j := newJob(2).phase(0, 1, long, 100, 1, lateReceiver)
	k := stalled(1, 400*us)
	j[1].Offset, k.Start = 3*time.Millisecond, -3*time.Millisecond
	a := j.analyze(t, k, stalled(7, period))
	wantNear(t, "descheduled", a.Waiting.Descheduled, 100*400*us)
	wantText(t, a, "waiting for others 60ms", "descheduled 40ms", "No kernel view of 1 of 2 ranks", "disturbed 100 of 100")
	midway := newJob(2).phase(0, 1, long, 100, 1, absentSender).analyze(t, stalled(1, 125*us))
	wantText(t, midway, "the protocol 10ms 100% while a side was descheduled 2.5ms")
}

func TestIncompleteTraces(t *testing.T) {
	j := newJob(3).phase(0, 1, long, 10, 1, lateReceiver)
	j[0].Closed, j[0].Dropped = false, 1
	wantText(t, j[:1].analyze(t), "No trace from 2 of 3", "No Close on 1 of 3", "left out", "unexplained 11ms 100%")
	j[1].ClockError = trace.Unaligned
	wantText(t, j.analyze(t), "No common clock on 1 of 3", "unexplained 12ms 100%")
	wantText(t, newJob(1).analyze(t), "No send, receive or collective was recorded")
	short := story{rendezvous.Eager, [3]time.Duration{1000, 1000, 1001}, [3]time.Duration{0, 0, 1002}}
	wantText(t, newJob(2).phase(0, 1, 8, 10, 1, short).analyze(t), "late senders 10ms")
}

func TestTracesCannotControlTheTerminal(t *testing.T) {
	const evil = "\x1b[2J\r\n\t\u009b\u202e\xff"
	j := newJob(2).phase(0, 1, long, 20, 1, absentReceiver)
	j[0].Host, j[0].Machine, j[0].Sites[0] = evil, evil, trace.Site{Call: evil, Function: evil, File: evil}
	j[0].Collectives = []trace.Collective{{Count: 1}}
	a := j.analyze(t)
	if text := wantText(t, a, "[2J") + string(files.FormatProfile(a.Profile(a.Candidates[0].Entries))); strings.ContainsAny(text, "\x1b\r\t\u009b\u202e") {
		t.Errorf("control characters in %q", text)
	}
}

func TestCollectivesAreSummedBySite(t *testing.T) {
	j := newJob(20)
	for rank := range j {
		j[rank].End, j[rank].Sites = time.Second, []trace.Site{{Call: "Barrier", File: "a.go", Line: 3}, {Call: "Bcast", Function: "example.com/a.F", File: "a.go", Line: 4}}
		j[rank].Collectives = []trace.Collective{{Site: 1, Count: 2, InCalls: time.Duration((rank+3)%20) * time.Millisecond}}
	}
	j[0].Collectives = append(j[0].Collectives, trace.Collective{Count: 1, InCalls: 10 * time.Millisecond})
	wantText(t, j.analyze(t),
		"190ms 40 0s on rank 17 19ms on rank 16 a.go:4, Bcast in a.F 10ms 1",
		"IN COLLECTIVES 17 h 1s 0s 0s", "16 h 1s 0s 19ms and 4 more")
}

func TestClockErrorGrowsWithTheRun(t *testing.T) {
	j := newJob(2).phase(0, 1, long, 2000, 10, lateReceiver)
	j[1].ClockError, j[1].Steered = 2000*us, true // all of it drift, which passes the receiver's lateness halfway
	wantText(t, j.analyze(t), "The clocks' error is large for 172 of 200", "not over auto")
}
