package view

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/fabric"
	"github.com/tryst/tryst/bench/suite"
)

// sampleReport is made up: its figures are not measurements.
func sampleReport(b suite.Benchmark) *suite.Report {
	r := &suite.Report{Format: 1, Benchmark: b.Name, Go: "go1.26", Arch: "amd64", Protocol: "auto", Options: b.Defaults}
	for rank, cpus := range []string{"3", "4"} {
		r.Ranks = append(r.Ranks, suite.Rank{Host: "a", CPUs: cpus, GOMAXPROCS: 1, Partner: 1 - rank, Transport: "shm", Device: "memfd"})
	}
	const size = 64 << 10
	time := bench.Summary{Samples: 5, Mean: 2.5, Median: 2, P99: 4, Spread: 10}
	path := bench.Path{Protocols: map[string]uint64{"cooperative": 5}, Moved: map[string]uint64{"relay": 5 * size}}
	hiding := bench.Hiding{Exposed: time, Path: path}
	trial := func(setting string) bench.Trial {
		return bench.Trial{Setting: setting, Send: time, Recv: time, Total: time, Path: path}
	}
	switch b.Name {
	case "overlap":
		r.Overlaps = []bench.Overlap{{Size: size, Transfer: time, Send: hiding, Recv: hiding}}
	case "scenarios":
		r.Cells = []bench.Cell{{Pattern: "together", Size: size, Auto: trial("auto"), Forced: []bench.Trial{trial("cooperative")}, Best: "cooperative", Settle: 3}}
	case "bcast", "barrier":
		r.Collectives = []bench.Collective{{Size: size, Time: time, Min: 1, Max: 3}}
	default:
		r.Rows = []bench.Row{{Size: size, Batch: 4, Time: time, Rate: 400_000, Bandwidth: 26214.4, Path: path}}
	}
	return r
}

// Files that users have stored must stay readable, so the sample changes only with formatVersion.
func TestJSONMatchesItsSample(t *testing.T) {
	r := sampleReport(suite.Named("bw"))
	r.Overlaps, r.Cells = sampleReport(suite.Named("overlap")).Overlaps, sampleReport(suite.Named("scenarios")).Cells
	r.Collectives = sampleReport(suite.Named("bcast")).Collectives
	var got bytes.Buffer
	if err := r.WriteJSON(&got); err != nil {
		t.Fatal(err)
	}
	want, err := os.ReadFile("../testdata/format1.json")
	if err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("differs from the sample (%v):\n%s", err, &got)
	}
	var read suite.Report
	if err := json.Unmarshal(want, &read); err != nil || !reflect.DeepEqual(&read, r) {
		t.Errorf("the sample reads as %+v, %v", read, err)
	}
}

func TestHeadersSayWhatApplies(t *testing.T) {
	for name, checked := range map[string]bool{"bcast": true, "barrier": false} {
		b := suite.Named(name)
		r := sampleReport(b)
		r.Check = checked
		var text strings.Builder
		if err := errors.Join(WriteText(&text, r), WriteBenchstat(&text, r)); err != nil {
			t.Fatal(err)
		}
		for part, want := range map[string]bool{"# TRYST_CHECK is on": checked, "\ncheck: on\n": checked, "; data: cached": name != "barrier"} {
			if strings.Contains(text.String(), part) != want {
				t.Errorf("%s: want %q to show: %v, in\n%s", name, part, want, &text)
			}
		}
	}
}

func TestOnlyFixedPairsHavePartners(t *testing.T) {
	checkText(t, sampleReport(suite.Named("bw")), "GOMAXPROCS 1; to rank 1 by shm (memfd)\n")
	checkText(t, sampleReport(suite.Named("bcast")), "GOMAXPROCS 1; shm uses memfd\n")
	for _, name := range []string{"incast", "bisection"} {
		r := sampleReport(suite.Named(name))
		r.Loads = []bench.Load{{Size: 8, Transports: map[string]uint64{"shm": 1}}}
		checkText(t, r, "GOMAXPROCS 1; shm uses memfd\n")
	}
}

func TestAHistogramRowHasBothBounds(t *testing.T) {
	row := histogram("8B", bench.Tail{Histogram: []bench.Bin{{Below: 4096, Count: 1}}})[1]
	if got := strings.Join(strings.Fields(row), " "); got != "# 2048 to 4096 us 1 *" {
		t.Errorf("got %q", got)
	}
}

func TestFollow(t *testing.T) {
	want := sampleReport(suite.Named("latency"))
	var events bytes.Buffer
	for _, e := range []suite.Event{{Done: 0, Total: 1}, {Done: 1, Total: 1}, {Report: want}} {
		if err := e.Write(&events); err != nil {
			t.Fatal(err)
		}
	}
	whole := events.String()
	var steps []int
	progress := func(done, _ int) { steps = append(steps, done) }
	if got, err := suite.Follow(&events, progress); err != nil || !reflect.DeepEqual(got, want) || !slices.Equal(steps, []int{0, 1}) {
		t.Errorf("got %+v, %v, after steps %v", got, err, steps)
	}
	for _, broken := range []string{"", "hello", whole[:len(whole)/2]} {
		if _, err := suite.Follow(strings.NewReader(broken), progress); err == nil {
			t.Errorf("no error for %q", broken)
		}
	}
}

func TestPairsPrintAndPlot(t *testing.T) {
	if testing.Short() {
		t.Skip("drawing is slow, and runs in one goroutine")
	}
	for _, name := range []string{"latency", "bw", "bibw", "mbw-mr", "multi-lat", "latency-mt", "overlap", "scenarios"} {
		b := suite.Named(name)
		t.Run(b.Name, func(t *testing.T) {
			r := sampleReport(b)
			var text strings.Builder
			if err := errors.Join(WriteText(&text, r), WriteBenchstat(&text, r)); err != nil {
				t.Fatal(err)
			}
			for _, want := range []string{"CPUs 3,", "by shm (memfd)", "cooperative", "Spread(%)", "/size=65536\t5\t2000.00 ns/op"} {
				if !strings.Contains(text.String(), want) {
					t.Errorf("no %q in\n%s", want, &text)
				}
			}
			checkPlot(t, r, "plot.svg", "64KiB")
			checkPlot(t, r, "plot.png", "\x89PNG")
		})
	}
}

func checkPlot(t *testing.T, r *suite.Report, name, want string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := Plot(path, r); err != nil {
		t.Fatal(err)
	}
	if picture, err := os.ReadFile(path); !strings.Contains(string(picture), want) {
		t.Errorf("no %q in %s: %v", want, name, err)
	}
}

func checkText(t *testing.T, r *suite.Report, wants ...string) {
	t.Helper()
	var text strings.Builder
	if err := WriteText(&text, r); err != nil {
		t.Fatal(err)
	}
	for _, want := range wants {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}

func TestCollectivesPrintAndPlot(t *testing.T) {
	for name, want := range map[string]string{
		"bcast":   "# Size Avg Latency(us) Min Latency(us) Max Latency(us) Iterations Median(us) P99(us) Spread(%) 65536 2.500 1.000 3.000 5 2.000",
		"barrier": "# Avg Latency(us) Min Latency(us) Max Latency(us) Iterations Median(us) P99(us) Spread(%) 2.500 1.000 3.000 5 2.000",
	} {
		b := suite.Named(name)
		r := sampleReport(b)
		var text strings.Builder
		if err := errors.Join(WriteText(&text, r), WriteBenchstat(&text, r)); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(strings.Fields(text.String()), " "); !strings.Contains(got, want) || !strings.Contains(got, "/size=65536 5 2000.00 ns/op") {
			t.Errorf("got\n%s", &text)
		}
		checkPlot(t, r, "plot.svg", "64KiB")
	}
}

func TestPlannedPrintsAndPlots(t *testing.T) {
	b := suite.Named("planned")
	r := sampleReport(b)
	ways := bench.Ways{Ordinary: bench.Summary{Samples: 5, Median: 4, Spread: 3}, Planned: bench.Summary{Samples: 5, Median: 2, Spread: 7}}
	r.Rows, r.Planned = nil, &bench.PlannedResults{Contests: []bench.Contest{{Size: 64 << 10, PingPong: ways, Stream: ways}}}
	r.Planned.Urgency.Equal.Time.P99, r.Planned.Urgency.Higher.Time.P99 = 900, 60
	var text strings.Builder
	if err := errors.Join(WriteText(&text, r), WriteBenchstat(&text, r)); err != nil {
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
	checkPlot(t, r, "plot.svg", "64KiB")
}

func TestFabricPrintsAndPlots(t *testing.T) {
	b := suite.Named("fabric")
	for _, hosts := range []int{4, maxNamedHosts + 2} {
		r := &suite.Report{Benchmark: b.Name, Options: b.Defaults, Fabric: madeUpFabric(hosts, func(l *fabric.Link) {
			if l.From == 2 {
				l.Bandwidth = 100
			} else if l.From == 0 && l.To == 1 {
				l.Error = "wrong\nbytes"
			}
		})}
		r.Fabric.Hosts[0] = fabric.Host{Name: "<a>", Counters: []fabric.Counter{{Port: "x:1", Name: "link_downed", Before: 1, After: 2}}, Unread: []string{"y:1: denied"}}
		r.Fabric.Judge(b.Defaults.Limits)
		checkText(t, r, fmt.Sprintf("BAD host c: %d of %[1]d links from it", hosts-1), "BAD link <a> -> b: failed: wrong; bytes",
			"1->2", "BAD counter <a>: link_downed of x:1 went from 1 to 2", "unread counters: y:1: denied")
		checkPlot(t, r, "plot.svg", "&lt;a&gt;")
	}
}

func madeUpFabric(hosts int, change func(link *fabric.Link)) *fabric.Fabric {
	f := &fabric.Fabric{}
	for i := range hosts * hosts {
		link := fabric.Link{From: i / hosts, To: i % hosts, Transport: "rdma", Latency: 2, Bandwidth: 1000}
		if change(&link); link.From == link.To {
			f.Hosts = append(f.Hosts, fabric.Host{Name: string(rune('a' + link.From))})
		} else {
			f.Links = append(f.Links, link)
		}
	}
	return f
}

func TestEveryBenchmarkHasAView(t *testing.T) {
	for _, b := range suite.All() {
		if viewOf(b).table == nil {
			t.Errorf("%s has none", b.Name)
		}
	}
}
