package tune

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

const (
	us = time.Microsecond
	// On testLink a message of this size takes 100 µs to move, and 80 µs to copy or relay.
	long = 800_000
	// period is the time from one message of a job to the next.
	period = 10 * time.Millisecond
)

var testLink = trace.Link{Maps: true, MoveRate: 8, CopyRate: 10, RelayRate: 10, EagerLimit: 64 << 10}

// A story is one message: when each side started, waited and ended, in µs from the start of its period.
type story struct {
	protocol      rendezvous.Protocol
	send, receive [3]time.Duration
}

var (
	lateReceiver = story{rendezvous.SenderGet, [3]time.Duration{0, 0, 1100}, [3]time.Duration{1000, 1000, 1100}}
	lateSender   = story{rendezvous.SenderGet, [3]time.Duration{1000, 1000, 1100}, [3]time.Duration{0, 0, 1100}}
	// The receiver is early and computes, which holds up the sender.
	absentReceiver = story{rendezvous.SenderGet, [3]time.Duration{100, 100, 2100}, [3]time.Duration{0, 2000, 2100}}
	// The sender computes, and the receiver reads meanwhile.
	absentSender = story{rendezvous.SenderGet, [3]time.Duration{0, 2000, 2000}, [3]time.Duration{100, 100, 200}}
)

// A job makes traces. Each message has one site at either end.
type job []trace.Rank

func newJob(size int) (j job) {
	for rank := range size {
		r := trace.Rank{Rank: rank, Size: size, Host: "h", PID: 100 + rank, Closed: true, Sites: []trace.Site{
			{Call: "Isend", File: "a.go", Line: 1}, {Call: "Irecv", File: "a.go", Line: 2},
		}}
		for peer := range size {
			r.Links = append(r.Links, testLink)
			r.Links[peer].Peer = peer
		}
		j = append(j, r)
	}
	return j
}

// phase adds count messages as one phase, and samples one in every.
func (j job) phase(from, to, size, count, every int, stories ...story) job {
	for site, r := range []*trace.Rank{&j[from], &j[to]} {
		sends, peer := site == 0, from+to-r.Rank
		if n := len(r.Streams); n == 0 || r.Streams[n-1].Site != site || r.Streams[n-1].Peer != peer {
			r.Streams = append(r.Streams, trace.Stream{Site: site, Sends: sends, Peer: peer, Class: profile.Class(size)})
		}
		s := &r.Streams[len(r.Streams)-1]
		phase := trace.Phase{Count: count, Bytes: count * size}
		for _, earlier := range s.Phases {
			phase.First += earlier.Count
		}
		for i := range count {
			story, index := stories[i%len(stories)], phase.First+i
			times := [2][3]time.Duration{story.send, story.receive}[site]
			at := func(event int) time.Duration { return time.Duration(index+1)*period + times[event]*us }
			phase.InCalls, r.End = phase.InCalls+at(2)-at(1), at(2)
			if phase.Protocols[story.protocol]++; i%every == 0 {
				r.Messages = append(r.Messages, trace.Message{
					Site: site, Sends: sends, Peer: peer, Number: uint64(index), Index: index, Class: s.Class, Size: size,
					Protocol: story.protocol, Start: at(0), Posted: at(0), Wait: at(1), End: at(2), Waited: at(2) - at(1),
				})
			}
		}
		s.Phases = append(s.Phases, phase)
	}
	return j
}

func (j job) analyze(t *testing.T, kernel ...files.Kernel) *Analysis {
	t.Helper()
	a, err := Analyze(j, kernel, nil)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// stalled is the kernel view of a rank that waits for a CPU for the first length of every period.
func stalled(rank int, length time.Duration) files.Kernel {
	k := files.Kernel{Host: "h", PID: 100 + rank, Interval: length, Stalls: make([]time.Duration, 200*period/length)}
	for i := 0; i < len(k.Stalls); i += int(period / length) {
		k.Stalls[i] = length
	}
	return k
}

func wantNear(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if math.Abs(float64(got-want)) > float64(want.Abs())/100 {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func wantText(t *testing.T, a *Analysis, phrases ...string) string {
	t.Helper()
	var text strings.Builder
	if err := a.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text.String()), " "), phrase) {
			t.Errorf("no %q in\n%s", phrase, &text)
		}
	}
	return text.String()
}
