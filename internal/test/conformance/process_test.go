package conformance

import (
	"bytes"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/tool/launch"
)

// A rank's process is this binary again, told to run only the test that started
// it. It reaches the same job, and plays its part instead of starting processes.
var hubFlag = flag.String("hub", "", "set by the suite, for a process that is one rank: the side channel's `address`")

func isRank() bool { return *hubFlag != "" }

// rankDone proves that a process did not pass by running no test.
const rankDone = "the rank has played its part"

func (j job) runAsProcesses(t *testing.T) {
	if isRank() {
		j.beRank(t)
		return
	}
	hub := startHub(t, "127.0.0.1:0", j.size)
	defer hub.close()
	// Both kinds of start-up get their turn. The launcher would end a job that loses a rank.
	if j.shared && j.protocol == auto && !j.connects {
		j.launch(t, hub.address())
	} else {
		j.spawn(t, reservePort(t), rand.Text(), hub.address(), func(int) bool { return true })
	}
}

// launch starts the ranks as tryst run does.
func (j job) launch(t *testing.T, hubAddress string) {
	ctx, cancel := context.WithTimeout(t.Context(), j.patience())
	defer cancel()
	var output bytes.Buffer
	err := launch.Run(ctx, launch.Job{
		Ranks: j.size, Argv: rankCommand(t, hubAddress), Env: j.environment(0), Grace: time.Second,
		Stdout: &output, Stderr: &output,
	})
	switch done := strings.Count(output.String(), rankDone); {
	case err != nil || done != j.size:
		t.Errorf("%d of %d ranks finished: %v\n%s", done, j.size, err, &output)
	case testing.Verbose():
		t.Logf("\n%s", &output)
	}
}

func (j job) beRank(t *testing.T) {
	defer checkLeaks(t)()
	ctx, stop := watch(t, t.Context(), patience())
	start := func(ctx context.Context) (*engine.Comm, error) { return engine.Init(ctx) }
	if j.connects {
		start = connect
	}
	world, err := start(ctx)
	stop() // The context covers start-up only.
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		ctx, stop := watch(t, t.Context(), patience())
		defer stop()
		if err := world.Close(ctx); err != nil {
			t.Errorf("closing the world: %v", err)
		}
	}()
	j.play(t, world, *hubFlag)
	fmt.Println(rankDone)
}

// rankCommand returns the command line of a rank of the job that t runs.
func rankCommand(t *testing.T, hubAddress string) []string {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	if asked := strings.Split(flag.Lookup("test.run").Value.String(), "/"); len(asked) > len(levels) {
		levels = append(levels, asked[len(levels):]...)
	}
	command := []string{self, "-test.run=" + strings.Join(levels, "/"), "-hub=" + hubAddress}
	for _, name := range []string{"test.short", "test.v", "test.skip", "verbs", "heavy", "seed", "rounds"} {
		command = append(command, "-"+name+"="+flag.Lookup(name).Value.String())
	}
	return command
}

func (j job) environment(rank int) []string {
	return slices.Concat(j.env, []string{
		"GORACE=atexit_sleep_ms=0",
		"TRYST_TRANSPORT=" + j.allowed(rank),
		"TRYST_PROTOCOL=" + j.protocol,
	})
}

func (j job) patience() time.Duration {
	total := 2 * patience()
	for _, tc := range j.cases {
		total += tc.patience()
	}
	return total
}

// spawn starts the ranks that belong here, with no launcher, and judges how they end.
func (j job) spawn(t *testing.T, root, secret, hubAddress string, here func(rank int) bool) {
	ctx, cancel := context.WithTimeout(t.Context(), j.patience())
	defer cancel()
	command := rankCommand(t, hubAddress)
	var ranks sync.WaitGroup
	for rank := range j.size {
		if !here(rank) {
			continue
		}
		var output bytes.Buffer
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.Env = slices.Concat(os.Environ(), j.environment(rank), []string{
			"TRYST_RANK=" + strconv.Itoa(rank), "TRYST_SIZE=" + strconv.Itoa(j.size), "TRYST_ROOT=" + root, "TRYST_SECRET=" + secret,
		})
		cmd.Stdout, cmd.Stderr = &output, &output
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) } // dumps the goroutines
		cmd.WaitDelay = patience() / 10
		ranks.Go(func() {
			err := cmd.Run()
			switch {
			case !j.endedWell(rank, cmd.ProcessState, output.String()):
				t.Errorf("rank %d: %v\n%s", rank, err, &output)
				time.AfterFunc(patience()/10, cancel)
			case testing.Verbose():
				t.Logf("rank %d:\n%s", rank, &output)
			}
		})
	}
	ranks.Wait()
}

func (j job) endedWell(rank int, state *os.ProcessState, output string) bool {
	if state == nil {
		return false
	}
	if slices.Contains(j.dies, rank) {
		status, _ := state.Sys().(syscall.WaitStatus)
		return status.Signal() == syscall.SIGKILL && !strings.Contains(output, "DATA RACE")
	}
	return state.Success() && strings.Contains(output, rankDone)
}

// reservePort returns a loopback address for rank 0. Until the test ends the
// port stays bound, without listening, so the kernel gives it to nobody else.
func reservePort(t *testing.T) string {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Close(fd) })
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		t.Fatal(err)
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	bound, err := unix.Getsockname(fd)
	if err != nil {
		t.Fatal(err)
	}
	return "127.0.0.1:" + strconv.Itoa(bound.(*unix.SockaddrInet4).Port)
}

// die ends this rank as a crash would.
func (t *rank) die() {
	if t.Failed() {
		t.FailNow()
	}
	t.ok(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	<-t.ctx.Done()
	t.Fatal("still alive after SIGKILL")
}

// freeze stops the process of another rank of the job, and returns once it has
// stopped. The caller defers resume, and may call it earlier too.
func (t *rank) freeze(pid int) (resume func()) {
	t.Helper()
	process, err := os.FindProcess(pid) // a handle, in case the ID is reused
	t.ok(err)
	t.ok(process.Signal(syscall.SIGSTOP))
	resume = sync.OnceFunc(func() {
		_ = process.Signal(syscall.SIGCONT) // It may have been killed since.
		_ = process.Release()
	})
	t.awaitStop(pid)
	return resume
}

func (t *rank) awaitStop(pid int) {
	t.Helper()
	t.eventually("the process stops", func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		t.ok(err)
		return bytes.Contains(status, []byte("(stopped)"))
	})
}
