package look

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/internal/inspect"
)

// whereRanksShow explains an empty report.
const whereRanksShow = "a rank shows from the end of start-up until Close, and a service while it listens or has a connection, in its own network namespace"

// NoRankBelow is the error for a Look that found nothing at pids.
func NoRankBelow(pids []int) error {
	return fmt.Errorf("no rank of yours runs as or below process %s; %s", runs(pids), whereRanksShow)
}

// WriteText prints the report for a terminal. It may print ranks' texts as they are, since decoding has cleaned them.
func (report Report) WriteText(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(report.Jobs) == 0 {
		fmt.Fprintf(w, "You have no running rank here; %s.\n", whereRanksShow)
	}
	for i, job := range report.Jobs {
		if i > 0 {
			fmt.Fprintln(w)
		}
		if s := job.Ranks[0].Snapshot; s != nil && s.Service != nil {
			printService(w, job.Ranks[0])
			continue
		}
		printJobSummary(w, job)
		for _, rank := range job.Ranks {
			if rank.Snapshot != nil {
				fmt.Fprintf(w, "\nrank %d\n", rank.Rank)
				printQueues(w, rank.Snapshot)
				printLinksAndCounters(w, rank.Snapshot)
			}
		}
	}
	return w.Flush()
}

func printJobSummary(w io.Writer, job JobReport) {
	fmt.Fprintf(w, "job %s, size %d\n  RANK\tPID\tPROGRAM\tSTATE\n", job.ID, job.Size)
	for _, r := range job.Ranks {
		state := string(r.Problem)
		if r.Snapshot != nil {
			state = describeWaiting(r.Snapshot)
		}
		if slices.ContainsFunc(job.Cycles, func(cycle []int) bool { return slices.Contains(cycle, r.Rank) }) {
			state += " (in a cycle)"
		} else if slices.Contains(job.Stuck, r.Rank) {
			state += " (behind a cycle)"
		}
		fmt.Fprintf(w, "  %d\t%d\t%s\t%s\n", r.Rank, r.PID, r.Program, state)
	}
	if absent := job.Size - len(job.Ranks); absent > 0 {
		fmt.Fprintf(w, "  Ranks on other hosts, or ended: %d. A cycle through them cannot be seen from here.\n", absent)
	}
	for _, cycle := range job.Cycles {
		fmt.Fprint(w, "  CYCLE: ")
		for _, rank := range cycle {
			fmt.Fprintf(w, "%d -> ", rank)
		}
		fmt.Fprintln(w, cycle[0])
	}
	if len(job.Cycles) > 0 {
		fmt.Fprintln(w, "  That is a deadlock, unless a context ends or another goroutine of these ranks makes a call.")
	}
}

// describeWaiting says whom a rank's goroutines wait for, the alike ones once.
func describeWaiting(s *inspect.Snapshot) string {
	const most = 4
	var phrases []string
	for _, wait := range s.Waits {
		if phrase := describeWait(wait); !slices.Contains(phrases, phrase) && len(phrases) <= most {
			phrases = append(phrases, phrase)
		}
	}
	if len(phrases) > most || s.Omitted.Waits > 0 {
		phrases = append(phrases[:min(len(phrases), most)], "more than is shown")
	}
	switch {
	case s.Closing:
		return "in Close"
	case len(phrases) == 0:
		return "not blocked on a message"
	}
	return "waits for " + strings.Join(phrases, "; for ")
}

func describeWait(wait inspect.Wait) string {
	if wait.Agreement {
		return "an agreement"
	}
	var each []int
	var parts []string
	for _, need := range wait.Needs {
		if len(need) == 1 {
			each = append(each, need[0])
		} else {
			parts = append(parts, "any of "+runs(need))
		}
	}
	if len(each) > 0 {
		parts = slices.Insert(parts, 0, runs(each))
	}
	if len(parts) == 0 {
		return "a transfer or a link"
	}
	return strings.Join(parts, " and ")
}

func printQueues(w io.Writer, s *inspect.Snapshot) {
	if len(s.Requests)+len(s.Unexpected) > 0 {
		fmt.Fprintln(w, "  PENDING\tPEER\tTAG\tBYTES\tCOMM\tCOUNT\tSTATE")
	}
	for _, r := range s.Requests {
		if r.Blocked {
			r.State += ", blocks a goroutine"
		}
		printMessage(w, r.Call, r.Message)
	}
	for _, m := range s.Unexpected {
		printMessage(w, "unexpected", m)
	}
	for _, comm := range s.Revoked {
		fmt.Fprintf(w, "  communicator %s is revoked\n", communicatorName(comm))
	}
	if s.Omitted.Requests+s.Omitted.Unexpected > 0 {
		fmt.Fprintf(w, "  and %d more requests, %d more unexpected messages\n", s.Omitted.Requests, s.Omitted.Unexpected)
	}
}

func printMessage(w io.Writer, what inspect.Text, m inspect.Message) {
	spell := func(n int) string {
		if n == inspect.Any {
			return "any"
		}
		return strconv.Itoa(n)
	}
	tag := spell(m.Tag)
	if m.Collective {
		tag = "collective " + tag
	}
	fmt.Fprintf(w, "  %s\t%s\t%s\t%d\t%s\t%d\t%s\n", what, spell(m.Peer), tag, m.Bytes, communicatorName(m.Communicator), m.Count, m.State)
}

func communicatorName(number int) string {
	if number == 0 {
		return "world"
	}
	return "#" + strconv.Itoa(number)
}

func printLinksAndCounters(w io.Writer, s *inspect.Snapshot) {
	groups := map[string][]int{}
	for _, p := range s.Peers {
		group := p.State
		if p.Transport != "" {
			group += " over " + p.Transport + " (" + s.Devices[p.Transport] + ")"
		}
		if p.Cause != "" {
			group += ", " + p.Cause
		}
		groups[string(group)] = append(groups[string(group)], p.Rank)
	}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		fmt.Fprintf(w, "  peers %s: %s\n", runs(groups[group]), group)
	}
	if s.Omitted.Peers > 0 {
		fmt.Fprintf(w, "  and %d more peers\n", s.Omitted.Peers)
	}
	printCounters(w, "messages sent", s.Messages)
	printCounters(w, "bytes moved", s.Moved)
	printCounters(w, "counters", s.Counters)
}

// printCounters leaves out those that are zero.
func printCounters(w io.Writer, title string, counters map[inspect.Text]uint64) {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		if counters[name] != 0 {
			pairs = append(pairs, fmt.Sprintf("%s=%d", name, counters[name]))
		}
	}
	heading := title + ":"
	for line := range slices.Chunk(pairs, 4) {
		fmt.Fprintf(w, "  %*s %s\n", len(title)+1, heading, strings.Join(line, " "))
		heading = ""
	}
}

// runs spells a set of numbers like one of CPUs, as in "0-3,7".
func runs(numbers []int) string {
	return bench.FormatCPUs(slices.Compact(slices.Sorted(slices.Values(numbers))))
}
