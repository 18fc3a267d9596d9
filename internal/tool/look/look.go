// Package look is the asking side of tryst inspect. It finds the sockets of this host's ranks
// (look.go), asks each for its snapshot (ask.go), and works out which ranks wait for each
// other (cycle.go). text.go prints the result.
//
// It is a part of the tryst command, not API.
package look

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/startup/handshake"
)

// secondLook is the time for which ranks must stay as they are to count as a cycle.
// They are not asked at the same instant, and a message may be on its way.
const secondLook = 250 * time.Millisecond

// A Report is what Look finds.
type Report struct {
	Format int         `json:"format"`
	Jobs   []JobReport `json:"jobs"`
}

// A JobReport covers those of a job's ranks that are in this network namespace.
type JobReport struct {
	ID    string `json:"id"`
	Size  int    `json:"size"`
	Ranks []Rank `json:"ranks"`
	// In each of Cycles every rank waits for the next, and the last for the first.
	Cycles [][]int `json:"cycles,omitempty"`
	// Stuck lists the ranks in a cycle, and those that wait for nothing but such ranks.
	Stuck []int `json:"stuck,omitempty"`
}

// A Rank has either a Snapshot or a Problem.
type Rank struct {
	Rank int `json:"rank"`
	// PID is 0 if the process cannot be seen from here.
	PID      int               `json:"pid"`
	Program  inspect.Text      `json:"program,omitempty"`
	Problem  inspect.Text      `json:"problem,omitempty"`
	Snapshot *inspect.Snapshot `json:"snapshot,omitempty"`
}

// Look asks this user's ranks for their state, giving each patience to answer. Given
// pids, it keeps to the jobs with a rank that is, or descends from, one of those processes.
func Look(ctx context.Context, pids []int, patience time.Duration) (Report, error) {
	table, err := os.ReadFile("/proc/net/unix")
	if err != nil {
		return Report{}, fmt.Errorf("listing this host's sockets: %w", err)
	}
	jobs := map[uint64][]inspect.Name{}
	for n := range parseNames(string(table)) {
		if n.UID == os.Geteuid() {
			jobs[n.Job] = append(jobs[n.Job], n)
		}
	}
	maps.DeleteFunc(jobs, func(_ uint64, names []inspect.Name) bool {
		return len(pids) > 0 && !slices.ContainsFunc(names, func(n inspect.Name) bool { return descends(n.PID, pids) })
	})

	reports := make([]JobReport, len(jobs))
	var looking sync.WaitGroup
	for i, id := range slices.Sorted(maps.Keys(jobs)) {
		looking.Go(func() { reports[i] = lookAtJob(ctx, jobs[id], patience) })
	}
	looking.Wait()
	return Report{inspect.Format, slices.DeleteFunc(reports, func(j JobReport) bool { return len(j.Ranks) == 0 })}, ctx.Err()
}

// parseNames reads /proc/net/unix, which lists a name once more for each connection.
func parseNames(table string) map[inspect.Name]bool {
	names := map[inspect.Name]bool{}
	for line := range strings.Lines(table) {
		var n inspect.Name
		path := strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:])
		_, err := fmt.Sscanf(path, inspect.NameFormat, &n.UID, &n.PID, &n.Job, &n.Rank, &n.Size, &n.Nonce)
		if err == nil && n.String() == path && n.Rank >= 0 && n.Rank < n.Size {
			names[n] = true
		}
	}
	return names
}

func lookAtJob(ctx context.Context, names []inspect.Name, patience time.Duration) JobReport {
	job := askAll(ctx, names, patience)
	stuck, _ := findCycles(snapshots(job))
	if len(stuck) == 0 {
		return job
	}
	before := snapshots(job)
	handshake.Pause(ctx, secondLook)
	job = askAll(ctx, names, patience)
	unchanged := snapshots(job)
	maps.DeleteFunc(unchanged, func(rank int, s *inspect.Snapshot) bool {
		return !slices.Contains(stuck, rank) || s.Activity != before[rank].Activity
	})
	job.Stuck, job.Cycles = findCycles(unchanged)
	return job
}

func askAll(ctx context.Context, names []inspect.Name, patience time.Duration) JobReport {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var job JobReport
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, n := range names {
		asking.Go(func() {
			if rank, found := ask(ctx, n); found {
				mu.Lock()
				defer mu.Unlock()
				job.ID, job.Size, job.Ranks = fmt.Sprintf("%016x", n.Job), n.Size, append(job.Ranks, rank)
			}
		})
	}
	asking.Wait()
	slices.SortFunc(job.Ranks, func(a, b Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	return job
}

func snapshots(job JobReport) map[int]*inspect.Snapshot {
	byRank := map[int]*inspect.Snapshot{}
	for _, r := range job.Ranks {
		if r.Snapshot != nil {
			byRank[r.Rank] = r.Snapshot
		}
	}
	return byRank
}

// A process is what /proc says of one; the zero value if it is not there.
type process struct {
	program inspect.Text
	stopped bool
	parent  int
}

func describeProcess(pid int) process {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// It begins "PID (PROGRAM) STATE PARENT", and a program may have any name.
	stat := string(content)
	from, to := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	var p process
	var state string
	if _, err := fmt.Sscan(stat[to+1:], &state, &p.parent); err != nil || from < 0 || to < from {
		return process{}
	}
	p.program, p.stopped = inspect.Clean(stat[from+1:to]), strings.EqualFold(state, "T")
	return p
}

func descends(pid int, ancestors []int) bool {
	for ; pid > 0; pid = describeProcess(pid).parent {
		if slices.Contains(ancestors, pid) {
			return true
		}
	}
	return false
}
