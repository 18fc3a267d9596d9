package soak

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/tool/look"
)

// A job is the ranks of one plan, as the test's process sees them. It uses no
// launcher, since one would end the job at the first death.
type job struct {
	*plan
	ledger    *ledger
	processes []*process
	ends      chan int // the ranks whose processes have ended
}

type process struct {
	cmd     *exec.Cmd
	output  bytes.Buffer // It may be read once the process has ended.
	ended   bool
	stopped bool
	resumed int32
}

// run starts the ranks with these arguments, and returns once all have ended.
func (j *job) run(ctx context.Context, transport string, args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	socket, root, err := reservePort()
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	env := append(os.Environ(), "GORACE=atexit_sleep_ms=0", "TRYST_TRANSPORT="+transport, "TRYST_PROTOCOL="+j.protocol,
		"TRYST_SIZE="+strconv.Itoa(len(j.fates)), "TRYST_ROOT="+root, "TRYST_SECRET="+rand.Text())

	j.ends = make(chan int, len(j.fates))
	defer j.endAll(unix.SIGKILL)
	for rank := range j.fates {
		p := &process{cmd: exec.Command(self, args...)}
		p.cmd.Env = slices.Concat(env, []string{"TRYST_RANK=" + strconv.Itoa(rank)})
		p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
		p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if err := p.cmd.Start(); err != nil {
			return err
		}
		j.processes = append(j.processes, p)
		go func() {
			_ = p.cmd.Wait() // The process's state says how it ended.
			j.ends <- rank
		}()
	}
	return j.supervise(ctx)
}

// reservePort binds a loopback port for rank 0 without listening, so that the
// kernel gives it to nobody else until the socket is closed.
func reservePort() (socket int, address string, err error) {
	socket, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, "", err
	}
	reuseErr := unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	bindErr := unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, err := unix.Getsockname(socket)
	if err := errors.Join(reuseErr, bindErr, err); err != nil {
		return 0, "", errors.Join(err, unix.Close(socket))
	}
	return socket, "127.0.0.1:" + strconv.Itoa(bound.(*unix.SockaddrInet4).Port), nil
}

func (j *job) running() bool {
	return slices.ContainsFunc(j.processes, func(p *process) bool { return !p.ended })
}

func (j *job) supervise(ctx context.Context) error {
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	progress, since := 0, time.Now()
	for j.running() {
		select {
		case rank := <-j.ends:
			j.processes[rank].ended = true
			if !j.endedAsPlanned(rank) {
				return fmt.Errorf("rank %d has failed: %v", rank, j.processes[rank].cmd.ProcessState)
			}
		case <-ticker.C:
			j.tendStopped()
		}
		if now := j.progress(); now != progress {
			progress, since = now, time.Now()
		}
		if time.Since(since) > *patience {
			return j.explainHang(ctx)
		}
	}
	return nil
}

func (j *job) endedAsPlanned(rank int) bool {
	p, entry := j.processes[rank], &j.ledger.ranks[rank]
	if output := p.output.String(); strings.Contains(output, "FAULT") || strings.Contains(output, "DATA RACE") {
		return false
	}
	if p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL {
		return j.fates[rank].ending == isKilled && entry.dying.Load()
	}
	return p.cmd.ProcessState.Success() && entry.leaving()
}

// progress returns a number that rises whenever any rank gets further.
func (j *job) progress() (sum int) {
	for rank, p := range j.processes {
		entry := &j.ledger.ranks[rank]
		sum += int(entry.step.Load() + entry.calls.Load() + p.resumed)
		if entry.ready.Load() {
			sum++
		}
		if p.ended {
			sum++
		}
	}
	return sum
}

// tendStopped resumes the stopped ranks only when nobody can go on without them.
// So if a stopped rank holds up any other pair, the job hangs.
func (j *job) tendStopped() {
	for rank, p := range j.processes {
		if !p.ended && !p.stopped && j.ledger.ranks[rank].stops.Load() > p.resumed {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid)) // It may have just ended.
			p.stopped = bytes.Contains(stat, []byte(") T "))
		}
	}
	if len(j.free()) > 0 {
		return
	}
	for _, p := range j.processes {
		if p.stopped {
			p.stopped = false
			p.resumed++
			_ = p.cmd.Process.Signal(unix.SIGCONT) // It may have been killed meanwhile.
		}
	}
}

// free returns the ranks that must get further although some are stopped. A rank is
// held if a partner in its step is stopped, or is held and has not yet finished that
// step. Close may wait for any stopped rank, but a closing rank holds nobody.
func (j *job) free() (ranks []int) {
	steps, held := make([]int, len(j.processes)), make([]bool, len(j.processes))
	for rank, p := range j.processes {
		steps[rank], held[rank] = int(j.ledger.ranks[rank].step.Load()), p.stopped && !p.ended
		if !p.ended && !p.stopped && !j.ledger.ranks[rank].closing.Load() {
			ranks = append(ranks, rank)
		}
	}
	for before := -1; len(ranks) != before; {
		before = len(ranks)
		ranks = slices.DeleteFunc(ranks, func(rank int) bool {
			holds := func(other int) bool {
				return held[other] && (j.processes[other].stopped || steps[other] <= steps[rank])
			}
			held[rank] = steps[rank] < len(j.steps) && slices.ContainsFunc(j.partners(rank, steps[rank]), holds)
			return held[rank]
		})
	}
	return ranks
}

// explainHang says where each rank is, with what tryst inspect would show. It then
// ends the ranks in the way that adds their stacks to their output.
func (j *job) explainHang(ctx context.Context) error {
	var text strings.Builder
	var pids []int
	for rank, p := range j.processes {
		if p.ended {
			continue
		}
		pids = append(pids, p.cmd.Process.Pid)
		entry := &j.ledger.ranks[rank]
		index := int(entry.step.Load())
		fmt.Fprintf(&text, "\nrank %d (stopped %t, closing %t) is at %s", rank, p.stopped, entry.closing.Load(), j.describe(index))
		if index < len(j.steps) {
			fmt.Fprintf(&text, " with %v", j.partners(rank, index))
		}
	}
	report, err := look.Look(ctx, pids, 5*time.Second)
	for _, seen := range report.Jobs {
		for _, rank := range seen.Ranks {
			text.WriteString("\n")
			err = errors.Join(err, json.NewEncoder(&text).Encode(rank))
		}
	}
	hang := fmt.Errorf("no progress in %v, though no stopped rank holds ranks %v:%s", *patience, j.free(), &text)
	j.endAll(unix.SIGQUIT)
	return errors.Join(hang, err)
}

// endAll stops all ranks before it ends any, so that few report the others' deaths.
func (j *job) endAll(signal unix.Signal) {
	for _, s := range []unix.Signal{unix.SIGSTOP, signal, unix.SIGCONT} {
		for _, p := range j.processes {
			_ = p.cmd.Process.Signal(s) // It may have ended.
		}
	}
	for j.running() {
		j.processes[<-j.ends].ended = true
	}
}

// transcript returns each rank's fate and output, once all have ended.
func (j *job) transcript() string {
	var text strings.Builder
	for rank, p := range j.processes {
		f, entry := j.fates[rank], &j.ledger.ranks[rank]
		fmt.Fprintf(&text, "rank %d %s after %d of %d calls, with %d stops; it got to call %d in step %d (%v)\n%s",
			rank, f.ending, min(f.at.calls, j.calls(rank)), j.calls(rank), len(f.stops), entry.calls.Load(), entry.step.Load(), p.cmd.ProcessState, &p.output)
	}
	return text.String()
}
