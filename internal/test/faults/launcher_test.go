package faults

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/tool/launch"
)

const members = 3

// beLauncher is tryst run.
func beLauncher() error {
	return launch.Run(context.Background(), launch.Job{
		Ranks: members, Argv: []string{"/proc/self/exe", "member"}, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	})
}

// beMember is a launched rank. Each names its process and its parent. Rank 0 joins when
// it has read a line, and ends the job's traffic at the end of its input.
func beMember() error {
	ctx := context.Background()
	fmt.Println(os.Getpid(), os.Getppid())
	input := bufio.NewReader(os.Stdin)
	_, _ = input.ReadString('\n') // the other ranks have no input
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	enough := make(chan struct{})
	go func() {
		defer close(enough)
		_, _ = io.Copy(io.Discard, input)
	}()
	buf, err := engine.Alloc[byte](world, large)
	next, previous := (world.Rank()+1)%members, (world.Rank()+members-1)%members
	for round, last := 0, []bool{false}; err == nil && !last[0]; round++ {
		var status engine.Status
		if status, err = engine.Sendrecv(ctx, world, next, 0, message(world.Rank(), large), previous, 0, buf); err == nil {
			err = verify(buf, status, previous)
		}
		if round == 0 {
			fmt.Println("running")
		}
		select {
		case <-enough:
			last[0] = true
		case <-time.After(10 * time.Millisecond):
		}
		err = errors.Join(err, engine.Bcast(ctx, world, 0, last))
	}
	return errors.Join(err, world.Close(ctx))
}

// A launched job is held in start-up until run.
type launched struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
	stderr transcript
	// The launcher, its keeper and the ranks.
	processes []*os.Process
}

func startLauncher(t *testing.T, h *host, env ...string) *launched {
	l := &launched{t: t, cmd: self("launcher")}
	l.cmd.Env, l.cmd.Stderr = append(l.cmd.Env, env...), &l.stderr
	output, err := l.cmd.StdoutPipe()
	ok(t, err)
	l.output = bufio.NewReader(output)
	l.input, err = l.cmd.StdinPipe()
	ok(t, err)
	ok(t, h.do(l.cmd.Start))
	l.processes = []*os.Process{l.cmd.Process}
	t.Cleanup(func() {
		l.signal(syscall.SIGKILL)
		_ = l.cmd.Wait()
	})
	for i := range members {
		var rank, keeper int
		_, err := fmt.Fscanln(l.output, &rank, &keeper)
		ok(t, err)
		if i == 0 {
			l.adopt(keeper, l.cmd.Process.Pid)
		}
		l.adopt(rank, l.processes[1].Pid)
	}
	return l
}

// adopt takes a handle, which stays true if the ID is reused. It checks the parent, since
// an ID may be stale, and an orphan would name some stranger as its keeper.
func (l *launched) adopt(pid, parent int) {
	process, err := os.FindProcess(pid)
	ok(l.t, err)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if !bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", parent)) {
		l.t.Fatalf("process %d is no child of %d: %v\n%s", pid, parent, err, &l.stderr)
	}
	l.processes = append(l.processes, process)
}

func (l *launched) signal(s syscall.Signal) {
	for _, p := range l.processes {
		_ = p.Signal(s) // it may have died of an earlier one's death
	}
}

func (l *launched) run() {
	l.t.Helper()
	fmt.Fprintln(l.input)
	for range members {
		if line, err := l.output.ReadString('\n'); line != "running\n" {
			l.t.Fatalf("a rank said %q, %v\n%s", line, err, &l.stderr)
		}
	}
}

func (l *launched) finish() {
	l.t.Helper()
	ok(l.t, l.input.Close())
	if err := l.cmd.Wait(); err != nil {
		l.t.Fatalf("%v\n%s", err, &l.stderr)
	}
}

func (l *launched) awaitEnd() {
	for _, p := range l.processes {
		eventually(l.t, "process "+strconv.Itoa(p.Pid)+" has ended", func() bool {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Pid))
			return err != nil || bytes.Contains(stat, []byte(") Z ")) // whoever adopts it may never reap it
		})
	}
}

const scratch = "/dev/shm /tmp /run"

// newEmptyHost has no file where programs leave them.
func newEmptyHost(t *testing.T, mountOptions string) *host {
	h := newHost(t)
	h.sh("for place in %s; do mount -n -t tmpfs -o %s none $place; done", scratch, mountOptions)
	return h
}

// leftovers lists the host's files and open sockets.
func (h *host) leftovers() string {
	return h.sh("find %s -mindepth 1; ss -Hxt state listening state established", scratch)
}

func TestKilledJobLeavesNothingAndSparesAnother(t *testing.T) {
	for _, when := range some("running", "starting") {
		for _, who := range some("all", "the launcher", "the keeper", "the ranks") {
			t.Run(when+"/"+who, func(t *testing.T) {
				h := newEmptyHost(t, "rw")
				doomed, other := startLauncher(t, h), startLauncher(t, h)
				if other.run(); when == "running" {
					doomed.run()
				}
				if !strings.Contains(h.leftovers(), "@tryst") {
					t.Fatal("the sockets of a running job do not show")
				}
				p := doomed.processes
				for _, victim := range map[string][]*os.Process{"all": p, "the launcher": p[:1], "the keeper": p[1:2], "the ranks": p[2:]}[who] {
					_ = victim.Kill() // it may have died of an earlier one's death
				}
				doomed.awaitEnd()
				other.finish()
				eventually(t, "nothing is left", func() bool { return h.leftovers() == "" })
			})
		}
	}
}

func TestFullDevShmHasNoEffect(t *testing.T) {
	h := newEmptyHost(t, "size=4k")
	h.sh("for place in %s; do head -c 4096 /dev/zero >$place/filler; if echo more >>$place/filler; then exit 1; fi; done", scratch)
	l := startLauncher(t, h, "TRYST_TRANSPORT=shm")
	l.run()
	l.finish()
}
