package gain

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/montanaflynn/stats"
)

const (
	// trialTurns is how often a change runs at most before the confirming runs.
	trialTurns = 3
	// leastGain is the part of the time that a change must save to be kept.
	leastGain = 0.02
)

// Search tries changes in real runs, and returns those that pay. At most one of each group is kept. It also
// reports whether it came to confirming runs.
//
// A few trial runs pick each group's best. Of many trials some look good by chance, so these count for nothing
// afterwards: a fresh set of runs, in so many turns, adds the picks one by one, and keeps them as long as each gains.
func Search(out io.Writer, run Runner, groups [][]Change, turns int) (kept []Change, confirming bool, err error) {
	picks, err := pick(out, run, groups)
	if err != nil || len(picks) == 0 {
		return nil, false, err
	}
	variants := []*Variant{{Name: "the defaults"}}
	for i, c := range picks {
		variants = append(variants, &Variant{Name: c.Name, Changes: picks[:i+1], Trial: true})
	}
	fmt.Fprintf(out, "\nConfirming the best in %d fresh runs, with 95%% confidence intervals:\n", turns*len(variants))
	if err := RunInTurns(run, variants, turns); err != nil {
		return nil, true, err
	}
	for i, v := range variants[1:] {
		if v.hung {
			fmt.Fprintf(out, "  %s: dropped, since a run did not end in time\n", v.Name)
			break
		}
		c, name := pairedChange(v.seconds, variants[i].seconds), v.Name
		if i > 0 {
			name = "with that, " + name
		}
		if c.high >= 0 || c.estimate > -leastGain {
			fmt.Fprintf(out, "  %s: %s, dropped\n", name, c.describe("no gain"))
			break
		}
		fmt.Fprintf(out, "  %s: %s, kept\n", name, c.describe("no gain"))
		kept = v.Changes
	}
	for _, c := range picks[min(len(kept)+1, len(picks)):] {
		fmt.Fprintf(out, "  %s: dropped, since it ran only together with that\n", c.Name)
	}
	return kept, true, nil
}

// pick returns the best change of each group that seems to pay, the best first. After each turn, the slower
// half of a group drops out.
func pick(out io.Writer, run Runner, groups [][]Change) ([]Change, error) {
	base, left := &Variant{Name: "the defaults"}, make([][]*Variant, len(groups))
	for g, group := range groups {
		for _, c := range group {
			left[g] = append(left[g], &Variant{Name: c.Name, Changes: []Change{c}, Trial: true})
		}
	}
	all := slices.Concat(left...)
	if len(all) == 0 {
		return nil, nil
	}
	fmt.Fprintf(out, "\nTrying changes in up to %d runs each:\n", trialTurns)
	byTime := func(a, b *Variant) int { return cmp.Compare(a.median(), b.median()) }
	for range trialTurns {
		if err := RunInTurns(run, append(slices.Concat(left...), base), 1); err != nil {
			return nil, err
		}
		for g := range left {
			group := slices.DeleteFunc(left[g], func(v *Variant) bool { return v.hung })
			slices.SortStableFunc(group, byTime)
			left[g] = group[:(len(group)+1)/2]
		}
	}
	for _, v := range all {
		if v.hung {
			fmt.Fprintf(out, "  %s: dropped, since a run did not end in time\n", v.Name)
		} else {
			fmt.Fprintf(out, "  %s: %+.0f%% in time\n", v.Name, 100*(v.median()/base.median()-1))
		}
	}
	var best []*Variant
	for _, group := range left {
		if len(group) > 0 && group[0].median() <= (1-leastGain)*base.median() {
			best = append(best, group[0])
		}
	}
	slices.SortStableFunc(best, byTime)
	var picks []Change
	for _, v := range best {
		picks = append(picks, v.Changes...)
	}
	return picks, nil
}

func (v *Variant) median() float64 {
	median, _ := stats.Median(v.seconds) // which fails only on none
	return median
}
