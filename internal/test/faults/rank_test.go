package faults

// This file is a rank's side: the orders that most tests give.

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/rpc"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
)

// An order is something for a rank to do. Each runs in a goroutine of its own.
type order interface {
	run(ctx context.Context, p *process) error
}

func register(orders ...order) {
	for _, o := range orders {
		gob.Register(o)
	}
}

func init() { register(join{}, leave{}, look{}, send{}, recv{}, swap{}) }

// An Envelope carries an order.
type Envelope struct{ Order order }

// A Report is an order's outcome, and the rank's state after it.
type Report struct {
	Error      string
	Lost       *Loss // if the error is a *PeerError
	Stats      engine.Stats
	Transports []string
	Log        string
	Steps      []string // since it was armed
	CPU        time.Duration
}

// A Loss is what a *PeerError says.
type Loss struct {
	Rank   int
	Exited bool
}

// A process is a rank, as it sees itself.
type process struct {
	world   *engine.Comm // set by the first order
	log     transcript
	stepper stepper
	cancel  atomic.Pointer[context.CancelFunc] // of the last transfer
	giant   []byte
}

func beRank() error {
	p := new(process)
	slog.SetDefault(slog.New(slog.NewTextHandler(io.MultiWriter(&p.log, os.Stderr), nil)))
	server := rpc.NewServer()
	if err := server.RegisterName("Rank", p); err != nil {
		return err
	}
	server.ServeConn(pipes{os.Stdin, os.Stdout})
	return nil
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

func (p *process) Obey(e Envelope, r *Report) error {
	if err := e.Order.run(context.Background(), p); err != nil {
		r.Error = err.Error()
		if lost, ok := errors.AsType[*engine.PeerError](err); ok {
			r.Lost = &Loss{lost.Rank, lost.Exited}
		}
	}
	var usage unix.Rusage
	err := unix.Getrusage(unix.RUSAGE_SELF, &usage)
	r.CPU = time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	r.Stats, r.Log, r.Steps = p.world.Stats(), p.log.String(), p.stepper.steps()
	for rank := range p.world.Size() {
		r.Transports = append(r.Transports, p.world.Transport(rank))
	}
	return err
}

// A transcript is text that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

type join struct{}

func (join) run(ctx context.Context, p *process) (err error) {
	p.world, err = engine.Init(ctx)
	return err
}

type leave struct{}

func (leave) run(ctx context.Context, p *process) error { return p.world.Close(ctx) }

// look only fetches a report.
type look struct{}

func (look) run(context.Context, *process) error { return nil }

const (
	small = 100
	large = 1<<20 + 200<<10 // more than one step of a copy
)

// message returns bytes that depend on the sender and on their place.
func message(from, size int) []byte {
	const period = 65521 // a prime, so that no misplaced piece looks right
	noise := make([]byte, min(size, period))
	_, _ = rand.NewChaCha8([32]byte{byte(from)}).Read(noise) // never fails
	return bytes.Repeat(noise, size/period+1)[:size]
}

func verify(got []byte, status engine.Status, from int) error {
	if status.Source != from || status.Count != len(got) || !bytes.Equal(got, message(from, len(got))) {
		return fmt.Errorf("%+v is not rank %d's message of %d bytes, or the bytes are wrong", status, from, len(got))
	}
	return nil
}

type send struct{ To, Size int }

func (o send) run(ctx context.Context, p *process) error {
	return engine.Ssend(ctx, p.world, o.To, 0, message(p.world.Rank(), o.Size))
}

type recv struct{ From, Size int }

func (o recv) run(ctx context.Context, p *process) error {
	buf := make([]byte, o.Size)
	status, err := engine.Recv(ctx, p.world, o.From, 0, buf)
	if err != nil {
		return err
	}
	return verify(buf, status, o.From)
}

// swap sends and receives at once, on a tag of its own.
type swap struct{ With, Size int }

func (o swap) run(ctx context.Context, p *process) error {
	const tag = 1
	buf := make([]byte, o.Size)
	status, err := engine.Sendrecv(ctx, p.world, o.With, tag, message(p.world.Rank(), o.Size), o.With, tag, buf)
	if err != nil {
		return err
	}
	return verify(buf, status, o.With)
}
