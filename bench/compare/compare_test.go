package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/internal/test/skip"
	"github.com/tryst/tryst/internal/test/softverbs"
)

// TestMain lets the test binary stand in for the command, as a rank of tryst or as a baseline.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && (os.Args[1] == "rank" || os.Args[1] == "--rows") {
		main()
		return
	}
	os.Exit(m.Run())
}

// madeUp returns a comparison of one row, with these times for tryst, two peers and a tuned one.
func madeUp(t targets, times ...[]float64) (*comparison, *row) {
	all := []*contender{{name: "tryst", ours: true}, {name: "steady"}, {name: "lucky"}, {name: "tuned", tuned: true}}
	r := &row{name: "shm/row", arena: shm, targets: t, times: map[*contender][]float64{}}
	for i, who := range all {
		r.times[who] = times[i]
	}
	return &comparison{options: options{rounds: 3}, table: []*row{r}, contenders: map[arena][]*contender{shm: all}}, r
}

var ours, steady, lucky, tuned = []float64{1, 2, 8}, []float64{4, 4, 10}, []float64{1, 9, 9}, []float64{1, 1, 4}

func TestVerdicts(t *testing.T) {
	for _, test := range []struct {
		targets
		lucky []float64
		want  string
	}{
		{targets{installed: 0.5}, lucky, met},
		{targets{installed: 0.4}, lucky, missed},
		{targets{0.5, 2}, lucky, met},
		{targets{0.5, 1}, lucky, missed},
		{targets{installed: 0.5}, lucky[:1], incomplete},
		{targets{installed: 0.4}, nil, missed},
		{targets{}, lucky, "-"},
	} {
		c, r := madeUp(test.targets, ours, steady, test.lucky, tuned)
		if got := c.verdict(r); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
	if c, r := madeUp(targets{installed: 1}, nil, steady, lucky, tuned); c.verdict(r) != incomplete {
		t.Errorf("with no time of ours: got %s", c.verdict(r))
	}
}

func TestReportAndPlot(t *testing.T) {
	c, _ := madeUp(targets{0.5, 1}, ours, steady, lucky, tuned)
	c.markdown, c.plot, c.failures = true, filepath.Join(t.TempDir(), "ratios.svg"), []string{"other: timed out"}
	var text strings.Builder
	if err := errors.Join(c.write(&text), c.draw()); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"| shm/row | 2.00 | steady | 4.00 | 0.50 (0.25–0.80) | ≤ 0.5 | tuned | 1.00 | 2.00 (1.00–2.00) | ≤ 1 | MISSED |",
		"other: timed out",
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
	if picture, err := os.ReadFile(c.plot); !strings.Contains(string(picture), "shm/row") {
		t.Errorf("the plot does not name the row: %v", err)
	}
}

func TestWrongPathsAreRefused(t *testing.T) {
	for _, test := range []struct {
		who contender
		answer
		ok bool
	}{
		{contender{arena: shm}, answer{Payload: 1000}, true},
		{contender{arena: shm}, answer{Payload: 1000, Loopback: 1100}, false},
		{contender{arena: shm}, answer{Payload: 1000, Elsewhere: 1100}, false},
		{contender{arena: tcp}, answer{Payload: 1000, Loopback: 1100}, true},
		{contender{arena: tcp}, answer{Payload: 1000}, false},
		{contender{arena: tcp}, answer{Payload: 1000, Loopback: 600, Elsewhere: 500}, false},
		{contender{arena: tcp, ours: true}, answer{Transport: "tcp"}, true},
		{contender{arena: tcp, ours: true}, answer{Transport: "shm"}, false},
	} {
		if err := checkPath(&test.who, []answer{test.answer}); (err == nil) != test.ok {
			t.Errorf("%s, %+v: got %v", test.who.arena.name, test.answer, err)
		}
	}
}

func TestWrongPlacementIsRefused(t *testing.T) {
	for _, test := range []struct {
		arena
		cpus [][]int
		ok   bool
	}{
		{shm, [][]int{{0, 4}, {1, 5}}, true},
		{shm, [][]int{{0, 1}, {0, 1}}, false},
		{crowd, [][]int{{0, 1}, {0, 1}}, true},
		{crowd, [][]int{{0}, {1}}, false},
		{crowd, [][]int{{0, 1, 2}, {0, 1, 2}}, false},
	} {
		if err := checkPlacement(test.arena, test.cpus); (err == nil) != test.ok {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestPeersThatFailOrHangAreReported(t *testing.T) {
	alone := arena{name: "alone", ranks: 1}
	for want, peer := range map[string]func(context.Context, string, io.Writer) error{
		"the job ended\nno such device": func(context.Context, string, io.Writer) error { return errors.New("no such device") },
		"timed out": func(ctx context.Context, socket string, _ io.Writer) error {
			conn, err := net.Dial("unix", socket)
			if err != nil {
				return err
			}
			defer conn.Close()
			fmt.Fprintln(conn, `{"Rank":0}`)
			<-ctx.Done()
			return nil
		},
	} {
		timeout := time.Minute
		if want == "timed out" {
			timeout = 100 * time.Millisecond
		}
		r := &row{name: "row", arena: alone, Case: bench.Case{Kind: bench.PingPong}, times: map[*contender][]float64{}}
		c := &comparison{
			options: options{rounds: 3, timeout: timeout}, dir: shortTempDir(t), table: []*row{r},
			contenders: map[arena][]*contender{alone: {{name: "peer", arena: alone, run: peer}}},
		}
		if err := c.measure(t.Context()); err != nil || len(c.failures) != 1 || !strings.HasSuffix(c.failures[0], want) {
			t.Errorf("want one failure with %q, got %q, %v", want, c.failures, err)
		}
	}
}

// shortTempDir leaves room in a socket's address, which t.TempDir may not.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "compare") //nolint:usetesting // see above
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestTrystAnswersInEveryArena(t *testing.T) {
	if cpus, err := bench.CPUs(0); err != nil || len(cpus) < 2 {
		t.Skipf("two ranks cannot be bound to CPUs %v (%v)", cpus, err)
	}
	if err := onAdapter(verbs, func(*softverbs.Fabric) error { return nil }); err != nil {
		skip.OutsideCI(t, "needs the software adapter: %v", err)
	}
	c := &comparison{options: options{rounds: 1, starting: 3, time: time.Millisecond, timeout: time.Minute}, dir: shortTempDir(t)}
	if err := c.choose(regexp.MustCompile("(shm|tcp|host)/pingpong/8B|nocopy/pingpong/64K|ring|alltoall(-of-8)?/8B|barrier$|stencil/run|sweep/calls|start|burst-of-3/|recv-from-busy/256|also/(matching|goroutines)")); err != nil {
		t.Fatal(err)
	}
	c.contenders = map[arena][]*contender{shm: {tryst(shm)}, crowd: {tryst(crowd)}, tcp: {tryst(tcp)}, c.startArena(): {tryst(c.startArena())},
		verbs: {tryst(verbs)}, verbsNoCopy: {tryst(verbsNoCopy)}}
	for _, r := range c.table {
		if r.program != nil {
			r.program.Args = [2]int{100, 5}
		}
	}
	if err := c.measure(t.Context()); err != nil || len(c.failures) > 0 || len(c.table) != 16 || len(c.extras) != 2 {
		t.Fatalf("%d rows, %d extras: %v, %q", len(c.table), len(c.extras), err, c.failures)
	}
	for _, r := range c.table {
		if times := r.times[c.contenders[r.arena][0]]; median(times) <= 0 {
			t.Errorf("%s: got %v", r.name, times)
		}
	}
	for _, e := range c.extras {
		if median(e.values) <= 0 {
			t.Errorf("%s: got %v", e.name, e.values)
		}
	}
}

func TestEveryKernelRunsAndChecksItsData(t *testing.T) {
	for s := exchange; s <= oneWay; s++ {
		k := kernel{Shape: s, Size: 16 * KiB, Work: work(1, 3), Order: order(s % 3), Figure: whole, Batch: 3}
		if s.pingPong() || s == alltoall {
			k.Size = 8
		}
		enginetest.Run(t, 2, func(t *testing.T, c *engine.Comm) {
			if samples, err := k.run(t.Context(), c); err != nil || len(samples) != timedBatches || slices.Min(samples) <= 0 {
				t.Errorf("shape %d: got %v, %v", s, samples, err)
			}
		})
	}
	var s stepper
	if s.read([]float64{0: 1, lineWords: 2}, 1); !s.arrivedWrongData {
		t.Error("a stale cache line passed")
	}
}

func TestTheWorsePlacementCounts(t *testing.T) {
	for _, test := range []struct {
		unbound []float64
		want    string
	}{
		{[]float64{1, 1, 1}, "shm/row (bound) met"},
		{[]float64{3, 3, 8}, "shm/row (unbound) met"},
		{[]float64{5, 5, 9}, "shm/row (unbound) MISSED"},
		{nil, "shm/row (unbound) INCOMPLETE"},
	} {
		c, first := madeUp(targets{installed: 1}, ours, steady, lucky, tuned)
		other, second := madeUp(first.targets, test.unbound, steady, lucky, tuned)
		first.kernel, second.kernel, second.arena = &kernel{}, &kernel{}, unbound
		c.table, c.contenders[unbound] = append(c.table, second), other.contenders[shm]
		if lines := c.lines(); len(lines) != 1 || lines[0].label()+" "+c.verdict(lines[0]) != test.want {
			t.Errorf("got %d lines, first %s %s; want %s", len(lines), lines[0].label(), c.verdict(lines[0]), test.want)
		}
	}
}

func TestWrongResultsAreRefused(t *testing.T) {
	for result, ok := range map[float64]bool{2: true, 2 + 1e-12: true, 2 + 1e-8: false, 0: false, math.NaN(): false} {
		times, err := programTimes([]answer{{Outcome: outcome{1000, 9000, 2}}, {Outcome: outcome{3000, 8000, result}}}, 2)
		if (err == nil) != ok || ok && !slices.Equal(times, []float64{2, 9}) {
			t.Errorf("%v: got %v, %v", result, times, err)
		}
	}
}

func TestABurstIsTimedFromItsStartToItsLastArrival(t *testing.T) {
	sender := answer{Stamps: []time.Duration{1000, 11000, 21000}, Outcome: outcome{Run: 30000}}
	for _, test := range []struct {
		mean     bool
		arrivals []time.Duration
		want     []float64 // nil for a refusal
	}{
		{false, []time.Duration{2000, 13000, 27000}, []float64{2, 31}},
		{true, []time.Duration{2000, 13000, 27000}, []float64{3, 31}},
		{false, []time.Duration{2000, 10000, 27000}, nil},
		{false, []time.Duration{2000, 13000}, nil},
	} {
		c := &comparison{options: options{mean: test.mean}}
		got, err := c.burstTimes(burst{Steps: 3}, sender, answer{Stamps: test.arrivals, Outcome: outcome{Run: 31000}})
		if !slices.Equal(got, test.want) || (err != nil) != (test.want == nil) {
			t.Errorf("%+v: got %v, %v", test, got, err)
		}
	}
}

func TestTheBaselineHasItsOwnColumnsAndIsNoPeer(t *testing.T) {
	for _, test := range []struct {
		has   string
		times []float64
		want  string
	}{
		{"shm/row", []float64{0.5, 1, 2}, "| shm/row | 2.00 | 1.00 | 2.00 (2.00–4.00) | steady | 4.00 | 0.50 (0.25–0.80) | ≤ 0.5 |"},
		{"shm/other", nil, "| shm/row | 2.00 | - | - | steady |"},
		{"shm/row", []float64{0.5}, "| shm/row | 2.00 | failed | - | steady |"},
	} {
		c, r := madeUp(targets{installed: 0.5}, ours, steady, lucky, tuned)
		c.markdown, c.baseline = true, &baseline{rows: []string{test.has}}
		who := c.baseline.contender(shm)
		c.contenders[shm], r.times[who] = slices.Insert(c.contenders[shm], 1, who), test.times
		var text strings.Builder
		if err := c.write(&text); err != nil || !strings.Contains(text.String(), test.want) {
			t.Errorf("no %q in\n%s%v", test.want, &text, err)
		}
		if failed := strings.Contains(test.want, "failed"); (c.verdict(r) == met) == failed {
			t.Errorf("%+v: the verdict is %s", test, c.verdict(r))
		}
	}
}

func TestABuildListsItsRows(t *testing.T) {
	rows, err := listRows(t.Context(), os.Args[0], 5)
	if err != nil || !slices.Contains(rows, "shm/pingpong/8B") || !slices.Contains(rows, "shm/start-of-5") {
		t.Errorf("got %q, %v", rows, err)
	}
}

func TestAStartOfSeparateJobsIsRefused(t *testing.T) {
	c := &comparison{options: options{starting: 2, timeout: time.Minute}}
	_, err := c.timeStart(t.Context(), &contender{arena: c.startArena(), run: func(_ context.Context, _ string, output io.Writer) error {
		_, err := fmt.Fprintf(output, passed+passed, 1, 1)
		return err
	}})
	if err == nil || !strings.Contains(err.Error(), "1 ranks passed") {
		t.Errorf("got %v", err)
	}
}

func TestAStartIsMeasuredOnceInTenRounds(t *testing.T) {
	for rounds, want := range map[int]int{1: 1, 10: 1, 11: 2} {
		o := options{rounds: rounds}
		if got := o.roundsOf(&row{arena: o.startArena()}); got != want {
			t.Errorf("%d rounds have %d starts, want %d", rounds, got, want)
		}
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--rows nothing":         "shm/pingpong/8B",
		"--rows (":               "--rows",
		"--only loose":           "bound or unbound",
		"--rounds 0":             "above zero",
		"--plot ratios.gif":      ".svg or .png",
		"--mpicc /no/such/mpicc": "install-peers",
		"--rows also/idle --baseline /no/such/checkout": "--baseline",
	} {
		cmd := newCommand()
		cmd.SetArgs(strings.Fields(args))
		cmd.SetErr(io.Discard)
		if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
