package faults

// A rank that is to be struck at an exact point of a protocol is put together as
// engine.Init does it, but with a transport that reports each step of its links.

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/startup/mesh"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/sys/machine"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/shm"
	"github.com/tryst/tryst/tcp"
)

func init() { register(joinStepped{}, arm{}) }

// joinStepped takes the first transport that the settings allow.
type joinStepped struct{}

func (joinStepped) run(ctx context.Context, p *process) error {
	s, err := settings.Load(os.Environ())
	if err != nil {
		return err
	}
	job, err := boot.Join(ctx, s)
	if err != nil {
		return err
	}
	m, err := machine.New()
	if err != nil {
		return err
	}
	memory, err := arena.New()
	if err != nil {
		return err
	}
	e := core.New(core.Config{Rank: job.Rank(), Size: job.Size(), Forced: s.Protocol, Logger: slog.Default(), Machine: m, Memory: memory})
	via := tcp.Open(e.Host(), s.PeerTimeout)
	if s.Transports[0] == "shm" {
		if via, err = shm.Open(e.Host(), memory, job.Size()); err != nil {
			return err
		}
	}
	network, err := mesh.Open(ctx, mesh.Config{
		Job: job, Transports: []transport.Transport{steppedTransport{via, &p.stepper}}, PeerTimeout: s.PeerTimeout, Board: e,
	})
	if err != nil {
		return err
	}
	world, err := e.Start(ctx, network)
	p.world = (*engine.Comm)(world)
	return err
}

// arm has the rank send itself a signal at a step, or at every one if Step is empty.
type arm struct {
	Step   string
	Signal syscall.Signal // 0 disarms
}

func (o arm) run(_ context.Context, p *process) error {
	s := &p.stepper
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arm, s.taken = o, nil
	return nil
}

type stepper struct {
	mu sync.Mutex
	arm
	taken []string
}

func (s *stepper) steps() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken
}

const struck = "struck "

// step counts only the first two of a kind, since a long message is hundreds of like records.
func (s *stepper) step(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(s.taken, name) {
		name += " again"
	}
	if s.Signal == 0 || slices.Contains(s.taken, name) {
		return
	}
	if s.taken = append(s.taken, name); s.Step == "" || s.Step == name {
		fmt.Fprintln(os.Stderr, struck+name)
		// Sent to this very thread, the signal takes effect before the call returns.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), s.Signal) // cannot fail
	}
}

var kindNames = map[wire.Kind]string{
	wire.Short: "Short", wire.Long: "Long", wire.RTS: "RTS", wire.More: "More", wire.Data: "Data", wire.RTR: "RTR",
	wire.CTS: "CTS", wire.Share: "Share", wire.Staged: "Staged", wire.Fetch: "Fetch", wire.Written: "Written", wire.Taken: "Taken",
}

// record makes a step of a record that belongs to a transfer.
func (s *stepper) record(verb string, head []byte) (kind string) {
	kind = kindNames[wire.Kind(head[0])]
	if envelope, _ := wire.ParseEnvelope(head); kind == "" || kind == "Short" && envelope.Tag == cueTag {
		return ""
	}
	if piece, _ := wire.ParsePiece(head); kind == "Data" && piece.Flags&wire.Last != 0 {
		kind = "the last Data"
	}
	s.step(verb + " " + kind)
	return kind
}

type steppedTransport struct {
	transport.Transport
	stepper *stepper
}

func (t steppedTransport) Join(conn net.Conn, peer int) (transport.Link, error) {
	t.stepper.step("before joining")
	link, err := t.Transport.Join(conn, peer)
	if err != nil {
		return nil, err
	}
	t.stepper.step("after joining")
	return &steppedLink{Link: link, stepper: t.stepper}, nil
}

type steppedLink struct {
	transport.Link
	stepper   *stepper
	unflushed string
}

func (l *steppedLink) Start(r transport.Receiver) error {
	l.stepper.step("before greeting")
	return l.Link.Start(steppedReceiver{r, l.stepper})
}

func (l *steppedLink) Send(head, body []byte) bool {
	kind := l.stepper.record("sending", head)
	sent := l.Link.Send(head, body)
	if sent && kind != "" {
		l.unflushed = kind
	}
	return sent
}

func (l *steppedLink) Flush() {
	l.Link.Flush()
	if kind := l.unflushed; kind != "" {
		l.unflushed = ""
		l.stepper.step("flushed " + kind)
	}
}

func (l *steppedLink) Move(m *transport.Move) transport.Outcome {
	outcome := l.Link.Move(m)
	if outcome == transport.Advanced || outcome == transport.Finished {
		l.stepper.step("moved " + m.Mover)
	}
	return outcome
}

type steppedReceiver struct {
	transport.Receiver
	stepper *stepper
}

func (r steppedReceiver) Deliver(record []byte) bool {
	r.stepper.record("taking", record)
	return r.Receiver.Deliver(record)
}

func (r steppedReceiver) Land(start []byte, size int) []byte {
	r.stepper.record("taking", start)
	return r.Receiver.Land(start, size)
}
