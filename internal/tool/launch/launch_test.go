package launch

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/boot"
)

func TestMain(m *testing.M) {
	roles := map[string]func(context.Context) error{"rank": beRank, "cause": beCauseOrVictim, "forget": beForgetful, "unlucky": beUnlucky}
	if len(os.Args) == 2 && roles[os.Args[1]] != nil {
		if err := roles[os.Args[1]](context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
	os.Exit(m.Run())
}

// beRank joins the job and prints what it learns.
func beRank(ctx context.Context) error {
	s, err := settings.Load(os.Environ())
	if err != nil {
		return err
	}
	job, err := boot.Join(ctx, s)
	if err != nil {
		return err
	}
	defer job.Close()
	if err := job.Exchange(ctx, fmt.Sprint("card ", job.Rank())); err != nil {
		return err
	}
	card, err := job.Card(ctx, (job.Rank()+1)%job.Size())
	fmt.Printf("%d of %d, one host %v, next %s\n", job.Rank(), job.Size(), job.OneHost(), card)
	return err
}

// script is a job whose shell script has this test binary as $0.
func script(ranks int, text string) Job {
	return Job{Ranks: ranks, Argv: []string{"sh", "-c", text, os.Args[0]}, Grace: time.Hour}
}

func run(t *testing.T, job Job) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	job.Stdout, job.Stderr = &out, &errOut
	err = Run(t.Context(), job)
	return out.String(), errOut.String(), err
}

func wantLines(t *testing.T, job Job, want ...string) {
	t.Helper()
	stdout, stderr, err := run(t, job)
	got := strings.Split(strings.TrimSuffix(stdout, "\n"), "\n")
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q\n%s", got, err, want, stderr)
	}
}

func wantExit(t *testing.T, err error, want ExitError) {
	t.Helper()
	if exit := new(ExitError); !errors.As(err, &exit) || *exit != want {
		t.Errorf("got %v, want %v", err, &want)
	}
}

func TestRanksMeetDespiteStaleVariables(t *testing.T) {
	for name, value := range map[string]string{
		settings.Rank: "7", settings.Size: "9", settings.Root: "127.0.0.1:1", settings.Secret: "old",
		"PMI_FD": "40", "PMI_RANK": "5", "SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "8",
	} {
		t.Setenv(name, value)
	}
	wantLines(t, script(3, `"$0" rank`),
		"0 of 3, one host true, next card 1", "1 of 3, one host true, next card 2", "2 of 3, one host true, next card 0")
}

func TestRanksKeepTheSecretOfTheirConnections(t *testing.T) {
	t.Setenv(settings.Secret, "inherited")
	wantLines(t, script(1, `echo $TRYST_SECRET`), "inherited")
}

func TestRanksOfAJobWithARoot(t *testing.T) {
	t.Setenv(settings.Secret, "inherited")
	t.Setenv(settings.Protocol, "hybrid")
	job := script(2, `echo $TRYST_RANK $TRYST_SIZE $TRYST_SECRET $TRYST_PROTOCOL $PMI_FD`)
	job.Env = []string{"TRYST_ROOT=127.0.0.1:1", "TRYST_RANK=4", "TRYST_SIZE=6", "TRYST_PROTOCOL=auto"}
	wantLines(t, job, "4 6 inherited auto", "5 6 inherited auto")
}

func TestRankThatNeverJoinsFailsTheOthers(t *testing.T) {
	for _, leave := range []string{"exit 0", "exec sleep 1000 3>&-"} {
		_, stderr, err := run(t, script(2, `[ $PMI_RANK = 1 ] && `+leave+`; exec "$0" rank`))
		wantExit(t, err, ExitError{Rank: 0, Status: 1})
		if !strings.Contains(stderr, "rank 1 left before start-up") {
			t.Errorf("%s: %s", leave, stderr)
		}
	}
}

func TestFirstFailureEndsTheJob(t *testing.T) {
	for fail, want := range map[string]ExitError{
		"exit 3":        {Rank: 1, Status: 3},
		"kill -KILL $$": {Rank: 1, Status: 137, Signal: syscall.SIGKILL},
		"echo cmd=abort exitcode=9 >&3; sleep 1000": {Rank: 1, Status: 9},
	} {
		_, _, err := run(t, script(3, `if [ $PMI_RANK = 1 ]; then `+fail+`; fi; exec sleep 1000`))
		wantExit(t, err, want)
	}
}

// A reply writes to a rank's input whenever the job's output has a cue.
type reply struct {
	bytes.Buffer
	cue   string
	input io.Writer
}

func (r *reply) ReadFrom(output io.Reader) (int64, error) {
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		if fmt.Fprintln(&r.Buffer, lines.Text()); strings.HasPrefix(lines.Text(), r.cue) {
			fmt.Fprintln(r.input)
		}
	}
	return int64(r.Len()), lines.Err()
}

func TestKeepGoingReportsEachFailureAsItHappens(t *testing.T) {
	input, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	defer writer.Close()
	// Rank 0 lets rank 2 fail once rank 1's end is reported, and then still uses PMI,
	// over a socket that joining has made non-blocking.
	t.Setenv("CUE", filepath.Join(t.TempDir(), "cue"))
	job := script(3, `case $PMI_RANK in
		0) "$0" rank; read cue; touch "$CUE"; read cue; echo 'cmd=get key=tryst-1-0' >&3
		   until read _ code _ <&3 2>/dev/null; do sleep 0.01; done; echo $code;;
		1) "$0" rank; kill -KILL $$;;
		2) "$0" rank; until [ -e "$CUE" ]; do sleep 0.01; done; exit 3;;
		esac`)
	var stdout bytes.Buffer
	stderr := &reply{cue: "tryst: rank", input: writer}
	job.KeepGoing, job.Stdin, job.Stdout, job.Stderr = true, input, &stdout, stderr
	err = Run(t.Context(), job)
	wantExit(t, err, ExitError{Rank: 1, Status: 137, Signal: syscall.SIGKILL})
	const reports = "tryst: rank 1 was ended by signal 9 (killed)\ntryst: rank 2 exited with status 3\n"
	if stderr.String() != reports || !strings.Contains(stdout.String(), "rc=0\n") || !strings.HasPrefix(fmt.Sprint(err), "2 of 3 ranks failed") {
		t.Errorf("%v, after %q and %q", err, stdout.String(), stderr.String())
	}
}

func TestKeepGoingDoesNotWaitForARankThatDiedAtStartUp(t *testing.T) {
	job := script(3, `[ $PMI_RANK = 1 ] && exit 5; exec "$0" rank`)
	job.KeepGoing = true
	_, stderr, err := run(t, job)
	if strings.Count(stderr, "rank 1 left before start-up") != 2 || !strings.HasPrefix(fmt.Sprint(err), "3 of 3 ranks failed") {
		t.Errorf("%v, after %s", err, stderr)
	}
}

func TestKeepGoingStillObeysAnAbort(t *testing.T) {
	job := script(2, `[ $PMI_RANK = 1 ] && echo cmd=abort exitcode=9 >&3; exec sleep 1000`)
	job.KeepGoing = true
	_, _, err := run(t, job)
	wantExit(t, err, ExitError{Rank: 1, Status: 9})
}

func TestRankThatIgnoresTermIsKilled(t *testing.T) {
	job := script(2, `trap "" TERM; "$0" rank; [ $PMI_RANK = 0 ] && exit 4; sleep 1000`)
	job.Grace = 50 * time.Millisecond
	_, _, err := run(t, job)
	wantExit(t, err, ExitError{Rank: 0, Status: 4})
}

func TestContextEndsTheJob(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := Run(ctx, script(2, "exec sleep 1000")); !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
}

func TestTimeoutDoesNotHideAnEarlierFailure(t *testing.T) {
	k := &keeper{output: &output{}}
	k.fail(failure{Exit: &ExitError{Rank: 2, Status: 3}, Ranks: 1})
	k.timeOut()
	wantExit(t, k.verdict.err(4), ExitError{Rank: 2, Status: 3})
}

func TestCrashOutranksAnExitThatOvertookIt(t *testing.T) {
	crash := ExitError{Rank: 1, Status: 139, Signal: syscall.SIGSEGV}
	k := &keeper{output: &output{}}
	k.fail(failure{Exit: &ExitError{Rank: 0, Status: 1}, Ranks: 1})
	k.fail(failure{Exit: &ExitError{Rank: 2, Status: 143, Signal: syscall.SIGTERM}, Ranks: 1})
	k.fail(failure{Exit: &crash, Ranks: 1, Sudden: true})
	k.fail(failure{Exit: &ExitError{Rank: 3, Status: 134, Signal: syscall.SIGABRT}, Ranks: 1, Sudden: true})
	wantExit(t, k.verdict.err(4), crash)
}

func TestLabels(t *testing.T) {
	var out bytes.Buffer
	s := &sink{file: &out, label: true}
	for _, p := range []piece{
		{0, standardOutput, []byte("a\n\nlong"), false}, {0, standardOutput, []byte("er"), false}, {12, standardOutput, []byte("b\n"), false},
		{0, standardOutput, []byte("rest"), false}, {noRank, standardError, []byte("tryst: c\n"), false},
	} {
		s.write(p)
	}
	if want := "[0] a\n[0] \n[0] longer\n[12] b\n[0] rest\ntryst: c\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestInputGoesToTheFirstRank(t *testing.T) {
	job := script(2, `echo $PMI_RANK:$(cat)`)
	job.Stdin = strings.NewReader("text")
	wantLines(t, job, "0:text", "1:")

	endless, writer := io.Pipe()
	defer writer.Close()
	job = script(1, "echo done")
	job.Stdin = endless
	wantLines(t, job, "done")
}

func TestLinesStayWholeAndStreamsApart(t *testing.T) {
	stdout, stderr, err := run(t, script(3, `for i in $(seq 200); do printf a$PMI_RANK; printf E >&2; echo b$PMI_RANK; echo >&2; done; printf end`))
	if err != nil || stderr != strings.Repeat("E\n", 600) {
		t.Errorf("%v, with standard error %q", err, stderr)
	}
	counts := map[string]int{}
	for line := range strings.SplitSeq(stdout, "\n") {
		counts[line]++
	}
	if got := fmt.Sprint(counts); got != "map[a0b0:200 a1b1:200 a2b2:200 end:3]" {
		t.Error(got)
	}
}

type largestWrite struct {
	bytes.Buffer
	largest int
}

func (w *largestWrite) Write(b []byte) (int, error) {
	w.largest = max(w.largest, len(b))
	return w.Buffer.Write(b)
}

func TestLongLinesPassInBoundedPieces(t *testing.T) {
	text := "short\n" + strings.Repeat("x", 5*maxLine) + "\nunfinished"
	var out largestWrite
	s := &sink{file: &out}
	copyLines(iotest.HalfReader(strings.NewReader(text)), func(text []byte, _ bool) bool { return s.write(piece{Text: text}) })
	if out.String() != text || out.largest > 2*maxLine {
		t.Errorf("%d of %d bytes, %d at once", out.Len(), len(text), out.largest)
	}
}

func TestOutputThatCannotBeWritten(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	job := script(1, "echo lost")
	job.Stdout = full
	if err := Run(t.Context(), job); !strings.Contains(fmt.Sprint(err), "no space left") {
		t.Errorf("to a full device: %v", err)
	}

	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	_ = reader.Close()
	wantExit(t, Run(t.Context(), Job{Ranks: 1, Argv: []string{"yes"}, Stdout: writer}), ExitError{Status: 141, Signal: syscall.SIGPIPE})
}

func TestBind(t *testing.T) {
	cpus := runtime.NumCPU()
	t.Setenv("GOMAXPROCS", "7")
	job := script(cpus+1, `[ $GOMAXPROCS = 1 ] && echo $PMI_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)`)
	job.Bind = true
	stdout, _, err := run(t, job)
	bound := map[string]string{}
	distinct := map[string]bool{}
	for line := range strings.Lines(stdout) {
		rank, cpu, _ := strings.Cut(line, " ")
		bound[rank], distinct[cpu] = cpu, true
	}
	if err != nil || strings.ContainsAny(stdout, ",-") || len(distinct) != cpus || bound["0"] != bound[fmt.Sprint(cpus)] {
		t.Errorf("%v:\n%s", err, stdout)
	}
}

func TestRanksGetOnlyTheirOwnDescriptors(t *testing.T) {
	wantLines(t, script(2, `for fd in 3 4 5 6 7 8 9; do [ -e /proc/$$/fd/$fd ] && printf $fd; done; echo`), "3", "3")
}

func TestBadJobsGiveOneError(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"local": "#!/bin/sh\n", "text": "text\n", "orphan": "#!/no/such/shell\n"} {
		if err := os.WriteFile(name, []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv(settings.Secret, "")
	program := func(name string, env ...string) Job { return Job{Ranks: 2, Argv: []string{name}, Env: env} }
	for want, job := range map[string]Job{
		"cannot run absent: executable file not found": program("absent"),
		"no such file":                         program("no/such"),
		"write ./local":                        program("local"),
		"cannot run ./text: exec format error": program("./text"),
		"interpreter":                          program("./orphan"),
		"must be from 1":                       {Argv: []string{"true"}},
		"name a program":                       {Ranks: 1},
		"TRYST_TRANSPORTS is not a setting":    program("true", "TRYST_TRANSPORTS=tcp"),
		"need --root":                          program("true", "TRYST_SIZE=2"),
		"--secret-file":                        program("true", "TRYST_SIZE=2", "TRYST_ROOT=127.0.0.1:1"),
		"ranks 1 to 2 do not fit":              program("true", "TRYST_SIZE=2", "TRYST_ROOT=127.0.0.1:1", "TRYST_SECRET=s", "TRYST_RANK=1"),
	} {
		if stdout, stderr, err := run(t, job); !strings.Contains(fmt.Sprint(err), want) || stdout+stderr != "" {
			t.Errorf("got %v and output %q, want %q", err, stdout+stderr, want)
		}
	}
}
