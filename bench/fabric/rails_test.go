package fabric

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/test/softverbs"
)

func TestMain(m *testing.M) {
	uncabled := softverbs.InfiniBand("soft2", 3)
	uncabled.Down = true
	os.Exit(softverbs.Main(m.Run, softverbs.InfiniBand("soft0", 1), softverbs.InfiniBand("soft1", 2), uncabled))
}

func TestPortsAreLaidInRails(t *testing.T) {
	// A host's ports are letters: i and e are InfiniBand and Ethernet ports that are up, and d is an InfiniBand port that is down.
	for hosts, want := range map[string]struct {
		rails, culprits string
		untested        int
	}{
		"ii ii ii":  {"a0 b0 c0, a1 b1 c1", "", 0},
		"ii di ii":  {"a0 c0, a1 b1 c1", "port b", 0},
		"id id id":  {"a0 b0 c0", "", 3},
		"ii i ii":   {"a0 b0 c0, a1 c1", "port b", 0},
		"i i ii":    {"a0 b0 c0, a0 c1", "", 0},
		"ei ie i i": {"a0 b1, a1 b0 c0 d0", "", 0},
		"ie i i":    {"a0 b0 c0", "", 1},
		"i d":       {"", "port b", 1},
	} {
		var surveys []survey
		for letters := range strings.FieldsSeq(hosts) {
			var s survey
			for i, letter := range letters {
				p := port{Name: settings.PortName{Device: string(rune('0' + i))}, LinkLayer: "InfiniBand"}
				switch letter {
				case 'e':
					p.LinkLayer = "Ethernet"
				case 'd':
					p.Problem = "down"
				}
				s.Ports = append(s.Ports, p)
			}
			surveys = append(surveys, s)
		}
		f := madeUpFabric(len(surveys), func(*Link) {})
		f.Findings = f.layRails(surveys)
		var rails []string
		for _, rail := range f.Rails {
			var members []string
			for _, host := range rail.Hosts {
				members = append(members, host.Name+host.Port)
			}
			rails = append(rails, strings.Join(members, " "))
		}
		if strings.Join(rails, ", ") != want.rails || f.culprits() != want.culprits || len(f.Untested) != want.untested {
			t.Errorf("%s: got the rails %q, the findings %q and the untested %q", hosts, rails, f.culprits(), f.Untested)
		}
	}
}

func brief(t *testing.T) bench.Options {
	t.Helper()
	if softverbs.Current() == nil {
		t.Skip("needs the software adapter")
	}
	return bench.Options{Sizes: bench.Sizes{Min: 8, Max: 64 << 10}, Method: bench.Method{Iterations: 2, Warmup: 1, Window: 2, Validate: true}}
}

func TestEveryPortCarriesItsOwnTest(t *testing.T) {
	o := brief(t)
	// The second port drops once it has been surveyed. A test on any other port would not notice.
	for _, drops := range []bool{false, true} {
		enginetest.Run(t, 3, func(t *testing.T, c *engine.Comm) {
			f, err := Test(t.Context(), c, o, Limits{MaxErrors: 1 << 30}, func(done, _ int) {
				if drops && done == 1 && c.Rank() == 0 {
					setPort(t, 2, false)
				}
			})
			if err != nil {
				t.Fatal(err)
			}
			if f == nil {
				return
			}
			if len(f.Rails) != 2 || len(f.Untested) != 3 || f.Rails[1].Hosts[2].Port != "soft1:1" {
				t.Fatalf("got %+v", f)
			}
			for i, rail := range f.Rails {
				failed := drops && i == 1
				if len(rail.Links) != 6 || slices.ContainsFunc(rail.Links, func(l Link) bool {
					return l.Transport != "rdma" || (l.Error != "") != failed || (l.Bandwidth == 0) != failed
				}) {
					t.Errorf("got %+v", rail)
				}
			}
			if drops != (len(f.Findings) > 0) || drops && (f.Findings[0].Kind != "port" || !strings.Contains(f.Findings[0].Text, "soft1:1")) {
				t.Errorf("got %+v", f.Findings)
			}
		}, engine.WithTransport("shm"))
	}
	setPort(t, 2, true)
}

func setPort(t *testing.T, lid int, up bool) {
	t.Helper()
	if err := softverbs.Current().SetPort(lid, up); err != nil {
		t.Error(err)
	}
}

// Host 0, which keeps the results, is not in the rail, and the last host's port cannot be opened.
func TestOneBrokenPortOfARailIsNamed(t *testing.T) {
	o := brief(t)
	enginetest.Run(t, 5, func(t *testing.T, c *engine.Comm) {
		rail := Rail{Network: Network{OneHost: true, Hosts: madeUpFabric(5, func(*Link) {}).Hosts[1:]}}
		for i, port := range []string{"soft0:1", "soft1:1", "soft0:1", "soft2:1"} {
			rail.Hosts[i].Port = port
		}
		if err := rail.test(t.Context(), c.Rank(), c, o, Limits{}, func(int) {}); err != nil {
			t.Fatal(err)
		}
		if f := (Fabric{Network: rail.Network}); c.Rank() == 0 && (len(f.Links) != 12 || f.culprits() != "port e") {
			t.Errorf("got %+v", rail)
		}
	}, engine.WithTransport("shm"))
}
