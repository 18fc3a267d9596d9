package launchers

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/boot"
)

var (
	enabled  = flag.Bool("launchers", false, "run the tests, which need what scripts/test-launchers installs")
	openMPI5 = flag.String("openmpi5", "", "the `folder` in which Open MPI 5 is installed")
)

// patience bounds every wait. No test that passes comes near it.
const patience = time.Minute

// program is this test binary, which is a rank if its first argument names a role.
var program, _ = os.Executable()

// beParent is a rank whose child tries to join too. It prints why that has failed.
func beParent(ctx context.Context) error {
	return engine.Run(ctx, func(ctx context.Context, _ *engine.Comm) error {
		output, err := exec.CommandContext(ctx, os.Args[0], "rank").CombinedOutput()
		if err == nil {
			return fmt.Errorf("the child has joined: %s", output)
		}
		fmt.Print(string(output))
		return nil
	})
}

func TestMain(m *testing.M) {
	roles := map[string]func(context.Context) error{"rank": beRank, "secret": findSecret, "parent": beParent}
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		if err := roles[os.Args[1]](context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// beRank prints what it can know only as a part of the whole job. The rank named by
// FAILING_RANK exits with 3 instead.
func beRank(ctx context.Context) error {
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	rank, size := world.Rank(), world.Size()
	err = world.Barrier(ctx)
	switch failing := os.Getenv("FAILING_RANK"); {
	case failing != "" && failing != fmt.Sprint(rank):
		time.Sleep(time.Hour) // even if that failure broke the barrier: the launcher has to end this rank
	case err != nil:
		return err
	case failing != "":
		os.Exit(3)
	}
	next, previous, got := (rank+1)%size, (rank+size-1)%size, []int{-1}
	if _, err := engine.Sendrecv(ctx, world, next, 0, []int{rank}, previous, 0, got); err != nil {
		return err
	}
	fmt.Printf("%d of %d heard %d by %s\n", rank, size, got[0], world.Transport(previous))
	return errors.Join(world.Barrier(ctx), world.Close(ctx))
}

// findSecret says whether ps would show the job's secret on this rank's host.
func findSecret(ctx context.Context) error {
	s, err := settings.Load(os.Environ())
	if err != nil {
		return err
	}
	job, err := boot.Join(ctx, s)
	if err != nil {
		return err
	}
	answer := "hidden"
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); bytes.Contains(line, job.Secret()) {
			answer = "shown"
		}
	}
	fmt.Println(answer)
	return errors.Join(job.Exchange(ctx, ""), job.Close())
}

// ring is the output of beRank, given the transport that leads to each rank.
func ring(transports ...string) (lines []string) {
	size := len(transports)
	for rank, transport := range transports {
		lines = append(lines, fmt.Sprintf("%d of %d heard %d by %s", rank, size, (rank+size-1)%size, transport))
	}
	return lines
}

func needsLaunchers(t *testing.T) {
	if !*enabled {
		t.Skip("needs -launchers; run scripts/test-launchers")
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what func() (problem string)) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		problem := what()
		if problem == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(problem)
		}
	}
}

// A transcript is output that can be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (tr *transcript) Write(b []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(b)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

// A job is a command that has been started.
type job struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr transcript
}

func start(t *testing.T, input string, argv ...string) *job {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	j := &job{Cmd: exec.CommandContext(ctx, argv[0], argv[1:]...), t: t}
	j.Stdin, j.Stdout, j.Stderr, j.WaitDelay = strings.NewReader(input), &j.stdout, &j.stderr, patience
	ok(t, j.Start())
	t.Cleanup(func() {
		cancel()
		_ = j.Wait()
	})
	return j
}

func run(t *testing.T, argv ...string) *job {
	t.Helper()
	return start(t, "", argv...)
}

func (j *job) String() string {
	return fmt.Sprintf("%q: %v\n%s%s", j.Args, j.ProcessState, &j.stdout, &j.stderr)
}

func (j *job) awaitLines(line string, n int) {
	j.t.Helper()
	eventually(j.t, func() string {
		if strings.Count(j.stdout.String(), line+"\n") < n {
			return fmt.Sprintf("fewer than %d lines of %q from %v", n, line, j)
		}
		return ""
	})
}

// wantEnd checks the exit status, and that standard error has each of the texts.
func (j *job) wantEnd(status int, texts ...string) {
	j.t.Helper()
	_ = j.Wait()
	if j.ProcessState.ExitCode() != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(j.stderr.String(), text) }) {
		j.t.Fatalf("want status %d and %q from %v", status, texts, j)
	}
}

// wantLines checks for success, and standard output in any order.
func (j *job) wantLines(want ...string) {
	j.t.Helper()
	j.wantEnd(0)
	got := strings.Split(strings.TrimSuffix(j.stdout.String(), "\n"), "\n")
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		j.t.Errorf("want %q from %v", want, j)
	}
}

// A host is a process with its own network, mounts, name and process IDs. All that runs
// there ends with the test, however that ends.
type host struct {
	pid string
	log transcript
}

// newHost runs script, which prints a line once commands can be run beside it.
func newHost(t *testing.T, script string) *host {
	h := new(host)
	cmd := exec.Command("sh", "-ec", "mount -t proc proc /proc; ip link set lo up; "+script)
	cmd.Stderr = &h.log
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS,
	}
	// Pdeathsig cannot be had in a new PID namespace, so the script ends with its input.
	lifeline, err := cmd.StdinPipe()
	ok(t, err)
	output, err := cmd.StdoutPipe()
	ok(t, err)
	ok(t, cmd.Start())
	t.Cleanup(func() {
		_ = lifeline.Close()
		_ = cmd.Wait()
	})
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		_ = cmd.Wait()
		t.Fatalf("%s: %v\n%s", script, cmd.ProcessState, &h.log)
	}
	h.pid = fmt.Sprint(cmd.Process.Pid)
	return h
}

// stay ends a host's script. The shell reaps orphans while it waits.
const stay = "echo ready; cat"

// onNetwork is the command line that runs argv on h's network, as the test's own child.
func (h *host) onNetwork(argv ...string) []string {
	return slices.Concat([]string{"nsenter", "--target", h.pid, "--net"}, argv)
}

func (h *host) inside(argv ...string) []string {
	return slices.Concat([]string{"nsenter", "--target", h.pid, "--net", "--mount", "--uts", "--pid"}, argv)
}

// processes returns the command lines of those alive on h's network, by their IDs here.
func (h *host) processes() map[string]string {
	network, _ := os.Readlink("/proc/" + h.pid + "/ns/net")
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	found := map[string]string{}
	for _, dir := range dirs {
		if theirs, err := os.Readlink(dir + "/ns/net"); err == nil && theirs == network {
			line, _ := os.ReadFile(dir + "/cmdline")
			found[filepath.Base(dir)] = strings.TrimSpace(strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return found
}
