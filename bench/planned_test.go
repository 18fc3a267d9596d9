package bench

import (
	"errors"
	"strings"
	"testing"
)

func TestPlannedTimesBothWaysAndBothPriorities(t *testing.T) {
	b := named(t, "planned")
	o := tiny(b, Sizes{16 << 10, 64 << 10})
	o.Alloc, o.Window = true, 2
	r := run(t, b, o, 2)
	if len(r.Planned.Contests) != 3 {
		t.Fatalf("got %+v", r.Planned)
	}
	r.Planned.eachResult(func(keys string, size int, s Summary, _ string) {
		if s.Median <= 0 || strings.Contains(keys, "urgent") && s.Samples != o.Iterations {
			t.Errorf("%s, %d bytes: got %+v", keys, size, s)
		}
	})
	if o.Sizes.Min = 0; b.Check(o, 2) == nil {
		t.Error("empty messages are accepted")
	}
}

func TestPlannedValidationCatchesAStaleMessage(t *testing.T) {
	sender, receiver, message := payload{write: true}, payload{rank: 1, check: true}, make([]byte, 100)
	sender.produce(message)
	if first, again := receiver.consume(message), receiver.consume(message); first != nil || again == nil {
		t.Errorf("got %v, and for the same bytes again %v", first, again)
	}
}

func TestPlannedPrintsAndPlots(t *testing.T) {
	b := named(t, "planned")
	r := sampleReport(b)
	ways := Ways{Summary{Samples: 5, Median: 4, Spread: 3}, Summary{Samples: 5, Median: 2, Spread: 7}}
	r.Rows, r.Planned = nil, &PlannedResults{
		[]Contest{{64 << 10, ways, ways}},
		Urgency{1 << 20, Crossing{Summary{P99: 900}, 1000}, Crossing{Summary{P99: 60}, 990}},
	}
	var text strings.Builder
	if err := errors.Join(b.WriteText(&text, r), r.WriteBenchstat(&text)); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(text.String()), " ")
	for _, want := range []string{
		"65536 4.000 2.000 0.50 7.0 16384.00 32768.00 0.50 7.0", "higher priority: 15.0", "/kind=stream/way=planned/size=65536 5 2000.00 ns/op",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
	checkPlot(t, b, r, "plot.svg", "64KiB")
}
