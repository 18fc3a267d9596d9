package launch

// These tests run whole trees on this host, with a shell in ssh's place. Package
// launchers has those with the real one.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// login stands in for ssh. It runs a script first, which has the host as $1. As on
// another host the environment is new; HOSTNAME lists the logins that led there.
func login(script string) string {
	return `env -i PATH=/usr/bin:/bin HOME=/login OWN=own SHARED=login sh -c '` +
		`export HOSTNAME=$0/$1; cd /; ` + script + "\n" + `exec sh -c "$2"' "${OWN:+$HOSTNAME}"`
}

// onTree spreads a script over a, which starts b and c, and d. Rank 2 is on b, and 3 on c.
func onTree(t *testing.T, text string) Job {
	job := script(0, text)
	job.Hosts, job.Fanout, job.SSH = hosts(t, "a:2,b,c,d,e"), 2, login("")
	return job
}

func TestRanksMeetAcrossATree(t *testing.T) {
	job := onTree(t, `echo $HOSTNAME $("$0" rank)`)
	job.Label, job.SSH = true, login(`echo Welcome; printf "to $1"`)
	wantLines(t, job,
		"[0] /a 0 of 6, one host false, next card 1", "[1] /a 1 of 6, one host false, next card 2",
		"[2] /a/b 2 of 6, one host false, next card 3", "[3] /a/c 3 of 6, one host false, next card 4",
		"[4] /d 4 of 6, one host false, next card 5", "[5] /d/e 5 of 6, one host false, next card 0")

	job = script(2, `"$0" rank`)
	job.Hosts, job.SSH = hosts(t, "localhost"), "false"
	wantLines(t, job, "0 of 2, one host true, next card 1", "1 of 2, one host true, next card 0")
}

func TestWhatRanksGetFromTheLauncherAndTheirHost(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's $a dir")
	agent := filepath.Join(dir, "it's an `agent`")
	if err := errors.Join(os.Mkdir(dir, 0o755), os.Symlink(os.Args[0], agent), os.Symlink("/bin/sh", filepath.Join(dir, "only-here"))); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	const odd = "a 'b' \"c\" $(d) `e` \\ * ; \t\r\xff é = -"
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("SHARED", odd)
	job := onTree(t, "")
	job.Argv = []string{"only-here", "-c", `printf '%s|' "$(pwd -P)" "$HOME" "$OWN" "$SHARED" "$TRYST_TRANSPORT" "$#" "$@"; echo`, "", "", odd}
	job.Ranks, job.Fanout, job.Agent, job.Env = 3, 1, agent, []string{"TRYST_TRANSPORT=tcp"}
	resolved, _ := filepath.EvalSymlinks(dir)
	want := resolved + "|/login|own|" + odd + "|tcp|2||" + odd + "|"
	wantLines(t, job, want, want, want)
}

func TestInputAndOutputCrossUnchanged(t *testing.T) {
	data := make([]byte, 3*window*32<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	job := onTree(t, "cat")
	job.Stdin = bytes.NewReader(data)
	if stdout, stderr, err := run(t, job); stdout != string(data) || err != nil {
		t.Errorf("%d of %d bytes: %v\n%s", len(stdout), len(data), err, stderr)
	}
}

func TestLinesStayWholeAcrossATree(t *testing.T) {
	stdout, stderr, err := run(t, onTree(t, `for i in $(seq 200); do printf a$PMI_RANK; echo E >&2; echo b$PMI_RANK; done; printf end`))
	counts := map[string]int{}
	for line := range strings.SplitSeq(stdout, "\n") {
		counts[line]++
	}
	if got := fmt.Sprint(counts); got != "map[a0b0:200 a1b1:200 a2b2:200 a3b3:200 a4b4:200 a5b5:200 end:6]" || err != nil || stderr != strings.Repeat("E\n", 1200) {
		t.Error(got, err, len(stderr))
	}
}

func TestStreamsWithNoReaderHoldUpNothingElse(t *testing.T) {
	unread, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdout.Close()
	// Rank 0 reads none of an endless input. Everyone's output is stuck until rank 5 has
	// been told that rank 3 has failed.
	job := onTree(t, `trap "" TERM; head -c 10000000 /dev/zero | tr '\0' '\n' & trap 'echo ended $PMI_RANK >&2; wait $!; exit $?' TERM
		"$0" rank >/dev/null; [ $PMI_RANK = 3 ] && exit 7; wait $!`)
	stderr := &reply{cue: "ended 5", input: closer{unread}}
	job.Stdin, job.Stdout, job.Stderr = rand.NewChaCha8([32]byte{}), stdout, stderr
	wantExit(t, Run(t.Context(), job), ExitError{Rank: 3, Status: 7})
}

// A closer closes its file when it is written to.
type closer struct{ file *os.File }

func (c closer) Write([]byte) (int, error) { return 0, c.file.Close() }

func TestFailuresCrossATree(t *testing.T) {
	for fail, want := range map[string]ExitError{
		"exit 3":        {Rank: 3, Status: 3},
		"kill -KILL $$": {Rank: 3, Status: 137, Signal: syscall.SIGKILL},
		"echo cmd=abort exitcode=9 >&3; sleep 1000": {Rank: 3, Status: 9},
	} {
		_, _, err := run(t, onTree(t, `if [ $PMI_RANK = 3 ]; then `+fail+`; fi; exec sleep 1000`))
		if wantExit(t, err, want); !strings.HasPrefix(fmt.Sprint(err), "on c, rank 3") {
			t.Error(err)
		}
	}

	job := onTree(t, `[ $PMI_RANK = 3 ] || exec "$0" rank`)
	job.KeepGoing = true
	_, stderr, err := run(t, job)
	if strings.Count(stderr, "rank 3 left before start-up") != 5 || !strings.HasPrefix(fmt.Sprint(err), "5 of 6 ranks failed") {
		t.Errorf("%v, after %s", err, stderr)
	}
}

func TestTimeout(t *testing.T) {
	stuck := onTree(t, "exec sleep 1000")
	stuck.SSH = login("sleep 1000")
	for _, job := range []Job{script(2, "exec sleep 1000"), onTree(t, "exec sleep 1000"), stuck} {
		job.Timeout = 150 * time.Millisecond
		if _, _, err := run(t, job); !errors.Is(err, ErrTimeout) {
			t.Error(err)
		}
	}
}

func TestHostsThatCannotStart(t *testing.T) {
	for want, script := range map[string]string{
		"cannot start on a: ssh failed; it must log in":             `[ $1 = a ] && exit 255`,
		"cannot start on c from a: ssh failed; if the hosts cannot": `[ $1 = c ] && exit 255`,
		"cannot start on e from d: a command could not be run":      `[ $1 = e ] && exit 127`,
		"cannot start on d: ssh ended before the agent answered":    `[ $1 = d ] && exit 0`,
		"cannot start on d: its tryst is of another version":        `[ $1 = d ] && echo "` + greeting + `0" && exec cat`,
		"cannot start on d: logging in printed over":                `[ $1 = d ] && exec yes`,
		"lost d and the hosts reached through it (1): ":             `[ $1 = d ] && echo "` + greeting + agentVersion + `" && exec yes`,
	} {
		job := onTree(t, "exec sleep 1000")
		job.SSH = login(script)
		if _, stderr, err := run(t, job); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s\n%s", err, want, stderr)
		}
	}
}

func TestProblemsOnAHostNameIt(t *testing.T) {
	for want, change := range map[string]func(*plan){
		"cannot run ./absent on b: no such file": func(p *plan) { p.Argv = []string{"./absent"} },
		"on b, entering /no/such: no such file":  func(p *plan) { p.Dir = "/no/such" },
		"cannot start on b: no answer in 10ms":   func(p *plan) { p.SSH, p.LoginTimeout = login("sleep 1000"), 10*time.Millisecond },
		"tryst: b: Permission denied\n":          func(p *plan) { p.SSH = login(`printf "Permission denied\r\n" >&2; exit 255`) },
	} {
		var stderr bytes.Buffer
		job := Job{Argv: []string{"true"}, Hosts: hosts(t, "b"), SSH: login(""), Stderr: &stderr}
		p, err := newPlan(job, os.Environ())
		if err != nil {
			t.Fatal(err)
		}
		change(&p)
		if err := p.run(t.Context(), job); err == nil || !strings.HasPrefix(stderr.String()+err.Error(), want) {
			t.Errorf("got %s%v, want %s", &stderr, err, want)
		}
	}
}

func TestInterruptEndsAJobWhoseOutputIsStuck(t *testing.T) {
	unread, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	defer stdout.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		_, _ = io.CopyN(io.Discard, unread, 1<<20)
	}()
	job := onTree(t, "exec yes")
	job.Stdout = stdout
	if err := Run(ctx, job); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
