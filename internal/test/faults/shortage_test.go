package faults

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/startup/mesh"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/sys/machine"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/shm"
	"github.com/tryst/tryst/tcp"
)

func init() { register(hogFiles{}, releaseFiles{}, recvBriefly{}) }

const (
	ownShortageNotice  = "a shortage keeps this rank from connecting"
	peerShortageNotice = "a rank is alive, but cannot connect yet"
)

// hogged is what hogFiles holds in a rank's process.
var hogged struct {
	sync.Mutex
	files []*os.File
}

// hogFiles lowers the rank's limit, and takes all of its descriptors but a few.
type hogFiles struct{ Free int }

func (o hogFiles) run(context.Context, *process) error {
	hogged.Lock()
	defer hogged.Unlock()
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 128, Max: 128}); err != nil {
		return err
	}
	for {
		file, err := os.Open(os.DevNull)
		if errors.Is(err, unix.EMFILE) {
			return closeHogged(o.Free)
		}
		if err != nil {
			return err
		}
		hogged.files = append(hogged.files, file)
	}
}

type releaseFiles struct{}

func (releaseFiles) run(context.Context, *process) error {
	hogged.Lock()
	defer hogged.Unlock()
	return closeHogged(len(hogged.files))
}

func closeHogged(count int) (err error) {
	for _, file := range hogged.files[:count] {
		err = errors.Join(err, file.Close())
	}
	hogged.files = hogged.files[count:]
	return err
}

// recvBriefly succeeds if its receive is still waiting when its context ends.
type recvBriefly struct{ From int }

func (o recvBriefly) run(ctx context.Context, p *process) error {
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	err := recv{o.From, small}.run(ctx, p)
	if errors.Is(err, engine.ErrCanceled) {
		return nil
	}
	return fmt.Errorf("the receive was not cancelled: %w", err)
}

// nobodyIsLost checks that no rank has heard of a death or given up on a peer.
func (j *job) nobodyIsLost() {
	j.t.Helper()
	for i, report := range succeed(j.each(look{})...) {
		if report.Stats.Counters["peers.failed"] > 0 || strings.Contains(report.Log, "cannot be reached") {
			j.t.Errorf("rank %d has lost a peer: %s", i, report.Log)
		}
	}
}

// With no descriptor free the dial or the accept fails, and with each one more a later step:
// over shm, receiving either of the peer's files and then keeping the socket.
func TestDescriptorsRunOutAtEachStep(t *testing.T) {
	// In a job of 16, these have no link to rank 8. The lower of a pair leads, so there are both.
	strangers := [][]int{{1, 11}, {2, 13}, {3, 14}, {5, 15}}
	for want, allowed := range map[string]string{"shm": "shm,tcp", "tcp": "tcp"} {
		for _, side := range some("dials", "accepts") {
			t.Run(want+"/"+side, func(t *testing.T) {
				j := localJob(t, 16, "TRYST_TRANSPORT="+allowed).join()
				short := j.ranks[8]
				for free, numbers := range strangers {
					for _, number := range numbers {
						from, to := short, j.ranks[number]
						if side == "accepts" {
							from, to = to, from
						}
						from.reaches(to, "")
						short.do(hogFiles{free})
						sending := from.start(send{to.number, small})
						time.Sleep(40 * time.Millisecond) // for a few attempts to fail
						short.do(releaseFiles{})
						succeed(to.start(recv{from.number, small}), sending)
						from.reaches(to, want)
					}
				}
				j.nobodyIsLost()
			})
		}
	}
}

func TestLastingShortageIsAWait(t *testing.T) {
	for _, c := range some([]struct {
		name         string
		dialler      bool // is the short one
		free         int
		otherNotices int
	}{{"dialling", true, 0, 0}, {"accepting", false, 0, 0}, {"joining", false, 2, 1}}...) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			j := localJob(t, lazySize).join()
			from, to := j.ranks[0], j.ranks[stranger]
			short, other := to, from
			if c.dialler {
				short, other = from, to
			}
			before := short.do(hogFiles{c.free}).CPU + other.do(look{}).CPU
			from.do(recvBriefly{to.number})
			sending := from.start(send{to.number, small})
			short.awaitSaying(ownShortageNotice)
			if c.otherNotices > 0 {
				other.awaitSaying("is short of file descriptors")
			}
			time.Sleep(time.Second) // for a notice to repeat
			if used := short.do(look{}).CPU + other.do(look{}).CPU - before; used > 500*time.Millisecond {
				t.Errorf("the wait took %v of CPU time", used)
			}
			exchange(short, j.ranks[short.number+1], small)

			short.do(releaseFiles{})
			succeed(to.start(recv{from.number, small}), sending)
			from.reaches(to, "shm")
			own, remedies, others := short.notices(ownShortageNotice), short.notices("ulimit -n"), other.notices(peerShortageNotice)
			if own != 1 || remedies != 1 || others != c.otherNotices {
				t.Errorf("%d notices, %d remedies, and %d notices on the other rank", own, remedies, others)
			}
			j.nobodyIsLost()
			j.finish()
		})
	}
}

// A seccomp filter is for good, so these shortages never pass.
func TestKernelTablesAreFull(t *testing.T) {
	for remedy, fault := range map[string]forbid{
		"fs.epoll.max_user_watches": {Call: unix.SYS_EPOLL_CTL, Errno: unix.ENOSPC},
		"descriptors in flight":     {Call: unix.SYS_SENDMSG, Errno: unix.ETOOMANYREFS},
		"vm.max_map_count":          {Call: unix.SYS_FCNTL, Errno: unix.ENOMEM},
	} {
		t.Run(remedy, func(t *testing.T) {
			t.Parallel()
			j := localJob(t, lazySize).join()
			from, short := j.ranks[0], j.ranks[stranger]
			short.do(fault)
			sending := from.start(send{short.number, small})
			short.awaitSaying(remedy)
			from.reaches(short, "")
			j.nobodyIsLost()
			short.kill()
			sending.loses(short)
		})
	}
}

func TestDeathIsNoticedWithNoDescriptorFree(t *testing.T) {
	j := localJob(t, lazySize).join()
	short, dead := j.ranks[0], j.ranks[stranger]
	short.do(hogFiles{})
	short.do(recvBriefly{dead.number})
	sending := short.start(send{dead.number, small})
	dead.kill()
	sending.loses(dead)
}

func TestPortsRunOut(t *testing.T) {
	t.Parallel()
	near, far, _ := twoHosts(t)
	j, dialler, acceptor := lazyPair(t, near, far)
	const portRange = "/proc/sys/net/ipv4/ip_local_port_range"
	var onlyPort net.Listener
	ok(t, near.do(func() (err error) {
		onlyPort, err = net.Listen("tcp", ":7001")
		return err
	}))
	defer onlyPort.Close()
	near.sh("echo 7001 7001 >%s", portRange)
	sending := dialler.start(send{acceptor.number, small})
	dialler.awaitSaying("ip_local_port_range")
	near.sh("echo 7001 7100 >%s", portRange)
	succeed(acceptor.start(recv{dialler.number, small}), sending)
	j.nobodyIsLost()
}

func TestInitFailsWithItsOwnShortage(t *testing.T) {
	const enough = 16
	for number := range 2 {
		for free := range enough + 1 {
			if brief() && free%4 != 0 {
				continue
			}
			t.Run(fmt.Sprintf("rank %d/%d free", number, free), func(t *testing.T) {
				t.Parallel()
				j := localJob(t, 2)
				short, other := j.ranks[number], j.ranks[1-number]
				short.do(hogFiles{free})
				other.start(join{})
				report := short.start(join{}).wait()
				switch {
				case report.Error == "" && free > 0:
					short.reaches(other, "shm")
				case report.Lost != nil || !strings.Contains(report.Error, unix.EMFILE.Error()) || free == enough:
					t.Errorf("got %q", report.Error)
				}
			})
		}
	}
}

// A crampedMachine's epoll has no room for the next few descriptors, once it has taken some.
type crampedMachine struct {
	*machine.Machine
	room, refusals int
	refused        *atomic.Int32
}

func (m *crampedMachine) Watch(fd int, events uint32, ready func()) error {
	m.room--
	if m.room >= 0 || m.refusals == 0 {
		return m.Machine.Watch(fd, events, ready)
	}
	m.refusals--
	m.refused.Add(1)
	return unix.ENOSPC
}

// startCramped puts a rank together as engine.Init does.
func startCramped(t *testing.T, job boot.Job, name string, m *crampedMachine) (*engine.Comm, error) {
	memory, err := arena.New()
	if err != nil {
		return nil, err
	}
	e := core.New(core.Config{Rank: job.Rank(), Size: job.Size(), Logger: slog.Default(), Machine: m, Memory: memory})
	via := tcp.Open(e.Host(), time.Hour)
	if name == "shm" {
		if via, err = shm.Open(e.Host(), memory, job.Size()); err != nil {
			return nil, err
		}
	}
	network, err := mesh.Open(t.Context(), mesh.Config{Job: job, Transports: []transport.Transport{via}, Board: e})
	if err != nil {
		return nil, err
	}
	world, err := e.Start(t.Context(), meshAndTransport{network, via})
	return (*engine.Comm)(world), err
}

type meshAndTransport struct {
	*mesh.Mesh
	via transport.Transport
}

func (n meshAndTransport) Close() error { return errors.Join(n.Mesh.Close(), n.via.Close()) }

func TestLinkStartsOnceEpollHasRoom(t *testing.T) {
	// A TCP link watches the silence timer, and then its socket.
	for _, c := range []struct {
		via  string
		room int
	}{{"shm", 0}, {"tcp", 0}, {"tcp", 1}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			var refused atomic.Int32
			var ranks sync.WaitGroup
			for _, job := range boot.InProcess(2) {
				m, err := machine.New()
				ok(t, err)
				ranks.Go(func() {
					world, err := startCramped(t, job, c.via, &crampedMachine{m, c.room, 1 + 3*job.Rank(), &refused})
					if err == nil {
						err = swap{1 - job.Rank(), large}.run(t.Context(), &process{world: world})
					}
					if err := errors.Join(err, world.Close(t.Context())); err != nil {
						t.Errorf("rank %d: %v", job.Rank(), err)
					}
				})
			}
			ranks.Wait()
			if got := refused.Load(); got != 5 {
				t.Errorf("epoll refused %d times", got)
			}
		})
	}
}
