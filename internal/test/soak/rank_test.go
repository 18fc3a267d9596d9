package soak

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
)

// A rank is one process of a job. It ends by leave or by fault, which both exit.
type rank struct {
	*plan
	ledger *ledger
	me     int
	entry  *rankEntry
	fate   fate
	comms  []*engine.Comm // by group; nil for those that it is not in
	close  func()         // closes the world once, and returns when that is done

	// These hold the requests that have been started, by step.
	sending   map[int][]*outflow
	receiving map[int][]*inflow
}

func playRank(p *plan, l *ledger, me int) {
	r := &rank{
		plan: p, ledger: l, me: me, entry: &l.ranks[me], fate: p.fates[me],
		sending: map[int][]*outflow{}, receiving: map[int][]*inflow{},
	}
	slog.SetDefault(slog.New(logChecker{slog.NewTextHandler(os.Stderr, nil), r}))
	r.close = sync.OnceFunc(r.closeWorld)
	r.join()
	r.meetFate()
	for index := range r.steps {
		r.entry.step.Store(int32(index))
		r.play(index)
	}
	r.entry.step.Store(int32(len(r.steps)))
	if r.fate.ending == isKilled && !r.entry.dying.Load() {
		r.arrangeKill()
	}
	r.leave()
}

func (r *rank) join() {
	ctx := context.Background()
	world, err := engine.Init(ctx)
	r.must(err)
	r.comms = make([]*engine.Comm, len(r.groups))
	r.comms[worldGroup] = world
	r.comms[duplicateGroup], err = world.Dup(ctx)
	r.must(err)
	for g := firstPart; g < len(r.groups); g++ {
		if key := slices.Index(r.groups[g], r.me); key >= 0 {
			r.comms[g], err = world.Split(ctx, g, key)
			r.must(err)
		}
	}
	r.entry.ready.Store(true)

	// A job does not recover from a death while it starts, but must bear an early Close.
	if r.fate.ending.isDeath() || len(r.fate.stops) > 0 {
		for other := range r.ledger.ranks {
			for !r.ledger.ranks[other].ready.Load() {
				time.Sleep(time.Millisecond)
			}
		}
	}
}

// called counts a send or a receive, whatever its outcome.
func (r *rank) called() {
	r.entry.calls.Add(1)
	r.meetFate()
}

func (r *rank) meetFate() {
	calls := int(r.entry.calls.Load())
	for _, stop := range r.fate.stops {
		if stop.calls == calls {
			r.entry.stops.Add(1)
			r.must(signalAfter(stop.delay, unix.SIGSTOP))
		}
	}
	if calls != r.fate.at.calls {
		return
	}
	switch r.fate.ending {
	case closes, exits:
		r.leave()
	case closesBeside:
		time.AfterFunc(r.fate.at.delay, r.close)
	case isKilled:
		r.arrangeKill()
	}
}

func (r *rank) arrangeKill() {
	r.entry.dying.Store(true)
	r.must(signalAfter(r.fate.at.delay, unix.SIGKILL))
}

// signalAfter has the kernel signal this process. Its timer interrupts any
// instruction, whereas another thread or process mostly gets to run when this one waits.
func signalAfter(delay time.Duration, signal unix.Signal) error {
	event := struct { // struct sigevent, in which a notify of 0 is SIGEV_SIGNAL
		value          uint64
		signal, notify int32
		_              [48]byte
	}{signal: int32(signal)}
	var timer int32
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer)))
	if errno != 0 {
		return os.NewSyscallError("timer_create", errno)
	}
	when := unix.ItimerSpec{Value: unix.NsecToTimespec(delay.Nanoseconds())}
	_, _, errno = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), 0, uintptr(unsafe.Pointer(&when)), 0, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("timer_settime", errno)
	}
	return nil
}

// leave ends the process. A rank that awaits its kill closes, so the kill may fall within Close.
func (r *rank) leave() {
	for _, flows := range r.sending {
		for _, out := range flows {
			r.noteCompleted(out)
		}
	}
	if r.fate.ending == exits {
		r.entry.dying.Store(true)
	} else {
		r.close()
	}
	os.Exit(0)
}

func (r *rank) closeWorld() {
	r.checkFailed()
	r.entry.closing.Store(true)
	if err := r.comms[worldGroup].Close(context.Background()); err != nil {
		r.fault("Close: %v", err)
	}
	r.entry.closed.Store(true)
}

func (r *rank) fault(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "FAULT in %s: %s\n", r.describe(int(r.entry.step.Load())), fmt.Sprintf(format, args...))
	r.entry.dying.Store(true) // Its peers are right to report this death.
	os.Exit(1)
}

func (r *rank) must(err error) {
	r.leaveIfClosed(err)
	if err != nil {
		r.fault("%v", err)
	}
}

// leaveIfClosed follows the goroutine that has closed the world.
func (r *rank) leaveIfClosed(err error) {
	if errors.Is(err, engine.ErrClosed) && r.entry.closing.Load() {
		r.leave()
	}
}

// wrongBytes is a fault, unless Close has since discarded the memory of Alloc.
func (r *rank) wrongBytes(format string, args ...any) {
	if r.entry.closing.Load() {
		r.leave()
	}
	r.fault(format, args...)
}

// blamed returns the rank that a failed call names, which must have left as the error says.
// A death that nobody saw may pass for an exit, but never the reverse.
func (r *rank) blamed(s *step, err error) int {
	r.leaveIfClosed(err)
	var gone *engine.PeerError
	if !errors.As(err, &gone) || gone.Rank < 0 || gone.Rank >= len(r.groups[s.group]) {
		r.fault("the error names no peer: %v", err)
	}
	peer := r.groups[s.group][gone.Rank]
	if !r.ledger.ranks[peer].leaving() {
		r.fault("rank %d has not left, but: %v", peer, err)
	}
	if !gone.Exited {
		r.checkDead(peer, err.Error())
	}
	return peer
}

// checkBlames checks the error of a call that names a peer.
func (r *rank) checkBlames(s *step, peer int, err error) {
	if r.blamed(s, err) != peer {
		r.fault("a call that names rank %d blames another: %v", peer, err)
	}
}

func (r *rank) checkDead(peer int, claim string) {
	if entry := &r.ledger.ranks[peer]; !entry.dying.Load() {
		r.fault("rank %d has not died (it has called Close: %t), but: %s", peer, entry.closing.Load(), claim)
	}
}

func (r *rank) checkFailed() {
	for _, peer := range r.comms[worldGroup].Failed() {
		r.checkDead(peer, "Failed lists it")
	}
}

// A logChecker holds the engine's warnings to the ledger: only the dead are worth one.
type logChecker struct {
	slog.Handler
	rank *rank
}

func (c logChecker) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logChecker{c.Handler.WithAttrs(attrs), c.rank}
}

func (c logChecker) Handle(ctx context.Context, record slog.Record) error {
	err := c.Handler.Handle(ctx, record)
	if strings.Contains(record.Message, "this rank has been reported dead") {
		c.rank.checkDead(c.rank.me, record.Message)
	}
	if strings.Contains(record.Message, "has died") || strings.Contains(record.Message, "cannot be reached") {
		for attr := range record.Attrs {
			if attr.Key == "peer" {
				c.rank.checkDead(int(attr.Value.Int64()), "the log says that "+record.Message)
			}
		}
	}
	return err
}

func (r *rank) fallBehind(l lag) {
	if l.rank != r.me {
		return
	}
	if !l.computes {
		time.Sleep(l.duration)
		return
	}
	for start := time.Now(); time.Since(start) < l.duration; {
		runtime.KeepAlive(fill(make([]byte, blockSize), 0))
	}
}
