package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/startup/pmi"
)

// beForgetful closes the world, except on the ranks that $FORGET lists.
func beForgetful(ctx context.Context) error {
	world, err := engine.Init(ctx)
	if err != nil {
		return err
	}
	_ = world.Barrier(ctx) // it fails if a forgetful rank is through first
	if !slices.Contains(strings.Split(os.Getenv("FORGET"), ","), strconv.Itoa(world.Rank())) {
		_ = world.Close(ctx)
	}
	return nil
}

// beUnlucky takes a failed Init for no failure.
func beUnlucky(ctx context.Context) error {
	if _, err := engine.Init(ctx); err == nil {
		return errors.New("the job has started")
	}
	return nil
}

func wantUnclosed(t *testing.T, err error, who string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), who+" exited without Close") || !strings.Contains(err.Error(), "engine.Run") {
		t.Errorf("got %v, want an error that names %s and the remedy", err, who)
	}
}

func atRoot(t *testing.T, job Job) Job {
	job.Env = []string{"TRYST_ROOT=" + reservePort(t), fmt.Sprint("TRYST_SIZE=", job.Ranks), "TRYST_SECRET=0123456789abcdef0123456789abcdef"}
	return job
}

// reservePort binds a port without listening, so that the kernel gives it to nobody but a rank 0.
func reservePort(t *testing.T) string {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(fd) })
	reuseErr := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	bindErr := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, err := syscall.Getsockname(fd)
	if err := errors.Join(reuseErr, bindErr, err); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

func TestExitWithoutCloseFailsTheJob(t *testing.T) {
	for name, c := range map[string]struct {
		job Job
		who string // empty for success
	}{
		"here":                 {script(2, `FORGET=1 exec "$0" forget`), "rank 1"},
		"behind a wrapper":     {script(2, `FORGET=0 "$0" forget | cat; true`), "rank 0"},
		"all":                  {script(6, `FORGET=0,1,2,3,4,5 exec "$0" forget`), "rank 0, rank 1, rank 2, rank 3 and 2 more"},
		"on a tree":            {onTree(t, `FORGET=0,3 exec "$0" forget`), "rank 0 on a, rank 3 on c"},
		"at a root":            {atRoot(t, script(2, `FORGET=1 exec "$0" forget`)), "rank 1"},
		"first of two in turn": {atRoot(t, script(2, `FORGET=1 "$0" forget && "$0" forget`)), "rank 1"},
		"none":                 {script(2, `"$0" forget; true`), ""},
		"none at a root":       {atRoot(t, script(2, `exec "$0" forget`)), ""},
		"no socket at a root":  {atRoot(t, script(2, `exec "$0" forget 3</dev/null`)), ""},
		"no Init":              {script(2, `true`), ""},
		"a failed Init":        {script(2, `[ $PMI_RANK = 1 ] || exec "$0" unlucky`), ""},
	} {
		t.Run(name, func(t *testing.T) {
			_, stderr, err := run(t, c.job)
			if c.who != "" {
				wantUnclosed(t, err, c.who)
			} else if err != nil {
				t.Errorf("%v\n%s", err, stderr)
			}
		})
	}
}

func TestRanksOutliveOneThatDidNotClose(t *testing.T) {
	// Rank 0 goes on until rank 1 has been reaped, and then for longer than a failure would leave it.
	job := script(2, `[ $PMI_RANK = 1 ] && echo $$ >"$PIDFILE" && FORGET=1 exec "$0" forget
		"$0" forget; while [ -e /proc/$(cat "$PIDFILE") ]; do sleep 0.01; done; sleep 0.2; echo finished`)
	job.Env, job.Grace = []string{"PIDFILE=" + t.TempDir() + "/pid"}, 0
	stdout, stderr, err := run(t, job)
	wantUnclosed(t, err, "rank 1")
	if stdout != "finished\n" {
		t.Errorf("rank 0 printed %q\n%s", stdout, stderr)
	}
}

func TestAFailureKeepsItsStatusBesideAnUnclosedRank(t *testing.T) {
	job := script(3, `FORGET=1,2 "$0" forget; [ $PMI_RANK != 2 ] || exit 7`)
	job.KeepGoing = true
	_, _, err := run(t, job)
	wantExit(t, err, ExitError{Rank: 2, Status: 7})
	if want := "status 7; rank 1 exited without Close"; !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

// A rank waits only so long for a keeper that is stopped, and then exits with its finalize unread.
func TestAFinalizeCountsThoughItIsReadAfterTheExit(t *testing.T) {
	k := &keeper{pmi: newPMIServer(1), succeeded: []int{0}}
	k.pmi.answer(0, map[string]string{"cmd": pmi.Started})
	ours, theirs := net.Pipe()
	k.pmi.addRank(0, ours)
	time.AfterFunc(20*time.Millisecond, func() {
		fmt.Fprintln(theirs, "cmd=finalize")
		_ = theirs.Close()
	})
	k.findUnclosed()
	if err := k.verdict.err(1); err != nil {
		t.Error(err)
	}
}
