package vet

import (
	"fmt"
	"slices"
)

// checkCollectives reports a collective that one rank makes and another has no call for.
func (j *job) checkCollectives() {
	for a, b := range j.pairs {
		own, others := unshared(j.ranks[a], j.ranks[b]), unshared(j.ranks[b], j.ranks[a])
		if slices.ContainsFunc(others, func(e event) bool { return e.kind == hidden }) {
			continue
		}
		for _, e := range own {
			if e.kind == joins && !e.foreign && !e.failing && !j.elsewhere(func(c call) bool { return sameCollective(c, e.call) }) {
				j.checkCollective(e, a, b, own, others)
			}
		}
	}
}

// checkCollective judges e, which is among the events that rank a has and rank b has not.
func (j *job) checkCollective(e event, a, b int, own, others []event) {
	differs := func(other event) bool { return !sameCollective(other.call, e.call) }
	own, others = slices.DeleteFunc(slices.Clone(own), differs), slices.DeleteFunc(slices.Clone(others), differs)
	// Calls can be counted only if the same conditions decide them all.
	countable := !slices.ContainsFunc(slices.Concat(own, others), func(other event) bool { return other.guard != e.guard || other.foreign })
	what := "this " + e.name
	if _, direct := j.engineCall(e.CallExpr); !direct {
		what = "the " + e.name + " inside this call"
	}
	switch {
	case len(others) == 0, countable && len(own) > len(others) && e.CallExpr == own[len(own)-1].CallExpr:
		j.report(e, fmt.Sprintf("rank %d reaches %s, but rank %d makes no call to match it; every rank of the communicator must call a collective",
			a, what, b))
	case a < b && !slices.ContainsFunc(others, func(other event) bool { return other.foreign || agree(e, other) }):
		j.report(e, fmt.Sprintf("rank %d calls %s with %s here, but rank %d calls it with %s on %s; use one element type",
			a, e.name, e.element, b, others[0].element, j.place(others[0], e)))
	}
}

func sameCollective(a, b call) bool {
	return a.name == b.name || hasPrefix(a.name, "Alltoall") && hasPrefix(b.name, "Alltoall")
}

// unshared returns the events of one rank without those that another has too, at the same
// place and under the same conditions.
func unshared(own, others []event) (left []event) {
	counts := map[[2]symbol]int{}
	for _, e := range others {
		counts[[2]symbol{e.site, e.guard}]++
	}
	for _, e := range own {
		key := [2]symbol{e.site, e.guard}
		if counts[key]--; counts[key] < 0 {
			left = append(left, e)
		}
	}
	return left
}
