package soak

import (
	"errors"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
)

// A ledger is a file that the test and all ranks map, so a rank's entries survive
// its end. An intention is entered before it is acted on, and a result after it is
// known. So whoever sees a rank gone also sees why, and no send counts too early.
type ledger struct {
	ranks    []rankEntry
	messages []messageEntry
	mapping  []byte
}

// A rankEntry is written only by its rank.
type rankEntry struct {
	ready   atomic.Bool // It has made its communicators.
	closing atomic.Bool // It is about to call Close, or has.
	closed  atomic.Bool // Close has returned nil.
	dying   atomic.Bool // It is about to exit without Close or to be killed, or has been.
	step    atomic.Int32
	calls   atomic.Int32
	stops   atomic.Int32 // how often it has arranged to be stopped
}

func (e *rankEntry) leaving() bool { return e.closing.Load() || e.dying.Load() }

type messageEntry struct {
	completed atomic.Bool // The send has succeeded.
	receipt   atomic.Int32
}

// A receipt is what a message's receiver has made of it.
const (
	unasked = iota
	arrived
	failed  // It never came, and a receive gave a *PeerError.
	skipped // A later message came in its place, with no error.
)

// openLedger maps the file, which it creates if need be.
func openLedger(path string, p *plan) (*ledger, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	split := len(engine.Bytes(make([]rankEntry, len(p.fates))))
	size := split + p.messages*len(engine.Bytes(make([]messageEntry, 1)))
	if err := file.Truncate(int64(size)); err != nil {
		return nil, err
	}
	mapping, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	ranks, ranksErr := engine.View[rankEntry](mapping[:split])
	messages, messagesErr := engine.View[messageEntry](mapping[split:])
	return &ledger{ranks, messages, mapping}, errors.Join(ranksErr, messagesErr)
}

func (l *ledger) close() error { return unix.Munmap(l.mapping) }
