package mesh

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/test/skip"
	"github.com/tryst/tryst/internal/transport"
)

const (
	roleVariable = "MESH_TEST_ROLE"
	shortTimeout = 300 * time.Millisecond
)

// A pipeJob is one of two ranks that trade cards as lines.
type pipeJob struct {
	boot.Job
	rank    int
	oneHost bool
	in      io.Reader
	out     io.Writer
	other   string
}

func (j *pipeJob) Rank() int                                 { return j.rank }
func (j *pipeJob) Size() int                                 { return 2 }
func (j *pipeJob) Secret() []byte                            { return []byte("secret") }
func (j *pipeJob) OneHost() bool                             { return j.oneHost }
func (j *pipeJob) Card(context.Context, int) (string, error) { return j.other, nil }

func (j *pipeJob) Exchange(_ context.Context, card string) (err error) {
	if _, err = fmt.Fprintln(j.out, card); err == nil {
		j.other, err = bufio.NewReader(j.in).ReadString('\n')
	}
	return err
}

// spare is a second transport that needs TCP, which a silent host must not be waited for again.
func spare() *fake { return &fake{name: "spare", network: "tcp"} }

// runPeer is rank 1, until its input ends. Given an argument, it is on a host of its own.
func runPeer() {
	job := &pipeJob{rank: 1, oneHost: len(os.Args) == 1, in: os.Stdin, out: os.Stdout}
	if !job.oneHost {
		if err := shell(os.Args[1]); err != nil {
			log.Fatal(err)
		}
	}
	config := Config{Job: job, Board: newNode(1), PeerTimeout: shortTimeout, Transports: []transport.Transport{shm(), tcp(), spare()}}
	if _, err := Open(context.Background(), config); err != nil {
		log.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	syscall.Exit(0)
}

func shell(script string) error {
	if output, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", script, err, output)
	}
	return nil
}

// startPeer returns rank 0 of a job whose rank 1 is a process.
func startPeer(t *testing.T, peer *exec.Cmd, fakes ...*fake) *node {
	peer.Env, peer.Stderr = append(os.Environ(), roleVariable+"=peer"), os.Stderr
	in, _ := peer.StdoutPipe()
	out, _ := peer.StdinPipe()
	if err := peer.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = peer.Process.Kill()
		_ = peer.Wait()
	})
	// Waiting for its card first gives it time to set up the network.
	card, err := bufio.NewReader(in).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	n := newNode(0)
	if n.open(t, &pipeJob{oneHost: len(peer.Args) == 1, in: strings.NewReader(card), out: out}, shortTimeout, fakes...); t.Failed() {
		t.FailNow()
	}
	return n
}

func stop(t *testing.T, peer *exec.Cmd) {
	_ = peer.Process.Signal(syscall.SIGSTOP)
	if _, err := syscall.Wait4(peer.Process.Pid, nil, syscall.WUNTRACED, nil); err != nil {
		t.Fatal(err)
	}
}

func TestStoppedPeerIsAliveAndKilledOneIsNot(t *testing.T) {
	for _, next := range []syscall.Signal{syscall.SIGCONT, syscall.SIGKILL} {
		for _, via := range []*fake{shm(), tcp()} {
			t.Run(via.name+" "+next.String(), func(t *testing.T) {
				t.Parallel()
				peer := exec.Command(os.Args[0])
				n := startPeer(t, peer, via)
				stop(t, peer)
				n.Connect(1)
				if time.Sleep(2 * shortTimeout); len(n.outcomes) > 0 {
					t.Fatalf("while it was stopped: %+v", <-n.outcomes)
				}
				if _ = peer.Process.Signal(next); next == syscall.SIGCONT {
					n.wantLink(t, via.name)
				} else {
					n.wantUnreachable(t, via.name+": ")
				}
			})
		}
	}
}

// isolated reruns the test in a network namespace of its own, and reports
// whether this is that run.
func isolated(t *testing.T) bool {
	if os.Getenv(roleVariable) == "isolated" {
		return true
	}
	skip.WithoutPrograms(t, "iproute2", "ip")
	unshare := []string{"unshare", "--net", "--map-root-user"}
	if err := shell(strings.Join(unshare, " ") + " ip link add near type veth peer name far"); err != nil {
		t.Skipf("cannot make a network: %v", err)
	}
	cmd := exec.Command(unshare[0], append(unshare[1:], os.Args[0], "-test.timeout=1m", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), roleVariable+"=isolated")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

// startRemotePeer joins two hosts by a link. Both have the address 172.17.0.1,
// and the peer has another that swallows packets.
func startRemotePeer(t *testing.T) *node {
	const bridge = "ip link set lo up; ip addr add 172.17.0.1/32 dev lo; "
	if err := shell(bridge); err != nil {
		t.Fatal(err)
	}
	peer := exec.Command(os.Args[0], fmt.Sprintf(bridge+`
		ip addr add 198.51.100.2/32 dev lo
		ip link add far type veth peer name near netns %[1]d
		ip addr add 192.0.2.2/24 dev far; ip link set far up
		nsenter -t %[1]d -n sh -ec 'ip addr add 192.0.2.1/24 dev near; ip link set near up
			ip route add 198.51.100.2 dev near; ip neigh add 198.51.100.2 lladdr 02:00:00:00:00:01 dev near'`, os.Getpid()))
	peer.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	return startPeer(t, peer, shm(), tcp(), spare())
}

const dropPackets = "ip neigh replace 192.0.2.2 lladdr 02:00:00:00:00:01 dev near"

func TestHostsConnectOverTheWorkingLink(t *testing.T) {
	if isolated(t) {
		n := startRemotePeer(t)
		n.Connect(1)
		n.wantLink(t, "tcp")
	}
}

func TestSilentHostIsUnreachable(t *testing.T) {
	if isolated(t) {
		n := startRemotePeer(t)
		if err := shell(dropPackets); err != nil {
			t.Fatal(err)
		}
		n.Connect(1)
		if err := n.wantUnreachable(t, "192.0.2.2", "silent for"); strings.Contains(err, "spare") {
			t.Errorf("it waited twice: %s", err)
		}
	}
}

func TestHostFallsSilentWhileJoining(t *testing.T) {
	if isolated(t) {
		n := startRemotePeer(t)
		n.config.Transports[1].(*fake).before = func() error { return shell(dropPackets) }
		n.Connect(1)
		n.wantUnreachable(t, "silent for")
	}
}
