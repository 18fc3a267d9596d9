package kernelview

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
)

const spin = 100 * time.Millisecond

// roles are what a child can do, once its input ends. Each returns a number for the test.
var roles = map[string]func() int{
	"idle": func() int { return 0 },
	"spin": func() int { burn(); return 0 },
	"hog": func() int {
		for fmt.Println("spinning"); ; {
			burn()
		}
	},
	"crowd": func() int {
		var crowd sync.WaitGroup
		for range 4 {
			crowd.Go(burn)
		}
		crowd.Wait()
		return 0
	},
	"lose": func() int {
		n, err := lose()
		if err != nil {
			panic(err)
		}
		return n
	},
	"unprivileged": func() int {
		if err := syscall.Setuid(65534); err != nil {
			panic(err)
		}
		if _, err := Start("", 1); !errors.Is(err, errPrivilege) {
			panic(fmt.Sprint("Start gives ", err))
		}
		return 1
	},
}

func TestMain(m *testing.M) {
	role := roles[os.Args[0]]
	if role == nil {
		os.Exit(m.Run())
	}
	fmt.Println(os.Getpid())
	_, _ = io.Copy(io.Discard, os.Stdin)
	fmt.Println(role())
	syscall.Exit(0)
}

// burn keeps a thread of its own runnable until it has had spin of a CPU.
func burn() {
	runtime.LockOSThread()
	used := func() time.Duration {
		var t unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t)
		return time.Duration(t.Nano())
	}
	for end := used() + spin; used() < end; {
		continue
	}
}

// lose writes to a socket that drops everything, and returns how often TCP says it retransmitted.
// The writer is the end that was accepted, which no call of its process has made.
func lose() (int, error) {
	control, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return 0, err
	}
	up, _ := unix.NewIfreq("lo")
	up.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(control, unix.SIOCSIFFLAGS, up); err != nil {
		return 0, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	deaf, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return 0, err
	}
	writer, err := listener.Accept()
	if err != nil {
		return 0, err
	}
	_, _ = deaf.Write([]byte("greeting"))
	_, _ = writer.Read(make([]byte, 8))
	deafFile, _ := deaf.(*net.TCPConn).File()
	writerFile, _ := writer.(*net.TCPConn).File()
	dropAll := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	if err := unix.SetsockoptSockFprog(int(deafFile.Fd()), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, dropAll); err != nil {
		return 0, err
	}
	_, _ = writer.Write([]byte("lost"))
	for ; ; time.Sleep(time.Millisecond) {
		info, err := unix.GetsockoptTCPInfo(int(writerFile.Fd()), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil || info.Total_retrans >= 2 {
			return 2, cmp.Or(err, deafFile.Close())
		}
	}
}

type child struct {
	*exec.Cmd
	pid    int // as it sees it
	input  io.Closer
	output *bufio.Reader
}

// startChild pins a child to the first CPU allowed.
func startChild(t *testing.T, role string, namespaces uintptr) *child {
	t.Helper()
	c := &child{Cmd: &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{role}, Env: []string{"GOMAXPROCS=8"}, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: namespaces},
	}}
	c.input, _ = c.StdinPipe()
	output, _ := c.StdoutPipe()
	c.output = bufio.NewReader(output)

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, one unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &all))
	for cpu := 0; one.Count() == 0; cpu++ {
		if all.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	check(t, unix.SchedSetaffinity(0, &one))
	err := c.Start()
	check(t, unix.SchedSetaffinity(0, &all))
	if errors.Is(err, unix.EPERM) {
		t.Skip("namespaces need CAP_SYS_ADMIN")
	}
	check(t, err)
	t.Cleanup(func() { _ = c.Process.Kill(); _ = c.Wait() })
	_, err = fmt.Fscanln(c.output, &c.pid)
	check(t, err)
	return c
}

func (c *child) finish(t *testing.T) (result int) {
	t.Helper()
	_ = c.input.Close()
	_, err := fmt.Fscanln(c.output, &result)
	check(t, cmp.Or(err, c.Wait()))
	return result
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T) *View {
	t.Helper()
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		t.Skip("the kernel has no BTF:", err)
	}
	v, err := Start(t.TempDir(), 2)
	if errors.Is(err, errPrivilege) {
		t.Skip("no kernel view:", err)
	}
	check(t, err)
	return v
}

func asRanks(t *testing.T, v *View, children ...*child) {
	t.Helper()
	for rank, c := range children {
		check(t, trace.Write(v.dir, &trace.Rank{Rank: rank, Size: len(children), Host: v.host, PID: c.pid}))
	}
}

func stop(t *testing.T, v *View) map[int]files.Kernel {
	t.Helper()
	check(t, v.Stop())
	ranks, err := files.ReadKernel(v.dir)
	check(t, err)
	byPID := map[int]files.Kernel{}
	for _, k := range ranks {
		byPID[k.PID] = k
	}
	return byPID
}

func stalled(k files.Kernel) (total time.Duration) {
	for _, stall := range k.Stalls {
		total += stall
	}
	return total
}

func TestRanksThatShareACPUStall(t *testing.T) {
	v := start(t)
	a, b := startChild(t, "hog", 0), startChild(t, "spin", 0)
	asRanks(t, v, a, b)
	check(t, a.input.Close())
	_, err := a.output.ReadString('\n')
	check(t, err)
	b.finish(t)
	check(t, a.Process.Kill())
	_ = a.Wait()
	// All the time that b ran, a was waiting for the CPU.
	if view := stop(t, v); stalled(view[a.pid]) < spin/2 {
		t.Errorf("a rank stalled for %v, while another had its CPU for %v", stalled(view[a.pid]), spin)
	}
}

// However busy the CPU is, a rank's stalls and its time on the CPU fit in its life.
func TestQueueingBehindItselfIsNoStall(t *testing.T) {
	v := start(t)
	began := now()
	c := startChild(t, "crowd", 0)
	asRanks(t, v, c)
	c.finish(t)
	life := now() - began
	k, found := stop(t, v)[c.pid]
	if !found || stalled(k) > life-4*spin {
		t.Errorf("found: %v; it stalled for %v of %v, though it computed for %v", found, stalled(k), life, 4*spin)
	}
}

func TestOnlyTheJobsRanksAreKept(t *testing.T) {
	stranger := startChild(t, "spin", 0)
	v := start(t)
	rank, helper := startChild(t, "idle", 0), startChild(t, "idle", 0)
	asRanks(t, v, rank, stranger)
	stranger.finish(t)
	helper.finish(t)
	check(t, rank.Process.Kill())
	_ = rank.Wait()
	if view := stop(t, v); len(view) != 1 || view[rank.pid].PID != rank.pid {
		t.Errorf("the view is %v, and should have the killed rank, %d, alone", view, rank.pid)
	}
	for _, h := range v.histories {
		if h.PID != rank.pid && h.PID != helper.pid {
			t.Errorf("the kernel followed process %d, which is not of the job", h.PID)
		}
	}
}

func TestRetransmissionsAreChargedToTheirRankInAnyNamespace(t *testing.T) {
	v := start(t)
	defer func() {
		if t.Skipped() {
			check(t, v.Stop())
		}
	}()
	lossy, quiet, other := startChild(t, "lose", unix.CLONE_NEWNET|unix.CLONE_NEWPID), startChild(t, "idle", 0), startChild(t, "lose", unix.CLONE_NEWNET)
	asRanks(t, v, lossy, quiet)
	check(t, other.input.Close())
	want := lossy.finish(t)
	other.finish(t)
	quiet.finish(t)
	view := stop(t, v)
	if len(view) != 2 || lossy.pid != 1 || view[1].Retransmissions < want || view[quiet.pid].Retransmissions != 0 {
		t.Errorf("of %d ranks, process %d has %d retransmissions and the quiet one %d; want 2 ranks, %d or more, and 0",
			len(view), lossy.pid, view[1].Retransmissions, view[quiet.pid].Retransmissions, want)
	}
}

func TestWithoutThePrivilege(t *testing.T) {
	if os.Geteuid() != 0 {
		if _, err := Start(t.TempDir(), 1); err == nil {
			t.Skip("this user has the capabilities")
		} else if !errors.Is(err, errPrivilege) {
			t.Error(err)
		}
	} else if startChild(t, "unprivileged", 0).finish(t) != 1 {
		t.Error("the child did not try")
	}
}

func TestIntervalsWidenAndLoseNothing(t *testing.T) {
	const start = 5 * tick // so soon after boot that the ring reaches back before it
	h := history{Kernel: files.Kernel{Start: start, Interval: tick}}
	var p process
	p.Stalls[8] = uint64(2*tick + 7)
	h.absorb(&p, 9*tick)
	if want := []time.Duration{0, 7, tick, tick, 0}; !slices.Equal(h.Stalls, want) {
		t.Fatalf("a stall is spread as %v, want %v", h.Stalls, want)
	}
	want := stalled(h.Kernel)
	now := start
	for now < time.Hour {
		now += period
		p.Stalls[now/tick%slots] += uint64(3 * tick)
		want += 3 * tick
		h.absorb(&p, now)
	}
	n := len(h.Stalls)
	if n > files.MaxStalls || n <= files.MaxStalls/2 || start+time.Duration(n)*h.Interval <= now || stalled(h.Kernel) != want {
		t.Errorf("after an hour, %d intervals of %v hold %v, want %v", n, h.Interval, stalled(h.Kernel), want)
	}
}
