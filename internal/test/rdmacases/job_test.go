package rdmacases

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

var (
	verbs    = flag.Bool("verbs", false, "run the tests, which fail without a device")
	portList = flag.String("ports", "", "for the tests of ports: a `list` of two, each joined to its namesake on the other host")
	host     = flag.Int("host", -1, "with two hosts: which this is, 0 or 1")
	root     = flag.String("root", "", "with two hosts: host 0's `address`; 10 ports from there up must be free")
)

var protocols = []string{"sender-get", "sender-put", "receiver-put", "hybrid", "cooperative"}

func needVerbs(t *testing.T) {
	if !*verbs {
		t.Skip("needs -verbs and a device (make test-rdma provides one)")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rank is one of the two in a job.
type rank struct {
	*testing.T
	world *engine.Comm
	ctx   context.Context
}

// inGoroutines runs a job over RDMA in this process.
func inGoroutines(t *testing.T, protocol string, f func(rank)) {
	needVerbs(t)
	enginetest.Run(t, 2, func(t *testing.T, world *engine.Comm) { f(rank{t, world, t.Context()}) },
		engine.WithTransport("rdma"), engine.WithProtocol(protocol))
}

// inProcesses runs f, which calls join, in a new process for each rank of this host.
// Their user is not root, whom no limit of locked memory binds.
func inProcesses(t *testing.T, f func(*testing.T)) {
	const nobody = 65534
	needVerbs(t)
	if os.Getenv("TRYST_RANK") != "" {
		f(t)
		return
	}
	address := nextRoot(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var ranks sync.WaitGroup
	for number := range 2 {
		if *host >= 0 && *host != number {
			continue
		}
		cmd := exec.CommandContext(ctx, "/proc/self/exe", "-verbs", "-ports="+*portList, "-test.v", "-test.timeout=10m",
			fmt.Sprint("-test.short=", testing.Short()), "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		cmd.Env = append(os.Environ(), fmt.Sprint("TRYST_RANK=", number), "TRYST_SIZE=2", "TRYST_ROOT="+address, "TRYST_SECRET="+t.Name()+" on verbs")
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if os.Geteuid() == 0 {
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		}
		ranks.Go(func() {
			output, err := cmd.CombinedOutput()
			t.Logf("rank %d:\n%s", number, output)
			if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" ") {
				t.Errorf("rank %d did not pass: %v", number, err)
				stop()
			}
		})
	}
	ranks.Wait()
}

var jobsAcrossHosts int

func nextRoot(t *testing.T) string {
	if *host < 0 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		return listener.Addr().String()
	}
	name, first, err := net.SplitHostPort(*root)
	must(t, err)
	port, err := strconv.Atoi(first)
	must(t, err)
	jobsAcrossHosts++
	return net.JoinHostPort(name, strconv.Itoa(port+jobsAcrossHosts-1))
}

// join joins the job of inProcesses, over RDMA unless options say otherwise.
func join(t *testing.T, options ...engine.Option) rank {
	world, err := engine.Init(t.Context(), append([]engine.Option{engine.WithTransport("rdma")}, options...)...)
	must(t, err)
	t.Cleanup(func() { must(t, world.Close(context.WithoutCancel(t.Context()))) })
	return rank{t, world, t.Context()}
}

func (r rank) barrier() { must(r.T, r.world.Barrier(r.ctx)) }

func (r rank) counter(name string) uint64 {
	value, ok := r.world.Stats().Counters[name]
	if !ok {
		r.Fatalf("there is no counter %s", name)
	}
	return value
}

// total adds up value over both ranks.
func (r rank) total(value uint64) uint64 {
	sum := []uint64{value}
	must(r.T, engine.Allreduce(r.ctx, r.world, sum, engine.Sum))
	return sum[0]
}

func words(bytes int) []uint64 { return make([]uint64, bytes/8) }

func fill(buf []uint64, seed int) []uint64 {
	for i := range buf {
		buf[i] = uint64(seed+1)<<32 + uint64(i)
	}
	return buf
}

func (r rank) check(buf []uint64, seed int) {
	r.Helper()
	for i, got := range buf {
		if want := uint64(seed+1)<<32 + uint64(i); got != want {
			r.Fatalf("word %d of %d is %#x, want %#x", i, len(buf), got, want)
		}
	}
}

// transfer sends a pattern from rank 0's buf to rank 1's, and checks it there. The
// receive is posted first, so that every protocol is legal.
func (r rank) transfer(buf []uint64, seed int) {
	r.Helper()
	if r.world.Rank() == 0 {
		fill(buf, seed)
		r.barrier()
		must(r.T, engine.Send(r.ctx, r.world, 1, 0, buf))
		return
	}
	receive := engine.Irecv(r.world, 0, 0, buf)
	r.barrier()
	status, err := receive.Wait(r.ctx)
	if must(r.T, err); status.Count != len(buf) {
		r.Fatalf("%d words arrived, want %d", status.Count, len(buf))
	}
	r.check(buf, seed)
}

// wantNoRelay fails unless the device itself has moved every long message.
func (r rank) wantNoRelay() {
	r.Helper()
	r.barrier()
	if moved := r.world.Stats().Moved; r.total(moved["rdma"]) == 0 || moved["relay"] > 0 {
		r.Errorf("bytes moved thus: %v", moved)
	}
}
