package replay

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/trace"
)

// These are the changes to the work between calls.

const (
	// The run is cut into up to this many windows, so that work that moves from rank to rank does not look even.
	windows = 16
	// A window is as long as this many stretches of work at least, or it would cut through the program's steps.
	leastStretches = 12
	// A rank has more work if it is this many times the mean. Less is what two CPUs may differ by.
	uneven = 1.05
	// Shorter stalls are those of starting, and below what a kernel view can place.
	leastStall = 10 * time.Millisecond
)

// eachWork visits the work of every rank, with the times between which it ran.
func (c changer) eachWork(visit func(step int, from, to time.Duration)) {
	for i, s := range c.steps {
		if !s.first {
			visit(i, c.measured[leaving(i-1)], c.measured[entering(i)])
		}
	}
}

// windowCount returns how many windows the run has room for.
func (c changer) windowCount(run time.Duration) int {
	var sum, squares float64
	c.eachWork(func(_ int, from, to time.Duration) {
		length := float64(to - from)
		sum, squares = sum+length, squares+length*length
	})
	// A moment of work, picked at random, lies in a stretch of this length on average.
	typical := max(squares/max(sum, 1), 1)
	return int(min(max(float64(run)/typical/leastStretches, 1), windows))
}

// eachWindow visits the parts of a stretch of time that fall in each window.
func eachWindow(width, from, to time.Duration, visit func(window int, part time.Duration)) {
	for w := max(from/width, 0); w < windows && w*width < to; w++ {
		visit(int(w), min(to, (w+1)*width)-max(from, w*width))
	}
}

// evenWork gives every rank the mean work of each window in which some rank has more.
func (c changer) evenWork(s steps) (Finding, bool) {
	run := max(c.figures(c.measured).Run, 0)
	used := c.windowCount(run)
	width := run/time.Duration(used) + 1
	var work [windows][]time.Duration // by rank
	for w := range work {
		work[w] = make([]time.Duration, len(c.ranks))
	}
	c.eachWork(func(i int, from, to time.Duration) {
		eachWindow(width, from, to, func(w int, part time.Duration) { work[w][c.calls[i].rank] += part })
	})
	var means [windows]time.Duration // They stay 0 where the work is even.
	excess := make([]time.Duration, len(c.ranks))
	for w := range work {
		var sum time.Duration
		for _, own := range work[w] {
			sum += own
		}
		for rank, own := range work[w] {
			if mean := sum / time.Duration(len(c.ranks)); own > scale(mean, uneven) {
				means[w], excess[rank] = mean, excess[rank]+own-mean
			}
		}
	}
	heaviest := slices.Index(excess, slices.Max(excess))
	if excess[heaviest] <= 0 {
		return Finding{}, false
	}
	shed := make([]time.Duration, len(c.sites))
	c.eachWork(func(i int, from, to time.Duration) {
		eachWindow(width, from, to, func(w int, part time.Duration) {
			if own := work[w][c.calls[i].rank]; means[w] > 0 && own > 0 && part > 0 {
				share := float64(part) / float64(to-from)
				s[i].work += scale(c.model[i].work, share*(float64(means[w])/float64(own)-1))
			}
		})
		if call := c.calls[i]; call.rank == heaviest && call.site != noSite {
			shed[call.site] += c.model[i].work - s[i].work
		}
	})
	var own, mean time.Duration
	count := 0
	for w := range work {
		if means[w] > 0 && work[w][heaviest] > scale(means[w], uneven) {
			own, mean, count = own+work[w][heaviest], mean+means[w], count+1
		}
	}
	change := "Give some of that work to the ranks that wait."
	if slices.ContainsFunc(slices.Delete(slices.Clone(excess), heaviest, heaviest+1), func(d time.Duration) bool { return d > excess[heaviest]/4 }) {
		change = "Other ranks have more than their share too, so the saving needs the work of all to be even throughout the run."
	}
	return Finding{
		Site: c.siteWithMost(shed), Title: fmt.Sprintf("Rank %d has more work", heaviest), Change: change,
		Cause: fmt.Sprintf("For %d%% of the run it computes %.2f times as long as the mean of the ranks, mostly before this call.",
			100*count/used, float64(own)/float64(max(mean, 1))),
	}, true
}

// siteWithMost returns the site with the greatest of times, which are by site.
func (c changer) siteWithMost(times []time.Duration) trace.Site {
	if len(times) == 0 {
		return trace.Site{}
	}
	return c.sites[slices.Index(times, slices.MaxFunc(times, cmp.Compare))]
}

// bind takes out of the work the time for which its rank had no CPU.
func (c changer) bind(s steps, stalled func(rank int, from, to time.Duration) time.Duration) (Finding, bool) {
	lost, total := make([]time.Duration, len(c.sites)), time.Duration(0)
	c.eachWork(func(i int, from, to time.Duration) {
		call := c.calls[i]
		stall := min(stalled(call.rank, c.origin+from, c.origin+to), s[i].work)
		s[i].work, total = s[i].work-stall, total+stall
		if call.site != noSite {
			lost[call.site] += stall
		}
	})
	return Finding{
		Site: c.siteWithMost(lost), Title: "Bind the ranks",
		Cause: fmt.Sprintf("The ranks waited for a CPU for %v in all while they had work to do, mostly before this call.",
			total.Round(10*time.Microsecond)),
		Change: "Run with --bind, which gives each rank CPUs of its own. If other programs took the CPUs, that will not help: stop them, and record again.",
	}, total >= leastStall && len(c.sites) > 0 // With no call, the program may have failed at its start.
}
