package tune

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

func TestLongNamesDoNotMultiply(t *testing.T) {
	const length = 100_000
	j, name := newJob(2).phase(0, 1, long, 20, 1, lateReceiver), strings.Repeat("n", length)
	for i := range j {
		j[i].Host = name
		j[i].Sites[i] = trace.Site{Call: name, Function: name + ".main", File: name + "/a.go", Line: 7}
	}
	a := j.analyze(t)
	text := wantText(t, a, "n/a.go:7", "n.main")
	if size := len(text) + len(files.FormatProfile(a.Profile())); size > length/4 || len(j[0].Sites[0].Call) != length {
		t.Errorf("the report and the profile have %d bytes, or the trace was changed", size)
	}
}

func TestAReceiveIsPairedOnce(t *testing.T) {
	j := newJob(2).phase(0, 1, long, 1, 1, lateReceiver)
	j[0].Messages = slices.Repeat(j[0].Messages, 100)
	if a := j.analyze(t); len(a.Messages) != 1 {
		t.Errorf("one receive is in %d messages", len(a.Messages))
	}
}

// link adds count messages between two runs.
func link(a, b *run, count int) {
	for range count {
		send, receive := new(end), new(end)
		send.other, receive.other = receive, send
		a.ends = append(a.ends, send)
		b.ends = append(b.ends, receive)
	}
}

func TestAgreeKeepsTheRunsThatDroppingOneByOneWould(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		runs := make([]run, 12)
		for i := range runs {
			runs[i].protocol = []rendezvous.Protocol{rendezvous.SenderGet, rendezvous.Hybrid}[min(random.IntN(6), 1)]
			link(&runs[i], &runs[random.IntN(len(runs))], 1+random.IntN(9))
			link(&runs[i], new(run), random.IntN(2))
		}
		want := map[*end]rendezvous.Protocol{}
		for _, r := range runs {
			for _, e := range r.ends {
				want[e] = r.protocol
			}
		}
		for _, r := range slices.Repeat(runs, len(runs)) {
			agreeing := slices.DeleteFunc(slices.Clone(r.ends), func(e *end) bool { return want[e.other] != r.protocol })
			if float64(len(agreeing)) < majority*float64(len(r.ends)) {
				maps.DeleteFunc(want, func(e *end, _ rendezvous.Protocol) bool { return slices.Contains(r.ends, e) })
			}
		}
		if got := agree(runs); !maps.Equal(got, want) {
			t.Fatalf("seed %d: %d ends keep their protocol, want %d", seed, len(got), len(want))
		}
	}
}

// Each pass over the runs or the ranks allocates, so allocations count the passes.
func TestManyRanksTakeFewPasses(t *testing.T) {
	const ranks = 1000
	pipeline, plans := slices.Repeat([]run{{protocol: rendezvous.Hybrid}}, ranks), map[int][]profile.Entry{}
	link(&pipeline[0], new(run), 1)
	for rank := range ranks - 1 {
		link(&pipeline[rank], &pipeline[rank+1], 1)
		plans[rank] = []profile.Entry{{From: rank}}
	}
	for name, work := range map[string]func() bool{
		"a pipeline that unravels": func() bool { return len(agree(slices.Clone(pipeline))) == 0 },
		"plans that all differ":    func() bool { return len(merge(profile.Entry{}, plans, true)) == len(plans) },
	} {
		var right bool
		if allocations := testing.AllocsPerRun(1, func() { right = work() }); !right || allocations > ranks/5 {
			t.Errorf("%s: %v allocations, and a right result: %v", name, allocations, right)
		}
	}
}
