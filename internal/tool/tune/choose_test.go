package tune

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/rendezvous"
)

func TestProfiles(t *testing.T) {
	pair := func(count, every int, stories ...story) job {
		return newJob(2).phase(0, 1, long, count, every, stories...)
	}
	three := func(last story) job {
		return newJob(6).phase(0, 1, long, 20, 1, lateReceiver).phase(2, 3, long, 20, 1, lateReceiver).phase(4, 5, long, 20, 1, last)
	}
	odd := func(usual, rare story) []story { return append(slices.Repeat([]story{usual}, 9), rare) }
	put := story{rendezvous.ReceiverPut, [3]time.Duration{100, 100, 200}, [3]time.Duration{0, 2000, 2000}}
	staged := story{rendezvous.Hybrid, [3]time.Duration{0, 0, 80}, [3]time.Duration{1000, 1000, 1080}}
	unexplained := lateReceiver
	unexplained.send[2], unexplained.receive[2] = 5000, 5000
	slightlyLate := story{rendezvous.SenderGet, [3]time.Duration{0, 0, 200}, [3]time.Duration{100, 100, 200}}
	// The sender waits to write while the receiver computes. Staging would free it, and leave the receiver a copy to make.
	costlyToReceiver := story{rendezvous.SenderPut, [3]time.Duration{0, 0, 600}, [3]time.Duration{500, 2000, 2000}}
	slower := story{rendezvous.SenderGet, [3]time.Duration{0, 0, 940}, [3]time.Duration{500, 500, 940}}
	blurred := pair(20, 1, lateReceiver)
	blurred[1].ClockError = 400 * us
	disagreeing := newJob(3).phase(0, 1, long, 20, 1, lateReceiver).phase(2, 1, long, 20, 1, absentSender)

	for _, c := range []struct {
		name string
		job  job
		want string // each entry's side, rank, From and protocol
	}{
		{"steady", pair(20, 1, lateReceiver), "send * 0 hybrid, recv * 0 hybrid"},
		{"already right", pair(20, 1, absentSender), ""},
		{"nearly always right", pair(40, 1, odd(staged, lateReceiver)...), ""},
		{"a trifle in a long run", pair(20, 1, slightlyLate), ""},
		{"the receiver pays for it", pair(20, 1, costlyToReceiver), ""},
		{"within the model's error", pair(20, 1, slower), ""},
		{"clocks too far apart", blurred, ""},
		{
			"right in the next phase", pair(20, 1, lateReceiver).phase(0, 1, long, 20, 1, absentSender),
			"send * 0 hybrid, send * 20 auto, recv * 0 hybrid, recv * 20 auto",
		},
		{"like phases", pair(20, 1, lateReceiver).phase(0, 1, long, 20, 1, staged), "send * 0 hybrid, recv * 0 hybrid"},
		{
			"unlike phases", pair(20, 1, lateReceiver).phase(0, 1, long, 20, 1, absentReceiver),
			"send * 0 hybrid, send * 20 receiver-put, recv * 0 hybrid, recv * 20 receiver-put",
		},
		{
			"a change between samples", pair(100, 10, lateReceiver).phase(0, 1, long, 100, 10, absentReceiver),
			"send * 0 hybrid, send * 91 auto, send * 100 receiver-put, recv * 0 hybrid, recv * 91 auto, recv * 100 receiver-put",
		},
		{"a harmless exception", pair(40, 1, odd(lateReceiver, put)...), "send * 0 hybrid, recv * 0 hybrid"},
		{"a costly exception", pair(40, 1, odd(put, staged)...), ""},
		{"thin", pair(90, 10, lateReceiver), ""},
		{"mixed", pair(100, 1, lateReceiver, absentSender), ""},
		{"not understood", pair(20, 1, unexplained), ""},
		{"may go eagerly", newJob(2).phase(0, 1, 64<<10, 20, 1, absentReceiver), ""},
		{"the receive serves unlike senders", disagreeing, ""},
		{"like ranks", three(lateReceiver), "send * 0 hybrid, recv * 0 hybrid"},
		{"an unlike rank", three(unexplained), "send * 0 hybrid, send 4 0 auto, recv * 0 hybrid, recv 5 0 auto"},
		{"missing ranks", three(lateReceiver)[:2], "send 0 0 hybrid, recv 1 0 hybrid"},
	} {
		p := c.job.analyze(t).Profile()
		var got []string
		for _, e := range p.Entries {
			got = append(got, fmt.Sprint(map[bool]string{true: "send ", false: "recv "}[e.Sends], e.Rank, e.From, e.Protocol))
		}
		if got := strings.ReplaceAll(strings.Join(got, ", "), "-1", "*"); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
		if read, err := profile.Parse(c.name, files.FormatProfile(p)); err != nil || !reflect.DeepEqual(read, p) {
			t.Errorf("%s: read back as %+v, %v", c.name, read, err)
		}
	}
}

func TestAnEntrySaysWhatItRestsOn(t *testing.T) {
	got := newJob(2).phase(0, 1, long, 20, 1, absentReceiver).analyze(t).Profile().Entries
	want := profile.Entry{
		File: "a.go", Line: 1, Sends: true, Class: 20, Rank: profile.EveryRank,
		Protocol: rendezvous.ReceiverPut, ReceiverAway: 2000 * us, ReceiverLate: -100 * us,
	}
	if len(got) != 2 || got[0] != want {
		t.Errorf("got %+v, want %+v and its receive", got, want)
	}
}
