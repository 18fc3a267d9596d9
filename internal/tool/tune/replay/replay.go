// Package replay is the model of tryst tune. It joins the logs of a job's ranks into one graph of calls
// and of what each had to wait for (graph.go), and plays that graph again (play.go).
//
// Played with the measured times, the graph gives the critical path (path.go). Played with the typical cost
// of each kind of call (costs.go), it gives a prediction of the run, which is checked against the
// measurement. Played with one thing changed, it gives what that change would save (findings.go).
//
// It is a part of the command, not API.
package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/trace"
)

const (
	// Tolerance is the part of a measured figure by which the model may miss it.
	Tolerance = 0.25
	// slight is a part of the ranks' time that is too small to cast doubt on the model. It keeps a program
	// that spends next to nothing in calls from failing the check on those.
	slight = 0.05
)

// Options adjust Replay.
type Options struct {
	// Stalled returns for how long a rank waited for a CPU between two times. It is nil if that is not known.
	Stalled func(rank int, from, to time.Duration) time.Duration
	// Fabric, if not nil, asks for Result.OnFabric.
	Fabric *Fabric
}

// Figures are what the model is checked on.
type Figures struct {
	// Run lasts from the start of the first rank to the end of the last.
	Run time.Duration
	// InCalls is the time that a rank spends in calls, as the mean of the ranks.
	InCalls time.Duration
}

// A Result is what the replay of a job shows.
type Result struct {
	// Measured and Predicted are zero, and Path is empty, if the traces cannot be replayed.
	Measured, Predicted Figures
	// Partial says that only the start of the run was replayed, which lasts for Measured.Run.
	Partial bool
	// Path is the critical path, summed by site. The longest come first.
	Path []Stretch
	// Unbound says that ranks on one host may take each other's CPUs, although there are enough for all.
	Unbound bool

	// Withheld says why the model cannot be trusted with this run. If it is set, the fields below are not.
	Withheld string
	// Findings are the changes that would save most, best first.
	Findings []Finding
	// OnFabric is the predicted run on Options.Fabric.
	OnFabric time.Duration
}

// Replay takes the traces of one job in the order of their ranks, as package files has validated them.
func Replay(ranks []trace.Rank, options Options) Result {
	if reason := unplayable(ranks); reason != "" {
		return Result{Withheld: reason}
	}
	g := newGraph(ranks)
	model := g.typicalSteps()
	r := Result{Measured: g.figures(g.measured), Partial: g.partial, Path: g.criticalPath()}
	times, sound := model.play(g.order)
	r.Predicted = g.figures(times)
	crowded, shared := placement(ranks)
	r.Unbound = shared && !crowded
	misses := func(predicted, measured time.Duration) bool {
		return (predicted - measured).Abs() > max(scale(measured, Tolerance), scale(r.Measured.Run, slight))
	}
	switch {
	case crowded:
		r.Withheld = "the ranks outnumber their CPUs, and the model takes each rank to have one; record with fewer ranks on each host"
	case slices.ContainsFunc(g.sites, func(s trace.Site) bool { return s.Call == "Commit" }):
		r.Withheld = "the program uses planned channels, which a trace leaves out, so that waiting for them looks like work"
	case g.concurrent > scale(r.Measured.Run, slight):
		r.Withheld = "several goroutines of a rank were in calls at once, and the model follows only one thread of calls in each rank"
	case !sound:
		r.Withheld = "the calls seem to wait for each other in a circle, which means that the ranks' clocks disagree too much"
	case misses(r.Predicted.Run, r.Measured.Run), misses(r.Predicted.InCalls, r.Measured.InCalls):
		r.Withheld = fmt.Sprintf("the model misses this run by more than %.0f%%%s", 100*Tolerance, g.worstFit(model))
	default:
		changes := changer{graph: g, model: g.unrecorded(model)}
		changes.before = changes.try(changes.model)
		r.Findings = changes.findings(r, options.Stalled)
		if options.Fabric != nil {
			r.OnFabric = changes.try(changes.onFabric(options.Fabric))
		}
	}
	return r
}

// unplayable returns why the traces make no graph, or "".
func unplayable(ranks []trace.Rank) string {
	if len(ranks) < ranks[0].Size {
		return "the model needs the trace of every rank"
	}
	for _, r := range ranks {
		switch {
		case len(r.Log.Packed) == 0 && len(r.Streams)+len(r.Collectives) > 0:
			return "an earlier tryst recorded this trace, without the log of calls that the model replays; record the program again"
		case r.ClockError >= trace.Unaligned:
			return "the model needs a clock that all ranks have in common"
		}
	}
	return ""
}

// placement reports whether some ranks outnumber the CPUs that they may run on, and whether any may run on the same ones.
func placement(ranks []trace.Rank) (crowded, shared bool) {
	type cpus struct {
		host, clock  string
		first, count int
	}
	users := map[cpus]int{}
	for _, r := range ranks {
		if r.CPUs > 0 {
			key := cpus{r.Host, r.Clock, r.FirstCPU, r.CPUs}
			users[key]++
			crowded, shared = crowded || users[key] > r.CPUs, shared || users[key] > 1
		}
	}
	return crowded, shared
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

func place(s trace.Site) string { return fmt.Sprintf("%s:%d", s.File, s.Line) }
