package inspect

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
	PID      int       `json:"pid"`
	Program  Text      `json:"program,omitempty"`
	Problem  Text      `json:"problem,omitempty"`
	Snapshot *Snapshot `json:"snapshot,omitempty"`
}

// Look asks this user's ranks for their state, giving each patience to answer. Given
// pids, it keeps to the jobs with a rank that is, or descends from, one of those processes.
func Look(ctx context.Context, pids []int, patience time.Duration) (Report, error) {
	table, err := os.ReadFile("/proc/net/unix")
	if err != nil {
		return Report{}, fmt.Errorf("listing this host's sockets: %w", err)
	}
	jobs := map[uint64][]name{}
	for n := range parseNames(string(table)) {
		if n.uid == os.Geteuid() {
			jobs[n.job] = append(jobs[n.job], n)
		}
	}
	maps.DeleteFunc(jobs, func(_ uint64, names []name) bool {
		return len(pids) > 0 && !slices.ContainsFunc(names, func(n name) bool { return descends(n.pid, pids) })
	})

	reports := make([]JobReport, len(jobs))
	var looking sync.WaitGroup
	for i, id := range slices.Sorted(maps.Keys(jobs)) {
		looking.Go(func() { reports[i] = lookAtJob(ctx, jobs[id], patience) })
	}
	looking.Wait()
	return Report{Format, slices.DeleteFunc(reports, func(j JobReport) bool { return len(j.Ranks) == 0 })}, ctx.Err()
}

func lookAtJob(ctx context.Context, names []name, patience time.Duration) JobReport {
	job := askAll(ctx, names, patience)
	stuck, _ := findCycles(snapshots(job))
	if len(stuck) == 0 {
		return job
	}
	before := snapshots(job)
	handshake.Pause(ctx, secondLook)
	job = askAll(ctx, names, patience)
	unchanged := snapshots(job)
	maps.DeleteFunc(unchanged, func(rank int, s *Snapshot) bool {
		return !slices.Contains(stuck, rank) || s.Activity != before[rank].Activity
	})
	job.Stuck, job.Cycles = findCycles(unchanged)
	return job
}

func askAll(ctx context.Context, names []name, patience time.Duration) JobReport {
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
				job.ID, job.Size, job.Ranks = fmt.Sprintf("%016x", n.job), n.size, append(job.Ranks, rank)
			}
		})
	}
	asking.Wait()
	slices.SortFunc(job.Ranks, func(a, b Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	return job
}

func snapshots(job JobReport) map[int]*Snapshot {
	byRank := map[int]*Snapshot{}
	for _, r := range job.Ranks {
		if r.Snapshot != nil {
			byRank[r.Rank] = r.Snapshot
		}
	}
	return byRank
}

// A process is what /proc says of one; the zero value if it is not there.
type process struct {
	program Text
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
	p.program, p.stopped = clean(stat[from+1:to]), strings.EqualFold(state, "T")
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
