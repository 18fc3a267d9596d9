package fabric

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/Mellanox/rdmamap"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

func TestEveryHostMeetsEveryOtherOnceEachWay(t *testing.T) {
	for hosts := 2; hosts < 20; hosts++ {
		met := map[[2]int]int{}
		for pass := range passesFor(hosts) {
			resting := 0
			for host := range hosts {
				from, to, ok := match(host, pass, hosts)
				if !ok {
					resting++
					continue
				}
				if f, o, _ := match(from+to-host, pass, hosts); f != from || o != to || from == to || host != from && host != to {
					t.Fatalf("%d hosts, pass %d: host %d has %d to %d, and its partner %d to %d", hosts, pass, host, from, to, f, o)
				}
				met[[2]int{from, to}]++
			}
			if resting != hosts%2 {
				t.Errorf("%d of %d hosts rest in pass %d", resting, hosts, pass)
			}
		}
		if len(met) != hosts*(hosts-1) {
			t.Errorf("%d hosts test %d links", hosts, len(met))
		}
	}
}

// madeUpFabric has hosts a, b, c and so on, and links that are alike until changed.
func madeUpFabric(hosts int, change func(link *Link)) *Fabric {
	f := &Fabric{}
	for from := range hosts {
		f.Hosts = append(f.Hosts, Host{Name: string(rune('a' + from)), Rank: from})
		for to := range hosts {
			if link := (Link{From: from, To: to, Transport: "rdma", Latency: 2, Bandwidth: 1000}); from != to {
				change(&link)
				f.Links = append(f.Links, link)
			}
		}
	}
	return f
}

func (f *Fabric) culprits() string {
	var names []string
	for _, finding := range f.Findings {
		names = append(names, finding.Kind+" "+strings.Join(finding.Hosts, ""))
	}
	return strings.Join(names, ", ")
}

func TestVerdicts(t *testing.T) {
	// slow takes links by their ends, such as "ab"; "." is any host.
	slow := func(patterns ...string) func(*Link) {
		return func(l *Link) {
			from, to := string(rune('a'+l.From)), string(rune('a'+l.To))
			if slices.Contains(patterns, from+to) || slices.Contains(patterns, from+".") || slices.Contains(patterns, "."+to) {
				l.Bandwidth = 500
			}
		}
	}
	first := func(change func(*Link)) func(*Link) {
		return func(l *Link) {
			if l.From == 0 && l.To == 1 {
				change(l)
			}
		}
	}
	usual := UsualLimits
	for name, test := range map[string]struct {
		hosts  int
		change func(*Link)
		limits Limits
		want   string
	}{
		"sound":               {5, slow(), usual, ""},
		"within the limits":   {5, first(func(l *Link) { l.Bandwidth, l.Latency = 700, 6 }), usual, ""},
		"one fast link":       {5, first(func(l *Link) { l.Bandwidth, l.Latency = 9000, 0.1 }), usual, ""},
		"one way of two":      {2, slow("ba"), usual, "link ba"},
		"a link of three":     {3, slow("ab", "ba"), usual, "link ab, link ba"},
		"a host of three":     {3, slow("b.", ".b"), usual, "host b"},
		"a host that sends":   {6, slow("c."), usual, "host c"},
		"most of a host":      {6, slow("ab", "cb", "db"), usual, "host b"},
		"two hosts of five":   {5, slow("a.", ".a", "b.", ".b"), usual, "host a, host b"},
		"a host and a link":   {8, slow("h.", ".h", "bc"), usual, "host h, link bc"},
		"its other direction": {8, slow("h.", "ah"), usual, "host h, link ah"},
		"latency":             {4, first(func(l *Link) { l.Latency = 6.1 }), usual, "link ab"},
		"fallback":            {4, first(func(l *Link) { l.Transport = "tcp" }), usual, "link ab"},
		"wrong bytes":         {4, first(func(l *Link) { l.Error = "wrong" }), Limits{}, "link ab"},
		"all failed":          {2, func(l *Link) { l.Error = "wrong" }, usual, "link ab, link ba"},
		"no limits":           {4, slow("a."), Limits{}, ""},
		"absolute bandwidth":  {3, slow(), Limits{MinBandwidth: Limit{Value: 1001}}, "host a, host b, host c"},
		"absolute latency":    {2, slow(), Limits{MaxLatency: Limit{Value: 1.5}}, "link ab, link ba"},
	} {
		f := madeUpFabric(test.hosts, test.change)
		if f.Judge(test.limits); f.culprits() != test.want {
			t.Errorf("%s: got %q, want %q", name, f.culprits(), test.want)
		}
	}
}

func TestOnlyGrowingCountersAreFindings(t *testing.T) {
	f := madeUpFabric(4, func(*Link) {})
	for host, values := range [][2]uint64{{7, 7}, {7, 9}, {7, 10}, {7, 3}} {
		f.Hosts[host].Counters = []Counter{{"mlx5_0:1", "symbol_error", values[0], values[1]}}
	}
	if f.Judge(Limits{MaxErrors: 2}); f.culprits() != "counter c, counter d" {
		t.Errorf("got %q", f.culprits())
	}
}

func TestUnreadableCountersAreNotZeros(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{"link_downed": "0\n", "symbol_error": "N/A (no PMA)\n"} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got := reading{}
	err := got.add("x:1", folder, []rdmamap.RdmaStatEntry{
		{Name: "link_downed"}, {Name: "symbol_error"}, {Name: "port_rcv_errors"}, {Name: "VL15_dropped", Value: 4},
		{Name: "port_rcv_data", Value: 99}, {Name: "rcvd_rnr_err", Value: 5}, {Name: "ack_deferred", Value: 6},
	})
	if !reflect.DeepEqual(got, reading{{"x:1", "link_downed"}: 0, {"x:1", "VL15_dropped"}: 4}) ||
		!errors.Is(err, os.ErrNotExist) || !strings.Contains(fmt.Sprint(err), "symbol_error") {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestHostsAreToldApart(t *testing.T) {
	a, twin, b := bench.Place{Name: "a", Node: 1}, bench.Place{Name: "a", Node: 2}, bench.Place{Name: "b", Node: 3}
	for want, places := range map[string][]bench.Place{"a b": {a, a, b, b}, "a/0 b a/2": {a, b, twin, a}, "a/0 a/1": {a, a}} {
		var names []string
		for _, host := range newNetwork(places).Hosts {
			names = append(names, host.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// The links' figures are made up, but the hosts are ranks that really play their passes.
func TestTournamentRetestsSlowLinksAndOutlivesFailedOnes(t *testing.T) {
	const hosts = 5
	enginetest.Run(t, hosts, func(t *testing.T, c *engine.Comm) {
		f, tries := madeUpFabric(hosts, func(*Link) {}), map[string]int{}
		f.Links = nil
		test := func(ctx context.Context, pair *engine.Comm, _, _ Host) (Link, error) {
			ends := f.Hosts[pair.WorldRank(0)].Name + f.Hosts[pair.WorldRank(1)].Name
			if tries[ends]++; ends == "de" && pair.Rank() == 1 {
				return Link{}, errors.New("validation failed")
			}
			link := Link{Latency: 2, Bandwidth: 1000}
			if ends == "ba" || ends == "ac" && tries[ends] == 1 {
				link.Bandwidth = 10
			}
			return link, pair.Barrier(ctx)
		}
		if err := (tournament{c, &f.Network, UsualLimits, test}).run(t.Context(), func(int) {}); err != nil {
			t.Fatal(err)
		}
		if c.Rank() == 0 && (f.culprits() != "link ba, link de" || len(f.Links) != hosts*(hosts-1) || tries["ba"] != 2 || tries["ab"] != 1 ||
			!strings.Contains(f.Findings[1].Text, "validation failed")) {
			t.Errorf("got %+v, after the tries %v", f, tries)
		}
	})
}
