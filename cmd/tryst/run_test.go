package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// commandName, as its own name, makes this test binary the command.
const commandName = "tryst-under-test"

func init() {
	if os.Args[0] == commandName {
		main()
		syscall.Exit(0)
	}
}

func trystRun(args ...string) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: slices.Concat([]string{commandName, "run"}, args)}
}

func TestRunArgumentsAndStatus(t *testing.T) {
	secretFile := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secretFile, []byte("hunter2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	hostfile := filepath.Join(t.TempDir(), "hosts")
	if err := os.WriteFile(hostfile, []byte("localhost slots=2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const noPPN = "tryst: there is no -ppn: give each host its number of ranks, as in --hosts node1:4,node2:4; see tryst run --help\n"
	const twoPrograms = `tryst: a job has one program, so mpirun's ": -n N PROGRAM" does not work: run a script that ` +
		"chooses by $PMI_RANK, or put -- before the program if these are its arguments\n"
	for _, c := range []struct {
		args   []string
		status int
		output string
	}{
		{[]string{"-np", "2", "echo", "x", "-np", "--bind"}, 0, "x -np --bind\nx -np --bind\n"},
		{[]string{"--hosts", "localhost", "echo", "x", "-np", "2"}, 0, "x -np 2\n"},
		{[]string{"--hosts", "localhost", "--hosts", "localhost:2", "--label", "-np", "1", "echo", "x"}, 0, "[0] x\n"},
		{[]string{"--hostfile", hostfile, "sh", "-c", "exit $((PMI_RANK * 7))"}, 7, "tryst: on localhost, rank 1 exited with status 7\n"},
		{[]string{"--hostfile", hostfile, "--hosts", "localhost", "true"}, 1, "tryst: give --hosts or --hostfile, not both\n"},
		{[]string{"--hostfile", hostfile, "-n", "0", "true"}, 1, "tryst: -n must be 1 or more, not 0\n"},
		{[]string{"--hosts", "", "-n", "1", "true"}, 1, "tryst: --hosts: it names no host; write HOST, HOST:N or HOST slots=N\n"},
		{[]string{"-host", "localhost:2", "--np=1", "echo", "-host", "np"}, 0, "-host np\n"},
		{[]string{"-machinefile", hostfile, "-np", "1", "printenv", "PMI_SIZE"}, 0, "1\n"},
		{[]string{"-hostfile", hostfile, "--ssh", "-np", "echo"}, 0, "\n\n"},
		{[]string{"-n1", "--", "-np"}, 127, "tryst: cannot run -np: executable file not found in $PATH\n"},
		{[]string{"-n1", "--check", "printenv", "TRYST_CHECK"}, 0, "true\n"},
		{[]string{"-n1", "--check=0", "printenv", "TRYST_CHECK"}, 0, "false\n"},
		{[]string{"-n1", "printf", "unfinished"}, 0, "unfinished"},
		{[]string{"-n1", "sh", "-c", "printf unfinished; exit 7"}, 7, "unfinished\ntryst: rank 0 exited with status 7\n"},
		{[]string{"-n1", "echo", "a", ":", "-n", "1", "echo", "b"}, 1, twoPrograms},
		{[]string{"-np", "1", "echo", ":", "-np", "1", "echo", "--", "b"}, 1, twoPrograms},
		{[]string{"-n", "8", "-ppn", "4", "true"}, 1, noPPN},
		{[]string{"-ppn=4", "true"}, 1, noPPN},
		{[]string{"--ppn=4", "true"}, 1, noPPN},
		{[]string{"-n1", "echo", "-ppn"}, 0, "-ppn\n"},
		{[]string{"-n1", "--", "echo", "a", ":", "-n", "1", "b"}, 0, "a : -n 1 b\n"},
		{[]string{"-n1", "echo", ":", "n", "-n", ":", "-x", ":"}, 0, ": n -n : -x :\n"},
		{[]string{"-n1", "--", "echo", "-np", "--help"}, 0, "-np --help\n"},
		{[]string{"-n", "1", "--transport", "tcp", "printenv", "TRYST_TRANSPORT"}, 0, "tcp\n"},
		{[]string{"-n", "1", "--root", "127.0.0.1:1", "--size", "1", "--secret-file", secretFile, "printenv", "TRYST_SECRET"}, 0, "hunter2\n"},
		{[]string{"-n", "2", "sh", "-c", "exit $((PMI_RANK * 7))"}, 7, "tryst: rank 1 exited with status 7\n"},
		{[]string{"-n", "2", "--keep-going", "true"}, 0, ""},
		{[]string{"-n", "2", "--keep-going", "sh", "-c", "exit $((PMI_RANK * 7))"}, 7,
			"tryst: rank 1 exited with status 7\ntryst: 1 of 2 ranks failed; first, rank 1 exited with status 7\n"},
		{[]string{"-n", "2", "--timeout", "1ms", "sleep", "1000"}, 124, "tryst: the job timed out after 1ms\n"},
		{[]string{"-n", "4", "./absent"}, 127, "tryst: cannot run ./absent: no such file or directory\n"},
		{[]string{"-n", "1", "./run.go"}, 127, "tryst: cannot run ./run.go: permission denied; build it with go build, and give the executable\n"},
		{[]string{"true"}, 1, "tryst: give the number of ranks before the program, as in: tryst run -n 4 ./program\n"},
		{[]string{"-n", "1", "--secret-file", "hunter2", "true"}, 1, "tryst: --secret-file: cannot open the file: no such file or directory\n"},
		{[]string{"-n", "1", "--transport", "ib", "true"}, 1, `tryst: --transport: TRYST_TRANSPORT: "ib" is not a transport; list some of shm, rdma, tcp, separated by commas` + "\n"},
	} {
		cmd := trystRun(c.args...)
		output, _ := cmd.CombinedOutput()
		if status := cmd.ProcessState.ExitCode(); status != c.status || string(output) != c.output {
			t.Errorf("%q: status %d, %q; want %d, %q", c.args, status, output, c.status, c.output)
		}
	}
}

// A runningJob has two ranks, whose script prints a process ID once it is ready.
type runningJob struct {
	*exec.Cmd
	t     *testing.T
	lines *bufio.Scanner
	pids  []string
}

func startJob(t *testing.T, grace, script string) *runningJob {
	j := &runningJob{Cmd: trystRun("-n", "2", "--grace", grace, "sh", "-c", script), t: t}
	stdout, _ := j.StdoutPipe()
	if err := j.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = j.Process.Kill()
		_ = j.Wait()
	})
	j.lines = bufio.NewScanner(stdout)
	j.pids = j.linePerRank()
	return j
}

func (j *runningJob) linePerRank() (lines []string) {
	for range 2 {
		if !j.lines.Scan() {
			j.t.Fatalf("the output ended after %q", lines)
		}
		lines = append(lines, j.lines.Text())
	}
	return lines
}

func (j *runningJob) send(s syscall.Signal) {
	if err := j.Process.Signal(s); err != nil {
		j.t.Fatal(err)
	}
}

// wantEnd checks the exit status, and that nothing survives.
func (j *runningJob) wantEnd(status int) {
	j.t.Helper()
	if _ = j.Wait(); j.ProcessState.ExitCode() != status {
		j.t.Errorf("ended with %v, want status %d", j.ProcessState, status)
	}
	for _, pid := range j.pids {
		if state := processState(pid); state != "" {
			j.t.Errorf("process %s is left, in state %s", pid, state)
		}
	}
}

// processState is the letter that ps shows, or empty if there is no such process.
func processState(pid string) string {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return ""
	}
	return string(stat[bytes.LastIndexByte(stat, ')')+2])
}

func awaitState(t *testing.T, want string, pids ...string) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for _, pid := range pids {
		for processState(pid) != want {
			if time.Sleep(5 * time.Millisecond); time.Now().After(deadline) {
				t.Fatalf("process %s is in state %q, want %q", pid, processState(pid), want)
			}
		}
	}
}

const (
	sleeper = `echo $$; exec sleep 1000`
	// daemon starts a grandchild in a session of its own, which ignores SIGTERM.
	daemon = `(setsid sh -c 'trap "" TERM; echo $$; exec sleep 1000' &) | head -n 1; `
)

func TestRunPassesOnEndingSignals(t *testing.T) {
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if s == syscall.SIGHUP && signal.Ignored(s) {
			continue // the command inherits that, and respects it
		}
		j := startJob(t, "1h", sleeper)
		awaitState(t, "S", j.pids...)
		j.send(s)
		j.wantEnd(128 + int(s))
	}
}

func TestRunSignalsThatRanksHandle(t *testing.T) {
	j := startJob(t, "1h", `for s in USR1 USR2 INT; do trap "echo $s" $s; done; echo $$; while :; do sleep 0.05; done`)
	for _, s := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGINT} {
		j.send(s)
		want := strings.TrimPrefix(unix.SignalName(s), "SIG")
		if got := j.linePerRank(); got[0] != want || got[1] != want {
			t.Errorf("after %s: %q", want, got)
		}
	}
	j.send(syscall.SIGINT)
	j.wantEnd(137)
}

func TestRunSuspendsAndResumes(t *testing.T) {
	j := startJob(t, "1h", sleeper)
	j.send(syscall.SIGTSTP)
	awaitState(t, "T", append(j.pids, fmt.Sprint(j.Process.Pid))...)
	j.send(syscall.SIGCONT)
	awaitState(t, "S", j.pids...)
}

func TestRunLeavesNoDescendant(t *testing.T) {
	startJob(t, "100ms", daemon).wantEnd(0)

	j := startJob(t, "100ms", daemon+"exec sleep 1000")
	j.send(syscall.SIGTERM)
	j.wantEnd(143)

	j = startJob(t, "1h", daemon+"exec sleep 1000")
	j.send(syscall.SIGKILL)
	awaitState(t, "", j.pids...)
}
