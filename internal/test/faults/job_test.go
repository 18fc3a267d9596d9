package faults

// This file is the test's side: starting ranks, giving orders and judging reports.

import (
	"crypto/rand"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A job meets at a root, so that no launcher ends it when a rank dies.
type job struct {
	t     *testing.T
	env   []string
	ranks []*rank
}

// newJob starts no process yet. Unless env says otherwise the peer timeout never comes.
func newJob(t *testing.T, size int, root string, env ...string) *job {
	return &job{t: t, env: slices.Concat([]string{
		fmt.Sprint("TRYST_SIZE=", size), "TRYST_ROOT=" + root, "TRYST_SECRET=" + rand.Text(),
		"TRYST_TRANSPORT=shm,tcp", "TRYST_PEER_TIMEOUT=1h",
	}, env)}
}

// localJob starts ranks on the test's own host. They have not joined.
func localJob(t *testing.T, size int, env ...string) *job {
	j := newJob(t, size, reservePort(t), env...)
	for range size {
		j.add(nil)
	}
	return j
}

func peerTimeout(d time.Duration) string { return "TRYST_PEER_TIMEOUT=" + d.String() }

// reservePort keeps a loopback port bound, without listening, for rank 0.
func reservePort(t *testing.T) string {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	ok(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	ok(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	ok(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := unix.Getsockname(fd)
	ok(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port)
}

// self is this binary in a role.
func self(args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "TRYST_") })
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

type rank struct {
	t      *testing.T
	number int
	cmd    *exec.Cmd
	client *rpc.Client
	stderr transcript
}

// add starts the next rank on a host, or if that is nil on the test's own.
func (j *job) add(h *host, env ...string) *rank { return j.addCommand(h, self("rank"), env...) }

func (j *job) addCommand(h *host, cmd *exec.Cmd, env ...string) *rank {
	t := j.t
	r := &rank{t: t, number: len(j.ranks), cmd: cmd}
	j.ranks = append(j.ranks, r)
	cmd.Env = slices.Concat(cmd.Env, j.env, env, []string{fmt.Sprint("TRYST_RANK=", r.number)})
	cmd.Stderr = &r.stderr
	orders, err := cmd.StdinPipe()
	ok(t, err)
	reports, err := cmd.StdoutPipe()
	ok(t, err)
	ok(t, h.do(cmd.Start))
	r.client = rpc.NewClient(pipes{reports, orders})
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if said := r.stderr.String(); strings.Contains(said, "DATA RACE") || t.Failed() && said != "" {
			t.Errorf("rank %d said:\n%s", r.number, said)
		}
	})
	return r
}

// each gives all ranks an order at once.
func (j *job) each(o order) (calls []*call) {
	for _, r := range j.ranks {
		calls = append(calls, r.start(o))
	}
	return calls
}

func (j *job) join() *job {
	j.t.Helper()
	succeed(j.each(join{})...)
	return j
}

// finish checks that every pair works, and that every rank closes without an error.
func (j *job) finish() {
	j.t.Helper()
	for i, a := range j.ranks {
		for _, b := range j.ranks[:i] {
			exchange(a, b, small)
		}
	}
	succeed(j.each(leave{})...)
}

// A call is an order under way.
type call struct {
	rank  *rank
	order order
	*rpc.Call
}

func (r *rank) start(o order) *call {
	return &call{r, o, r.client.Go("Rank.Obey", Envelope{o}, new(Report), nil)}
}

func (r *rank) do(o order) Report {
	r.t.Helper()
	return succeed(r.start(o))[0]
}

func (c *call) String() string { return fmt.Sprintf("rank %d, %T%+v", c.rank.number, c.order, c.order) }

func (c *call) ended() bool { return len(c.Done) > 0 }

func (c *call) wait() Report {
	t := c.rank.t
	t.Helper()
	select {
	case <-c.Done:
	case <-time.After(patience):
		c.rank.signal(syscall.SIGQUIT) // which dumps its goroutines
		c.rank.signal(syscall.SIGCONT)
		<-c.Done
		t.Fatalf("%v: it hangs", c)
	}
	if c.Error != nil {
		t.Fatalf("%v: %v", c, c.Error)
	}
	return *c.Reply.(*Report)
}

func succeed(calls ...*call) (reports []Report) {
	for _, c := range calls {
		c.rank.t.Helper()
		report := c.wait()
		if report.Error != "" {
			c.rank.t.Fatalf("%v: %s", c, report.Error)
		}
		reports = append(reports, report)
	}
	return reports
}

// loses checks that the call fails for the death of peer.
func (c *call) loses(peer *rank) {
	c.rank.t.Helper()
	if report := c.wait(); !report.blames(peer) {
		c.rank.t.Fatalf("%v: got %q, %+v; want the death of rank %d", c, report.Error, report.Lost, peer.number)
	}
}

func (r Report) blames(peer *rank) bool { return r.Lost != nil && *r.Lost == Loss{Rank: peer.number} }

func startExchange(a, b *rank, size int) []*call {
	return []*call{a.start(swap{b.number, size}), b.start(swap{a.number, size})}
}

func exchange(a, b *rank, size int) {
	a.t.Helper()
	succeed(startExchange(a, b, size)...)
}

func (r *rank) reaches(peer *rank, transport string) {
	r.t.Helper()
	if got := r.do(look{}).Transports[peer.number]; got != transport {
		r.t.Fatalf("rank %d reaches rank %d by %q, want %q", r.number, peer.number, got, transport)
	}
}

// notices counts the lines of the rank's log that contain text.
func (r *rank) notices(text string) (n int) {
	r.t.Helper()
	for line := range strings.Lines(r.do(look{}).Log) {
		if strings.Contains(line, text) {
			n++
		}
	}
	return n
}

func (r *rank) signal(s syscall.Signal) {
	r.t.Helper()
	ok(r.t, r.cmd.Process.Signal(s))
}

// suspend returns once the ranks have stopped.
func suspend(ranks ...*rank) {
	for _, r := range ranks {
		r.signal(syscall.SIGSTOP)
	}
	for _, r := range ranks {
		eventually(r.t, "the rank has stopped", r.stopped)
	}
}

func resume(ranks ...*rank) {
	for _, r := range ranks {
		r.signal(syscall.SIGCONT)
	}
}

// stopped reports whether all of the rank's threads have stopped.
func (r *rank) stopped() bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, r.cmd.Process.Pid, &info, unix.WSTOPPED|unix.WNOHANG|unix.WNOWAIT, nil)
	return err == nil && info.Signo != 0
}
