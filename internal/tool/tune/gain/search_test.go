package gain

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/tool/launch"
)

// effects say by what factor a change alters the time of its nth run. A factor of 0 hangs the program.
var effects = map[string]func(n int) float64{
	"good":   func(int) float64 { return 0.9 },
	"better": func(int) float64 { return 0.8 },
	"bad":    func(int) float64 { return 1.2 },
	"slight": func(int) float64 { return 0.99 },
	"hangs":  func(int) float64 { return 0 },
	"lucky": func(n int) float64 {
		if n <= trialTurns {
			return 0.85
		}
		return 1 + 0.05*float64(n%3-1)
	},
	"hangs later": func(n int) float64 {
		if n == trialTurns+4 {
			return 0
		}
		return 0.5
	},
}

func TestSearchKeepsOnlyWhatFreshRunsConfirm(t *testing.T) {
	for groups, want := range map[string]string{
		"":                      "",
		"bad,slight":            "",
		"lucky":                 "",
		"hangs later":           "",
		"bad,good,hangs,better": "better",
		"good;bad;better":       "better,good",
		"lucky;better":          "better",
	} {
		var changes [][]Change
		for group := range strings.FieldsFuncSeq(groups, func(r rune) bool { return r == ';' }) {
			changes = append(changes, nil)
			for name := range strings.SplitSeq(group, ",") {
				changes[len(changes)-1] = append(changes[len(changes)-1], Change{Name: name})
			}
		}
		runs := map[string]int{}
		run := func(v *Variant) (time.Duration, error) {
			took := float64(time.Second)
			for _, c := range v.Changes {
				runs[c.Name]++
				took *= effects[c.Name](runs[c.Name])
			}
			if took == 0 {
				return 0, launch.ErrTimeout
			}
			return time.Duration(took), nil
		}
		var out strings.Builder
		kept, _, err := Search(&out, run, changes, 10)
		var names []string
		for _, c := range kept {
			names = append(names, c.Name)
		}
		if got := strings.Join(names, ","); err != nil || got != want || runs["hangs"] > 1 {
			t.Errorf("%q: kept %q, want %q: %v\n%s", groups, got, want, err, &out)
		}
	}
}

func TestAFailingRunEndsTheSearch(t *testing.T) {
	failure := errors.New("its failure")
	_, _, err := Search(new(strings.Builder), func(*Variant) (time.Duration, error) { return 0, failure }, [][]Change{{{Name: "any"}}}, 10)
	if !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}
