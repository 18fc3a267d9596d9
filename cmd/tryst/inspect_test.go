package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/tool/look"
)

// roleArgument, followed by the name of one, makes this test binary a rank.
const roleArgument = "play-the-rank"

// A role goes on to its next act at each cue, which is SIGUSR1.
type role func(ctx context.Context, world *engine.Comm, cues <-chan os.Signal) error

func init() {
	if len(os.Args) == 3 && os.Args[1] == roleArgument {
		if err := play(map[string]role{"deadlock": deadlock, "besieged": besieged}[os.Args[2]]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
}

func play(r role) error {
	ctx, cues := context.Background(), make(chan os.Signal, 2)
	signal.Notify(cues, syscall.SIGUSR1)
	speak(nil, "")
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	return errors.Join(r(ctx, world, cues), world.Close(ctx))
}

// A rankLine is what a rank tells its test.
type rankLine struct {
	Rank, PID int
	Heap      uint64
	Text      string
}

func speak(world *engine.Comm, text string) {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	_ = json.NewEncoder(os.Stdout).Encode(rankLine{world.Rank(), os.Getpid(), memory.HeapAlloc, text})
}

// A cast is the ranks of one tryst run.
type cast struct {
	*exec.Cmd
	t      *testing.T
	ranks  int
	pids   []int // in no order
	lines  *json.Decoder
	stderr bytes.Buffer // to be read after Wait
}

// castDescriptors is the ranks' limit, which a crowd of strangers could use up.
const castDescriptors = 1024

// startCast returns once its ranks are about to call Init.
func startCast(t *testing.T, role string, ranks int, flags ...string) *cast {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	program := []string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, castDescriptors), "sh", self, roleArgument, role}
	c := &cast{Cmd: trystRun(slices.Concat([]string{"-n", strconv.Itoa(ranks)}, flags, program)...), t: t, ranks: ranks}
	stdout, _ := c.StdoutPipe()
	c.Stderr, c.lines = &c.stderr, json.NewDecoder(stdout)
	if err := c.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = c.Process.Kill()
		if _ = c.Wait(); t.Failed() {
			t.Logf("the job's standard error:\n%s", &c.stderr)
		}
	})
	for _, line := range c.hear() {
		c.pids = append(c.pids, line.PID)
	}
	return c
}

// hear returns a line from each rank, in their order.
func (c *cast) hear() []rankLine {
	c.t.Helper()
	lines := make([]rankLine, c.ranks)
	for i := range lines {
		if err := c.lines.Decode(&lines[i]); err != nil {
			c.t.Fatalf("after %d lines: %v", i, err)
		}
	}
	slices.SortFunc(lines, func(a, b rankLine) int { return a.Rank - b.Rank })
	return lines
}

func (c *cast) signal(pid int, s syscall.Signal) {
	if err := syscall.Kill(pid, s); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cast) cue() { c.signal(c.Process.Pid, syscall.SIGUSR1) }

func (c *cast) wantSuccess() {
	c.t.Helper()
	if err := c.Wait(); err != nil {
		c.t.Errorf("the job ended with %v", err)
	}
}

const payload = "words that only ranks may see"

// deadlock has ranks 0, 1 and 2 wait for each other and rank 3 for them, until the cue.
func deadlock(ctx context.Context, world *engine.Comm, cues <-chan os.Signal) error {
	rank, buf := world.Rank(), []byte(payload)
	stuck, release := context.WithCancel(ctx)
	defer release()
	go func() {
		<-cues
		release()
	}()
	var err error
	switch rank {
	case 0:
		_, err = engine.Recv(stuck, world, 1, 7, buf)
	case 1:
		err = engine.Send(ctx, world, 0, 8, buf) // the wrong tag
		err = errors.Join(err, engine.Ssend(stuck, world, 2, 9, make([]byte, 1<<20)))
	case 2:
		_, err = engine.Recv(stuck, world, 0, engine.AnyTag, buf)
	case 3:
		err = world.Barrier(stuck)
	}
	// Another rank may have had its cue first, and left.
	if _, left := errors.AsType[*engine.PeerError](err); left || errors.Is(err, engine.ErrCanceled) {
		return nil
	}
	return fmt.Errorf("rank %d was not stuck: %w", rank, err)
}

func runInspect(t *testing.T, args ...string) (string, error) {
	var out strings.Builder
	cmd := newRootCommand()
	cmd.SetArgs(append([]string{"inspect"}, args...))
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

// awaitReport inspects the job of a process until done is content.
func awaitReport(t *testing.T, pid int, done func(look.JobReport) bool) look.JobReport {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		var report look.Report
		output, err := runInspect(t, "--json", strconv.Itoa(pid))
		if err == nil {
			if err := json.Unmarshal([]byte(output), &report); err != nil || report.Format != inspect.Format || len(report.Jobs) != 1 {
				t.Fatalf("%v, in %s", err, output)
			}
			if done(report.Jobs[0]) {
				return report.Jobs[0]
			}
		}
		if time.Now().After(deadline) {
			t.Fatalf("still %v, %s", err, output)
		}
	}
}

func wantInspection(t *testing.T, pid int, patterns ...string) {
	t.Helper()
	output, err := runInspect(t, strconv.Itoa(pid))
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^ *` + strings.ReplaceAll(pattern, " ", " +")).MatchString(output) {
			t.Errorf("no line like %q in (%v)\n%s", pattern, err, output)
		}
	}
	if strings.Contains(output, payload) {
		t.Errorf("a payload shows in\n%s", output)
	}
}

func TestInspectExplainsADeadlock(t *testing.T) {
	// Both run at once, so that each must be told from the other.
	jobs := map[string]*cast{}
	for _, transport := range []string{"shm", "tcp"} {
		jobs[transport] = startCast(t, "deadlock", 4, "--transport", transport)
	}
	for transport, c := range jobs {
		job := awaitReport(t, c.Process.Pid, func(j look.JobReport) bool { return len(j.Stuck) == 4 })
		if fmt.Sprint(job.Cycles) != "[[0 1 2]]" || !slices.Contains(c.pids, job.Ranks[1].PID) {
			t.Errorf("%s: got %+v", transport, job)
		}
		wantInspection(t, job.Ranks[2].PID,
			`CYCLE: 0 -> 1 -> 2 -> 0$`,
			`0 \d+ \S+ waits for 1 \(in a cycle\)$`,
			`3 \d+ \S+ waits for 2 \(behind a cycle\)$`,
			`recv 1 7 29 world 1 unmatched, blocks a goroutine$`,
			`unexpected 1 8 29 world 1 here$`,
			`ssend 2 9 1048576 world 1 unmatched, blocks a goroutine$`,
			`unexpected 1 9 1048576 world 1 at its sender$`,
			`recv 0 any 29 world 1 `,
			`recv 2 collective 1 0 world 1 `,
			`peers 1-3: connected over `+transport,
			`messages sent: eager=1$`,
			`counters: communicators=1`)

		stopped := job.Ranks[1].PID
		c.signal(stopped, syscall.SIGSTOP)
		awaitState(t, "T", strconv.Itoa(stopped))
		wantInspection(t, stopped, fmt.Sprintf(`1 %d \S+ stopped`, stopped), `0 \d+ \S+ waits for 1$`)
		c.signal(stopped, syscall.SIGCONT)
	}
	for _, c := range jobs {
		c.cue()
		c.wantSuccess()
	}
}

func TestInspectRefusesWhatIsNoRank(t *testing.T) {
	for arg, want := range map[string]string{"hello": "not a process ID", "0": "not a process ID", "1073741824": "no rank of yours"} {
		if _, err := runInspect(t, arg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arg, err, want)
		}
	}
}
