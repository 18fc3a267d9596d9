// Package kernelview measures, with eBPF, what the scheduler and TCP do to the ranks on this host.
//
// Programs on raw tracepoints (programs.go) follow this process's descendants, and no others, and
// sum each one's stalls in a ring of ticks. A View empties the rings into intervals (history.go),
// and writes those of the processes that a trace names as ranks.
//
// A process stalls while some thread of it is runnable and none runs. So Go's own threads, which
// often queue behind the one that does the work, do not count.
//
// It is a part of the command, not API.
package kernelview

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/tool/tune/files"
)

// period is well within a turn of the rings. A later look loses no stall, but misplaces it.
const period = slots / 4 * tick

// errPrivilege is the reason why most users get no view.
var errPrivilege = errors.New("it needs root, or CAP_BPF and CAP_PERFMON")

// A View is a measurement under way.
type View struct {
	stop chan struct{}
	done chan error

	// The goroutine of watch owns the rest.
	probes    *probes
	dir, host string
	start     time.Duration
	histories map[uint64]*history // by the key of a process
	traces    map[string]bool     // the files that have been read
	ranks     map[int]bool        // the process IDs that they name on this host
}

// Start watches the processes that this one starts from now on, of which about that many are ranks.
// It keeps the view in dir up to date, beside their traces.
func Start(dir string, ranks int) (*View, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	const others = 256 // such as the launcher's own, and a compiler's
	p, err := attach(min(2*ranks+others, files.MaxKernels))
	if err != nil {
		return nil, err
	}
	v := &View{
		stop: make(chan struct{}), done: make(chan error), probes: p, dir: dir, host: host, start: now().Truncate(tick),
		histories: map[uint64]*history{}, traces: map[string]bool{}, ranks: map[int]bool{},
	}
	go v.watch()
	return v, nil
}

// Stop writes the view for the last time.
func (v *View) Stop() error {
	close(v.stop)
	return <-v.done
}

func (v *View) watch() {
	for ticks := time.Tick(period); ; {
		select {
		case <-ticks:
			_ = v.update() // the next one makes up for it, and the last is reported
		case <-v.stop:
			err := v.update()
			v.probes.close()
			v.done <- err
			return
		}
	}
}

func (v *View) update() error {
	ended, err := v.collect()
	if err != nil {
		return err
	}
	// Traces come second, so that a rank which has ended has written its own.
	if err := v.findRanks(); err != nil {
		return err
	}
	for _, id := range ended {
		if err := v.probes.processes.Delete(id); err != nil {
			return err
		}
		if !v.ranks[v.histories[id].PID] {
			delete(v.histories, id)
		}
	}
	return v.write()
}

// collect reads the rings, and returns the processes that have ended.
func (v *View) collect() (ended []uint64, err error) {
	var id uint64
	var p process
	entries := v.probes.processes.Iterate()
	for entries.Next(&id, &p) {
		h := v.histories[id]
		if h == nil {
			h = &history{Kernel: files.Kernel{Host: v.host, Start: v.start, Interval: tick}}
			v.histories[id] = h
		}
		// One that is just being added has no threads either, so it takes two looks.
		if p.Threads == 0 && h.empty {
			ended = append(ended, id)
		}
		h.empty = p.Threads == 0
		h.absorb(&p, now())
	}
	return ended, entries.Err()
}

func (v *View) findRanks() error {
	entries, err := os.ReadDir(v.dir)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "rank-") && strings.HasSuffix(name, ".json") && !v.traces[name] {
			// Whoever reads the traces reports a damaged one.
			if r, err := files.ReadTrace(filepath.Join(v.dir, name)); err == nil {
				v.traces[name] = true
				if r.Host == v.host {
					v.ranks[r.PID] = true
				}
			}
		}
	}
	return err
}

// write leaves out processes that have the same ID, each in its own namespace: no trace tells them apart.
func (v *View) write() error {
	holders := map[int]int{}
	for _, h := range v.histories {
		holders[h.PID]++
	}
	var ranks []files.Kernel
	for _, h := range v.histories {
		if v.ranks[h.PID] && holders[h.PID] == 1 && len(ranks) < files.MaxKernels {
			ranks = append(ranks, h.Kernel)
		}
	}
	if len(ranks) == 0 {
		return nil
	}
	slices.SortFunc(ranks, func(a, b files.Kernel) int { return cmp.Compare(a.PID, b.PID) })
	return files.WriteKernel(v.dir, v.host, ranks)
}

func now() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // every kernel has this clock
	return time.Duration(t.Nano())
}
