package conformance

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

var (
	hostFlag = flag.Int("host", -1, "for TestAcrossHosts: which host this is, 0 or 1")
	rootFlag = flag.String("root", "", "for TestAcrossHosts: host 0's `address`; the ports from there up must be free")
	cutFlag  = flag.String("cut", "", "for TestCutLinks: the `interface` between the hosts, which host 0 leaves broken. For throwaway guests only")
)

// In a mixed job the even ranks are on one host and the odd on the other, as in
// any job across hosts, and one rank may not use RDMA. Any three ranks that
// include it and its neighbour need all three transports.
const (
	mixed           = "mixed"
	rankWithoutRDMA = 1
	ranksAcross     = 4
)

// allowed is the transport setting of a rank in the world.
func (cfg config) allowed(rank int) string {
	switch {
	case cfg.transport != mixed:
		return cfg.transport
	case rank == rankWithoutRDMA:
		return "shm,tcp"
	}
	return "shm,rdma,tcp"
}

// transportTo names the transport that must lead to one of the case's ranks.
func (t *rank) transportTo(peer int) string {
	a, b := t.side.me, t.members[peer]
	switch {
	case a == b:
		return "self"
	case t.transport != mixed:
		return t.transport
	case a%2 == b%2:
		return "shm"
	case a == rankWithoutRDMA || b == rankWithoutRDMA:
		return "tcp"
	}
	return "rdma"
}

// TestAcrossHosts runs on two hosts at once, each starting its half of the ranks.
// Without -verbs it uses TCP.
func TestAcrossHosts(t *testing.T) {
	if !isRank() && (*hostFlag < 0 || *rootFlag == "") {
		t.Skip("needs -host and -root, on two hosts")
	}
	for number, j := range jobsAcrossHosts() {
		t.Run(j.name(), func(t *testing.T) { j.runAcrossHosts(t, number) })
	}
}

func (tc testCase) spansHosts() bool { return !tc.is(oneHost|heavy) && tc.size() <= ranksAcross }

func jobsAcrossHosts() (jobs []job) {
	if condensed() {
		_, jobs = condense(allCases())
		return jobs
	}
	transport := "tcp"
	if *verbs {
		transport = "rdma"
	}
	shared := filter(allCases(), func(tc testCase) bool { return tc.spansHosts() && !tc.is(ownWorld) })
	for _, protocol := range protocols {
		cfg := config{transport, protocol}
		jobs = append(jobs, sharedJob(cfg, applicable(cfg, shared)))
	}
	if cfg := (config{mixed, auto}); *verbs {
		jobs = append(jobs, sharedJob(cfg, applicable(cfg, shared)))
	}
	cfg := config{transport, auto}
	for _, tc := range applicable(cfg, allCases()) {
		if tc.spansHosts() && tc.is(ownWorld) {
			jobs = append(jobs, soloJob(cfg, tc))
		}
	}
	return jobs
}

// runAcrossHosts runs this host's half of a job. Each job has two ports of its own.
func (j job) runAcrossHosts(t *testing.T, number int) {
	if j.transport == mixed {
		j.size = ranksAcross
	}
	if isRank() {
		j.beRank(t)
		return
	}
	root, hubAddress := addressAtRoot(t, 2*number), addressAtRoot(t, 2*number+1)
	if *hostFlag == 0 {
		defer startHub(t, hubAddress, j.size).close()
	}
	if *verbs && j.shared {
		defer checkDeviceWorks(t)()
	}
	j.spawn(t, root, "conformance across hosts", hubAddress, func(rank int) bool { return rank%2 == *hostFlag })
}

// addressAtRoot returns the address of -root, so many ports further up.
func addressAtRoot(t *testing.T, offset int) string {
	host, portText, err := net.SplitHostPort(*rootFlag)
	if err != nil {
		t.Fatal(err)
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		t.Fatal(err)
	}
	return net.JoinHostPort(host, strconv.Itoa(port+offset))
}

const cutTimeout = 8 * time.Second

// TestCutLinks runs on two RoCE hosts at once, each as one rank of several jobs.
func TestCutLinks(t *testing.T) {
	if !*verbs || *hostFlag < 0 || *rootFlag == "" || *cutFlag == "" {
		t.Skip("needs -verbs, -host, -root and -cut, on two hosts")
	}
	var notices transporttest.Log
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&notices, nil)))
	ctx, stop := watch(t, t.Context(), patience())
	defer stop()
	h := cutHost{t, ctx}
	idle, busy := h.init(0, "rdma"), h.init(1, "rdma")

	// Table 7 sends packets to a gateway that does not exist.
	h.ip("neighbour add 198.51.100.1 lladdr 02:00:00:00:00:01 dev "+*cutFlag,
		"route add default via 198.51.100.1 dev "+*cutFlag+" onlink table 7", "rule add table 7")
	message := h.start(busy)
	if *hostFlag == 0 {
		time.Sleep(cutTimeout / 5)
		if _, done, err := message.Test(); done {
			t.Fatalf("a send ended while the link was cut, with error %v", err)
		}
	}
	h.ip("rule delete table 7")
	if err := engine.WaitAll(ctx, message, h.start(idle)); err != nil {
		t.Fatalf("after a short outage: %v", err)
	}

	// A link is idle only once each end has had the answer to the probe behind its last packet.
	time.Sleep(cutTimeout / 5)
	h.ip("rule add ipproto udp table 7") // RoCE is cut, and TCP is not
	cut := time.Now()
	message = h.start(busy)
	fallback := h.init(2, "rdma", "tcp")
	if via := fallback.Transport(1 - *hostFlag); via != "tcp" {
		t.Errorf("without a path for RDMA, the ranks are connected by %q", via)
	}
	h.expectDeath("a cut RDMA path", message, cut)
	if err := fallback.Barrier(ctx); err != nil {
		t.Error(err)
	}
	if err := fallback.Close(ctx); err != nil {
		t.Error(err)
	}

	h.ip("rule add table 7")
	h.expectDeath("a silent host", engine.Irecv[byte](idle, 1-*hostFlag, 0, nil), time.Now())

	h.ip("link set " + *cutFlag + " down")
	for *hostFlag == 0 && !strings.Contains(notices.String(), "RDMA port is down") && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
}

type cutHost struct {
	t   *testing.T
	ctx context.Context
}

// init returns a job in which a message has passed.
func (h cutHost) init(number int, transports ...string) *engine.Comm {
	world, err := engine.Init(h.ctx, engine.WithRank(*hostFlag), engine.WithSize(2), engine.WithRoot(addressAtRoot(h.t, number)),
		engine.WithSecret("cut links"), engine.WithTransport(transports...), engine.WithPeerTimeout(cutTimeout), engine.WithInterfaces(*cutFlag))
	if err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() { _ = world.Close(h.ctx) }) // the peer is dead, and ctx has ended
	if _, err := h.start(world).Wait(h.ctx); err != nil {
		h.t.Fatal(err)
	}
	return world
}

// start starts this host's half of a message from host 0 to host 1.
func (h cutHost) start(world *engine.Comm) engine.Request {
	if *hostFlag == 0 {
		return engine.Issend[byte](world, 1, 0, nil)
	}
	return engine.Irecv[byte](world, 0, 0, nil)
}

// ip changes host 0's network.
func (h cutHost) ip(commands ...string) {
	if *hostFlag != 0 {
		return
	}
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(fmt.Sprintln(strings.Join(commands, "\n")))
	if output, err := ip.CombinedOutput(); err != nil {
		h.t.Fatalf("ip: %v: %s", err, output)
	}
}

// expectDeath leaves a margin, since an emulated host is often not running.
func (h cutHost) expectDeath(cause string, r engine.Request, since time.Time) {
	_, err := r.Wait(h.ctx)
	took := time.Since(since)
	if !errors.As(err, new(*engine.PeerError)) || took < cutTimeout/4 || took > 2*cutTimeout {
		h.t.Errorf("%s should end a request after about %v", cause, cutTimeout)
	}
	h.t.Logf("%s, after %v: %v", cause, took.Round(100*time.Millisecond), err)
}
