package look

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/startup/handshake"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fakeJob struct {
	rank, size int
	card       string
}

func (j fakeJob) Rank() int                                 { return j.rank }
func (j fakeJob) Size() int                                 { return j.size }
func (j fakeJob) Card(context.Context, int) (string, error) { return j.card, nil }

// serveJob serves a rank for each function.
func serveJob(t *testing.T, ranks ...func() inspect.Snapshot) {
	card := rand.Text()
	for rank, take := range ranks {
		s, err := inspect.Serve(t.Context(), fakeJob{rank, len(ranks), card}, take)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
	}
}

func lookHere(t *testing.T, patience time.Duration) []JobReport {
	report, err := Look(t.Context(), []int{os.Getpid()}, patience)
	if err != nil {
		t.Fatal(err)
	}
	return report.Jobs
}

// waiting is a rank with one blocked goroutine.
func waiting(needs ...[]int) inspect.Snapshot {
	return inspect.Snapshot{Waits: []inspect.Wait{{Needs: needs}}}
}

func always(s inspect.Snapshot) func() inspect.Snapshot { return func() inspect.Snapshot { return s } }

func TestCycles(t *testing.T) {
	on := func(rank int) inspect.Snapshot { return waiting([]int{rank}) }
	with := func(s inspect.Snapshot, change func(*inspect.Snapshot)) inspect.Snapshot {
		change(&s)
		return s
	}
	for name, c := range map[string]struct {
		ranks []inspect.Snapshot
		want  string // the stuck ranks, and the cycles
	}{
		"pair":                     {[]inspect.Snapshot{on(1), on(0)}, "[0 1] [[0 1]]"},
		"itself":                   {[]inspect.Snapshot{on(0)}, "[0] [[0]]"},
		"chain to a running rank":  {[]inspect.Snapshot{on(1), on(2), {}}, "[] []"},
		"chain to another host":    {[]inspect.Snapshot{on(1), on(2)}, "[] []"},
		"two, and a rank behind":   {[]inspect.Snapshot{on(1), on(2), on(1), on(4), on(3)}, "[0 1 2 3 4] [[1 2] [3 4]]"},
		"any source, one runs":     {[]inspect.Snapshot{waiting([]int{1, 2}), on(0), {}}, "[] []"},
		"any source, one far away": {[]inspect.Snapshot{waiting([]int{1, 2}), on(0)}, "[] []"},
		"any source, all stuck":    {[]inspect.Snapshot{waiting([]int{1, 2}), on(0), on(1)}, "[0 1 2] [[0 1]]"},
		"both, and one runs":       {[]inspect.Snapshot{waiting([]int{2}, []int{1}), on(0), {}}, "[0 1] [[0 1]]"},
		"only a transfer":          {[]inspect.Snapshot{on(1), waiting()}, "[] []"},
		"a goroutine may go on":    {[]inspect.Snapshot{on(1), {Waits: []inspect.Wait{on(0).Waits[0], on(2).Waits[0]}}, {}}, "[] []"},
		"bytes on their way":       {[]inspect.Snapshot{on(1), with(on(0), func(s *inspect.Snapshot) { s.Moving = true })}, "[] []"},
		"waits left out":           {[]inspect.Snapshot{on(1), with(on(0), func(s *inspect.Snapshot) { s.Omitted.Waits = 1 })}, "[] []"},
	} {
		ranks := map[int]*inspect.Snapshot{}
		for rank := range c.ranks {
			ranks[rank] = &c.ranks[rank]
		}
		if got := fmt.Sprint(findCycles(ranks)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

// Two ranks that play ping-pong can each be caught waiting for the other.
func TestRanksThatGoOnAreNoCycle(t *testing.T) {
	var activity atomic.Uint64
	serveJob(t, always(waiting([]int{1})), func() inspect.Snapshot {
		s := waiting([]int{0})
		s.Activity = activity.Add(1)
		return s
	})
	serveJob(t, always(waiting([]int{1})), always(waiting([]int{2})), always(waiting([]int{0})))
	jobs := lookHere(t, time.Minute)
	slices.SortFunc(jobs, func(a, b JobReport) int { return a.Size - b.Size })
	if len(jobs) != 2 || len(jobs[0].Ranks) != 2 || jobs[0].Cycles != nil || fmt.Sprint(jobs[1].Cycles) != "[[0 1 2]]" {
		t.Errorf("got %+v", jobs)
	}
}

func TestHeldLockIsReported(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	var takers atomic.Int32
	serveJob(t, func() inspect.Snapshot {
		takers.Add(1)
		<-release
		return inspect.Snapshot{}
	})
	for patience, seen := 20*time.Millisecond, 0; seen < 2; patience *= 2 {
		switch r := lookHere(t, patience)[0].Ranks[0]; r.Problem {
		case inspect.Text(errLocked.Error()):
			seen++
		case inspect.Text(errSilent.Error()): // this machine is slow
		default:
			t.Fatalf("got %+v", r)
		}
	}
	if n := takers.Load(); n > 1 {
		t.Errorf("%d goroutines wait for the lock", n)
	}
}

func listenAs(t *testing.T, n inspect.Name) net.Listener {
	listener, err := net.Listen("unix", n.String())
	if err != nil {
		t.Error(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func ownName() inspect.Name {
	return inspect.Name{UID: os.Geteuid(), PID: os.Getpid(), Job: uint64(time.Now().UnixNano()), Rank: 2, Size: 3}
}

func TestSilentRankIsReported(t *testing.T) {
	listenAs(t, ownName())
	jobs := lookHere(t, 50*time.Millisecond)
	if len(jobs) != 1 || jobs[0].Size != 3 || jobs[0].Ranks[0].Rank != 2 || jobs[0].Ranks[0].Problem != inspect.Text(errSilent.Error()) {
		t.Errorf("got %+v", jobs)
	}
}

func TestJobsThatWereNotAskedForAreNotContacted(t *testing.T) {
	otherProcess, otherUser := ownName(), ownName()
	otherProcess.PID = 1 << 30
	otherUser.UID++
	otherUser.Job++
	listeners := []net.Listener{listenAs(t, otherProcess), listenAs(t, otherUser)}
	if jobs := lookHere(t, time.Second); len(jobs) != 0 {
		t.Errorf("got %+v", jobs)
	}
	for _, listener := range listeners {
		_ = listener.(*net.UnixListener).SetDeadline(time.Now().Add(10 * time.Millisecond))
		if _, err := listener.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s was contacted: %v", listener.Addr(), err)
		}
	}
}

// asNobody runs f on a thread of another user.
func asNobody(t *testing.T, f func()) {
	const nobody, unchanged = 65534, ^uintptr(0)
	done := make(chan unix.Errno)
	go func() {
		runtime.LockOSThread() // and never unlocked, so that the thread ends here
		_, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, nobody, unchanged)
		if errno == 0 {
			f()
			_, _, errno = unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(os.Getuid()), unchanged)
		}
		done <- errno
	}()
	if errno := <-done; errno != 0 || os.Geteuid() == nobody {
		t.Skipf("it takes root to act as another user: %v", errno)
	}
}

func TestAnotherUserGetsNothing(t *testing.T) {
	serveJob(t, always(inspect.Snapshot{}))
	table, _ := os.ReadFile("/proc/net/unix")
	var conn net.Conn
	err := errors.New("the rank has no socket")
	for n := range parseNames(string(table)) {
		if n.PID == os.Getpid() {
			asNobody(t, func() { conn, err = net.Dial("unix", n.String()) })
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := inspect.Key.Prove(conn); !handshake.Dropped(err) || errors.Is(err, handshake.ErrBusy) {
		t.Errorf("the handshake gave %v", err)
	}
}

func TestAnotherUsersSocketIsToldNothing(t *testing.T) {
	var impostor net.Listener
	n := ownName()
	asNobody(t, func() { impostor = listenAs(t, n) })
	if jobs := lookHere(t, time.Second); len(jobs) != 0 {
		t.Errorf("got %+v", jobs)
	}
	conn, err := impostor.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if said, err := io.ReadAll(conn); len(said) > 0 || err != nil {
		t.Errorf("it was told %q, %v", said, err)
	}
}

func TestEverySliceAndMapOfAReplyIsBounded(t *testing.T) {
	const tooMany = 2*inspect.MaxWaitRanks + 1
	array, object := "["+strings.Repeat("null,", tooMany)+"null]", "{"+strings.Repeat(`"a":null,`, tooMany)+`"a":null}`
	replies := map[string]string{"needs has over": `{"format":1,"waits":[{"needs":[` + array + `]}]}`, "format 2, not 1": `{"peers":` + array + `,"format":2}`}
	for field := range reflect.TypeFor[inspect.Snapshot]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if value, grows := map[reflect.Kind]string{reflect.Slice: array, reflect.Map: object}[field.Type.Kind()]; grows {
			replies[key+" has over"] = `{"format":1,"` + key + `":` + value + `}`
		}
	}
	for want, reply := range replies {
		if _, err := readSnapshot(strings.NewReader(reply)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s: got %v, want %q", reply, err, want)
		}
	}
}

func TestTheFullestReplyIsRead(t *testing.T) {
	text, err := json.Marshal(inspect.Snapshot{
		Format: inspect.Format, Requests: make([]inspect.Request, inspect.MaxRows), Unexpected: make([]inspect.Message, inspect.MaxRows), Revoked: make([]int, inspect.MaxRows),
		Peers: make([]inspect.Peer, inspect.MaxPeers), Waits: []inspect.Wait{{Needs: slices.Repeat([][]int{{1}}, inspect.MaxWaitRanks-1)}},
	})
	if err != nil {
		t.Fatal(err)
	}
	if s, err := readSnapshot(strings.NewReader(string(text))); err != nil || len(s.Peers) != inspect.MaxPeers {
		t.Errorf("got %v", err)
	}
}

func TestBadReplies(t *testing.T) {
	for reply, want := range map[string]string{
		`{"format":2,"requests":"new"}`:     "format 2, not 1",
		`{}`:                                "format 0, not 1",
		`{"format":1,"waits":[`:             "unexpected EOF",
		`"` + strings.Repeat("x", maxReply): "over the limit",
	} {
		if _, err := readSnapshot(strings.NewReader(reply)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s: got %v, want %q", reply, err, want)
		}
	}
}
