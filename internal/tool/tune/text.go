package tune

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/rendezvous"
)

// mostRows bounds the tables of sites and of ranks.
const mostRows = 16

// WriteText writes the report for a terminal.
func (a *Analysis) WriteText(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	var life time.Duration
	for _, r := range a.Ranks {
		life += r.End - r.Start
	}
	fmt.Fprintf(w, "A job of size %d ran for %s. Its ranks spent %s in sends and receives, %s of their time",
		a.Size, brief(a.End-a.Start), brief(a.Waiting.Measured), percent(a.Waiting.Measured, life))
	if len(a.Collectives) > 0 {
		fmt.Fprintf(w, ", and %s in collectives, %s", brief(a.InCollectives), percent(a.InCollectives, life))
	}
	fmt.Fprintln(w, ".")
	if a.ClockError > 0 {
		fmt.Fprintf(w, "Each clock is within %s of rank 0's.\n", brief(a.ClockError))
	}
	for _, note := range a.Notes {
		fmt.Fprintln(w, note)
	}
	if len(a.Sites) > 0 {
		a.writeCauses(w)
		a.writeSites(w)
		a.writePredictions(w)
	}
	if len(a.Collectives) > 0 {
		a.writeCollectives(w)
	}
	a.writeRanks(w)
	return w.Flush()
}

func (a *Analysis) writeCauses(w io.Writer) {
	all := a.Waiting
	row := func(cause string, d time.Duration) {
		fmt.Fprintf(w, "  %s\t%s\t%s\n", cause, brief(d), percent(d, all.Measured))
	}
	fmt.Fprintln(w, "\nWhy sends and receives waited")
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
	fmt.Fprintln(w, "\nWhere they waited")
	for _, s := range a.Sites[:min(len(a.Sites), mostRows)] {
		kind := "receives"
		if s.Sends {
			kind = "sends"
		}
		fmt.Fprintf(w, "  %s:%d, %s in %s: %s\n", s.File, s.Line, s.Call, s.Function, brief(s.Waiting.Measured))
		var ran, orders, gains []string
		for protocol, n := range s.Protocols {
			if n > 0 && rendezvous.Protocol(protocol) != rendezvous.Auto {
				ran = append(ran, fmt.Sprintf("%s %d", rendezvous.Protocol(protocol), n))
			}
		}
		fmt.Fprintf(w, "    %s\t%d of up to %s: %s\n", kind, s.Count, profile.ClassName(s.Class), strings.Join(ran, ", "))
		if s.Sampled == 0 {
			fmt.Fprintln(w, "    order\tunknown, as none was sampled at both ends")
			continue
		}
		for order, part := range s.Orders {
			orders = append(orders, fmt.Sprintf("%s %.0f%%", Order(order), 100*part))
		}
		var disturbed string
		if s.Disturbed > 0 {
			disturbed = fmt.Sprintf(", %d disturbed", s.Disturbed)
		}
		fmt.Fprintf(w, "    order\t%s (%d sampled%s)\n", strings.Join(orders, ", "), s.Sampled, disturbed)
		fmt.Fprintf(w, "    lost to\tlate senders %s, late receivers %s, the protocol %s\n",
			brief(s.Waiting.LateSender), brief(s.Waiting.LateReceiver), brief(s.Waiting.Protocol))
		if s.Waiting.Descheduled+s.Waiting.Interrupted > 0 {
			fmt.Fprintf(w, "    descheduled\t%s of the lateness, %s of the protocol\n", brief(s.Waiting.Descheduled), brief(s.Waiting.Interrupted))
		}
		if s.Choice {
			for _, protocol := range Alternatives {
				gains = append(gains, fmt.Sprintf("%s %s", protocol, signed(s.Gains[protocol])))
			}
			fmt.Fprintf(w, "    model's gain\t%s\n", strings.Join(gains, ", "))
		}
	}
	if more := len(a.Sites) - mostRows; more > 0 {
		fmt.Fprintf(w, "  and %d more, with at most %s each\n", more, brief(a.Sites[mostRows].Waiting.Measured))
	}
}

func (a *Analysis) writeCollectives(w io.Writer) {
	fmt.Fprintln(w, "\nTime in collectives, where the rank that spends least tends to be the one that comes last")
	for _, c := range a.Collectives[:min(len(a.Collectives), mostRows)] {
		fmt.Fprintf(w, "  %s:%d, %s in %s: %s\n", c.File, c.Line, c.Call, c.Function, brief(c.InCalls))
		fmt.Fprintf(w, "    calls\t%d, by %d of %d ranks\n", c.Count, c.Ranks, a.Size)
		if c.Ranks > 1 {
			fmt.Fprintf(w, "    spent\tfrom %s on rank %d to %s on rank %d\n", brief(c.Least.InCalls), c.Least.Rank, brief(c.Most.InCalls), c.Most.Rank)
		}
	}
	if more := len(a.Collectives) - mostRows; more > 0 {
		fmt.Fprintf(w, "  and %d more, with at most %s each\n", more, brief(a.Collectives[mostRows].InCalls))
	}
}

func (a *Analysis) writePredictions(w io.Writer) {
	explained := a.Waiting.Measured - a.Waiting.Unexplained
	if explained <= 0 {
		return
	}
	fmt.Fprint(w, "\nWaiting as a model predicts it")
	if a.Fabric != nil {
		fmt.Fprintf(w, " for an offloading fabric of %s, which was not measured", a.Fabric)
	}
	fmt.Fprintf(w, "\n  with the protocols that ran\t%s\t%s of the %s measured\n",
		brief(a.Waiting.Predicted), percent(a.Waiting.Predicted, explained), brief(explained))
	for _, protocol := range Alternatives {
		if a.hasChoice() {
			fmt.Fprintf(w, "  with TRYST_PROTOCOL=%s\t%s\t%s\n", protocol, brief(a.Forced[protocol]), percent(a.Forced[protocol], explained))
		}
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

func signed(d time.Duration) string {
	if d > 0 {
		return "+" + brief(d)
	}
	return brief(d)
}

func percent(part, whole time.Duration) string {
	return strconv.FormatFloat(100*float64(part)/float64(max(whole, 1)), 'f', 0, 64) + "%"
}
