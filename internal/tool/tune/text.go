package tune

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// mostRows bounds the tables of sites and of ranks.
const mostRows = 16

// WriteText writes the report for a terminal.
func (a *Analysis) WriteText(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	a.writeFindings(w)
	a.writePath(w)
	if len(a.Sites) > 0 {
		a.writeCauses(w)
		a.writeSites(w)
	}
	if len(a.Collectives) > 0 {
		a.writeCollectives(w)
	}
	a.writeRanks(w)
	return w.Flush()
}

func (a *Analysis) writeFindings(w io.Writer) {
	fmt.Fprintln(w, a.Verdict())
	for i, f := range a.Replay.Findings {
		fmt.Fprintf(w, "\n%d. %s: saves %s\n   %s\n   %s\n   %s\n", i+1, f.Title, Saving(f), describe(f.Site), f.Cause, f.Change)
	}
	fmt.Fprintln(w)
	for _, line := range slices.Concat(a.Summary(), a.Notes) {
		fmt.Fprintln(w, line)
	}
}

func (a *Analysis) writePath(w io.Writer) {
	r := a.Replay
	if len(r.Path) == 0 {
		return
	}
	fmt.Fprintln(w, "\nThe critical path, as parts of the run\n  WORK BEFORE\tIN THE CALL\tMOSTLY ON RANK\tCALL")
	for _, s := range r.Path[:min(len(r.Path), mostRows)] {
		if s.Work+s.InCall >= r.Measured.Run/200 { // Less would show as 0%.
			fmt.Fprintf(w, "  %s\t%s\t%d\t%s\n", percent(s.Work, r.Measured.Run), percent(s.InCall, r.Measured.Run), s.Rank, describe(s.Site))
		}
	}
}

func describe(s trace.Site) string {
	if s == (trace.Site{}) {
		return "the start and the end of the ranks"
	}
	return fmt.Sprintf("%s:%d, %s in %s", s.File, s.Line, s.Call, s.Function)
}

func (a *Analysis) writeCauses(w io.Writer) {
	all := a.Waiting
	row := func(cause string, d time.Duration) {
		fmt.Fprintf(w, "  %s\t%s\t%s\n", cause, brief(d), percent(d, all.Measured))
	}
	fmt.Fprintln(w, "\nWhy sends and receives waited, summed over ranks")
	row("late senders", all.LateSender)
	row("late receivers", all.LateReceiver)
	if a.Kernel {
		row("  of both: computing, or waiting for others", max(all.LateSender+all.LateReceiver-all.Descheduled, 0))
		row("  of both: descheduled", all.Descheduled)
	}
	row("the protocol", all.Protocol)
	if a.Kernel {
		row("  while a side was descheduled", all.Interrupted)
	}
	if all.Unexplained > 0 {
		row("unexplained", all.Unexplained)
	}
}

func (a *Analysis) writeSites(w io.Writer) {
	fmt.Fprintln(w, "\nWhere they waited\n  IN ALL\tLATE PEER\tPROTOCOL\tMESSAGES\tUP TO\tMOSTLY\tCALL")
	for _, s := range a.Sites[:min(len(a.Sites), mostRows)] {
		kind := "received"
		if s.Sends {
			kind = "sent"
		}
		commonest := rendezvous.Protocol(slices.Index(s.Protocols[:], slices.Max(s.Protocols[:])))
		fmt.Fprintf(w, "  %s\t%s\t%s\t%d %s\t%s\t%s\t%s\n", brief(s.Waiting.Measured), brief(s.Waiting.LateSender+s.Waiting.LateReceiver),
			brief(s.Waiting.Protocol), s.Count, kind, profile.ClassName(s.Class), commonest, describe(s.Site))
	}
	if more := len(a.Sites) - mostRows; more > 0 {
		fmt.Fprintf(w, "  and %d more, with at most %s each\n", more, brief(a.Sites[mostRows].Waiting.Measured))
	}
}

func (a *Analysis) writeCollectives(w io.Writer) {
	fmt.Fprintln(w, "\nTime in collectives, summed over ranks\n  IN ALL\tCALLS\tLEAST\tMOST\tCALL")
	for _, c := range a.Collectives[:min(len(a.Collectives), mostRows)] {
		fmt.Fprintf(w, "  %s\t%d\t%s on rank %d\t%s on rank %d\t%s\n",
			brief(c.InCalls), c.Count, brief(c.Least.InCalls), c.Least.Rank, brief(c.Most.InCalls), c.Most.Rank, describe(c.Site))
	}
	if more := len(a.Collectives) - mostRows; more > 0 {
		fmt.Fprintf(w, "  and %d more, with at most %s each\n", more, brief(a.Collectives[mostRows].InCalls))
	}
}

func (a *Analysis) writeRanks(w io.Writer) {
	fmt.Fprint(w, "\nWho waited\n  RANK\tHOST\tRAN\tIN MESSAGES\tIN COLLECTIVES")
	if a.Kernel {
		fmt.Fprint(w, "\tDESCHEDULED\tTCP RETRANSMISSIONS")
	}
	shown := a.ExtremeRanks(mostRows)
	for _, r := range shown {
		fmt.Fprintf(w, "\n  %d\t%s\t%s\t%s\t%s", r.Rank, r.Host, brief(r.End-r.Start), brief(r.InCalls), brief(r.InCollectives))
		if a.Kernel {
			fmt.Fprintf(w, "\t%s\t%d", brief(r.Stalled), r.Retransmissions)
		}
	}
	if fmt.Fprintln(w); len(a.Ranks) > len(shown) {
		fmt.Fprintf(w, "  and %d more, between those that waited least and most\n", len(a.Ranks)-len(shown))
	}
}

// brief rounds to three digits.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for d.Abs()/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

func percent(part, whole time.Duration) string {
	return strconv.FormatFloat(100*float64(part)/float64(max(whole, 1)), 'f', 0, 64) + "%"
}
