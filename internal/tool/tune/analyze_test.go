package tune

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

func TestEachPhaseScalesToItsTotals(t *testing.T) {
	a := newJob(2).phase(0, 1, long, 300, 100, lateReceiver).phase(0, 1, long, 100, 2, lateSender).analyze(t)
	wantNear(t, "late receivers", a.Waiting.LateReceiver, 300*1000*us)
	wantNear(t, "late senders", a.Waiting.LateSender, 100*1000*us)
	wantNear(t, "the protocol", a.Waiting.Protocol, 400*200*us)
	wantNear(t, "predicted", a.Waiting.Predicted, 480*1000*us)
	// Staging takes 80 µs, and so does reading the copy.
	wantNear(t, "hybrid's gain", a.Sites[0].Gains[rendezvous.Hybrid], (300*(1200-160)+100*(1200-1240))*us)
	wantNear(t, "forced hybrid", a.Forced[rendezvous.Hybrid], (300*160+100*1240)*us)
	want := Traffic{From: 0, To: 1, Count: 400, Bytes: 400 * long, SenderWaited: 340_000 * us, ReceiverWaited: 140_000 * us}
	if !slices.Equal(a.Traffic, []Traffic{want}) {
		t.Errorf("traffic is %+v", a.Traffic)
	}
	wantText(t, a, "a.go:1, Isend in : 340ms sends 400 of up to 1MiB: sender-get 400",
		"sender first 75%, together 0%, receiver first 25% (53 sampled)", "No kernel view")
}

func TestPredictionIsNoCopyOfTheMeasurement(t *testing.T) {
	slow := lateReceiver
	slow.send[2], slow.receive[2] = 5000, 5000
	a := newJob(2).phase(0, 1, long, 10, 1, slow).analyze(t)
	wantNear(t, "measured", a.Waiting.Measured, 10*9000*us)
	wantNear(t, "predicted", a.Waiting.Predicted, 10*1200*us)
}

func TestRatesAreTheMediansOfTheRun(t *testing.T) {
	usual, held := lateReceiver, lateReceiver
	usual.send[2], usual.receive[2], held.send[2], held.receive[2] = 1300, 1300, 1700, 1700
	a := newJob(2).phase(0, 1, long, 30, 1, usual, usual, held).analyze(t)
	wantNear(t, "measured", a.Waiting.Measured, (20*1600+10*2400)*us)
	wantNear(t, "predicted", a.Waiting.Predicted, 30*1600*us)
}

func TestModel(t *testing.T) {
	tcp := trace.Link{Latency: 10 * us, CopyRate: 10, RelayRate: 4}
	rdma := trace.Link{Latency: 2 * us, Offloaded: true, MoveRate: 8, CopyRate: 10}
	both := story{send: [3]time.Duration{0, 0}, receive: [3]time.Duration{0, 0}}
	for _, c := range []struct {
		link             trace.Link
		story            story
		protocol         rendezvous.Protocol
		sync             bool
		sender, receiver time.Duration
	}{
		{testLink, absentReceiver, rendezvous.SenderGet, false, 2000, 100},
		{testLink, absentReceiver, rendezvous.SenderPut, false, 2000, 100},
		{testLink, absentReceiver, rendezvous.ReceiverPut, false, 100, 0},
		{testLink, absentReceiver, rendezvous.Cooperative, false, 1950, 50},
		{testLink, absentSender, rendezvous.SenderGet, false, 0, 100},
		{testLink, absentSender, rendezvous.ReceiverPut, false, 100, 2000},
		{testLink, lateReceiver, rendezvous.Hybrid, false, 80, 80},
		{testLink, lateReceiver, rendezvous.Hybrid, true, 1100, 100},
		{testLink, lateReceiver, rendezvous.Eager, false, 80, 80},
		{testLink, lateReceiver, rendezvous.Eager, true, 1000, 80},
		{testLink, both, rendezvous.Cooperative, false, 50, 50},
		{tcp, both, rendezvous.SenderPut, false, 220, 230},
		{tcp, absentSender, rendezvous.SenderPut, false, 0, 270},
		{rdma, absentReceiver, rendezvous.ReceiverPut, false, 104, 0},
		{rdma, absentSender, rendezvous.SenderGet, false, 0, 104},
	} {
		side := func(times [3]time.Duration) rendezvous.Party {
			return rendezvous.Party{Link: costsOf(c.link), Start: times[0] * us, Compute: (times[1] - times[0]) * us}
		}
		waits := func(p rendezvous.Party) time.Duration { return p.Waiting().Round(us) / us }
		transfer := rendezvous.Transfer{Sender: side(c.story.send), Receiver: side(c.story.receive), Size: long, Sync: c.sync}
		transfer.Play(c.protocol)
		s, r := transfer.Sender, transfer.Receiver
		if waits(s) != c.sender || waits(r) != c.receiver {
			t.Errorf("%+v: the sender waits %d µs and the receiver %d", c, waits(s), waits(r))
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
	wantNear(t, "predicted", receives.Predicted, 1100*us)
}

func TestASenderLosesItsLeadOnce(t *testing.T) {
	var ahead []story
	for i := range time.Duration(100) { // the receiver takes 5 ms longer over each
		ahead = append(ahead, story{rendezvous.Hybrid, [3]time.Duration{0, 0, 80}, [3]time.Duration{5000 * i, 5000 * i, 5000*i + 80}})
	}
	forced := newJob(2).phase(0, 1, long, 100, 1, ahead...).analyze(t).Forced[rendezvous.SenderGet]
	if lead := 495_000 * us; forced < lead || forced > lead*11/10 {
		t.Errorf("sender-get waits %v for a lead of %v", forced, lead)
	}
}

func TestKernelViewTellsDeschedulingFromComputing(t *testing.T) {
	j := newJob(2).phase(0, 1, long, 100, 1, lateReceiver)
	k := stalled(1, 400*us)
	j[1].Offset, k.Start = 3*time.Millisecond, -3*time.Millisecond
	a := j.analyze(t, k, stalled(7, period))
	wantNear(t, "descheduled", a.Waiting.Descheduled, 100*400*us)
	wantText(t, a, "100 disturbed", "waiting for others 60ms", "descheduled 40ms", "No kernel view of 1 of 2 ranks", "disturbed 100 of 100")
	if entries := a.Profile().Entries; len(entries) > 0 {
		t.Errorf("learned %+v from noise", entries)
	}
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
	wantText(t, newJob(2).phase(0, 1, 8, 10, 1, short).analyze(t), "no protocol to choose", "late senders 10ms")
}

func TestTracesCannotControlTheTerminal(t *testing.T) {
	const evil = "\x1b[2J\r\n\t\u009b\u202e\xff"
	j := newJob(2).phase(0, 1, long, 20, 1, lateReceiver)
	j[0].Host, j[0].Machine, j[0].Sites[0] = evil, evil, trace.Site{Call: evil, Function: evil, File: evil}
	j[0].Collectives = []trace.Collective{{Count: 1}}
	a := j.analyze(t)
	if text := wantText(t, a, "[2J") + string(files.FormatProfile(a.Profile())); strings.ContainsAny(text, "\x1b\r\t\u009b\u202e") {
		t.Errorf("control characters in %q", text)
	}
}

func TestFabric(t *testing.T) {
	for _, text := range []string{"10us,4GB/s", "10 µs, 32 Gbit/s", "0.01ms,4000MB/s"} {
		fabric, err := ParseFabric(text)
		if err != nil {
			t.Fatal(err)
		}
		a, err := Analyze(newJob(2).phase(0, 1, long, 10, 1, lateReceiver), nil, Options{Fabric: fabric})
		if err != nil {
			t.Fatal(err)
		}
		wantNear(t, "predicted", a.Waiting.Predicted, 10*(220+1230)*us)
		wantText(t, a, "model predicts it for an offloading fabric of 10µs and 4 GB/s")
	}
	for _, text := range []string{"", "1us", "1,1GB/s", "-1us,1GB/s", "1us,12", "1us,0GB/s", "1us,1.2.3GB/s", "1us,1gb/s"} {
		if fabric, err := ParseFabric(text); err == nil {
			t.Errorf("%q gives %v", text, fabric)
		}
	}
}

func TestCollectivesAreSummedBySite(t *testing.T) {
	j := newJob(20)
	for rank := range j {
		j[rank].End, j[rank].Sites = time.Second, []trace.Site{{Call: "Barrier", File: "a.go", Line: 3}, {Call: "Bcast", Function: "example.com/a.F", File: "a.go", Line: 4}}
		j[rank].Collectives = []trace.Collective{{Site: 1, Count: 2, InCalls: time.Duration((rank+3)%20) * time.Millisecond}}
	}
	j[0].Collectives = append(j[0].Collectives, trace.Collective{Count: 1, InCalls: 10 * time.Millisecond})
	wantText(t, j.analyze(t), "200ms in collectives, 1%", "only collectives",
		"a.go:4, Bcast in a.F: 190ms calls 40, by 20 of 20 ranks spent from 0s on rank 17 to 19ms on rank 16 a.go:3, Barrier in : 10ms",
		"IN COLLECTIVES 17 h 1s 0s 0s", "16 h 1s 0s 19ms and 4 more")
}

func TestClockErrorGrowsWithTheRun(t *testing.T) {
	j := newJob(2).phase(0, 1, long, 2000, 10, lateReceiver)
	j[1].ClockError, j[1].Steered = 2000*us, true // all of it drift, which passes the receiver's lateness halfway
	wantText(t, j.analyze(t), "sender first 50%, together 50%", "The clocks' error is large for 172 of 200", "not over auto")
}
