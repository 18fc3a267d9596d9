package budget

import (
	"math"

	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/selector"
)

// A process has any number of connections, so their bytes cannot be divided evenly. Each sender starts
// with a narrow window, and borrows the rest of a full one from a Pool while it has traffic. When the
// pool runs short, all senders are asked to release the credit that they have not used, and the bytes
// of received messages go to those that wait for a full window instead of back to their senders.
const (
	narrowWindow = 32 << 10
	poolBytes    = 256 << 20
	// poolTakeover bounds the long messages that are taken over, unreceived, from senders that close.
	poolTakeover = 256 << 20

	// The records that wait for room in a connection's link may take baseBacklog bytes, and more for
	// each thing of this process's own that can add one.
	baseBacklog    = 256 << 10
	controlBacklog = 256
)

// A Pool is the budget that the connections of one engine share.
type Pool struct {
	full            int // It is the size of a full window.
	lent, takenOver int
	open, opened    int
	borrowers       list.List[*Window] // They may have credit to release, and have not been asked to.
	waiting         list.List[*Window] // They want a full window.
}

// NewPool returns a Pool, and the limits of the engine whose connections share it.
func NewPool() (*Pool, Limits) {
	const anyNumber, share = 1 << 20, 256
	limits := New(anyNumber, 0, 0)
	limits.Initial, limits.Share, limits.BatchEnvelopes = narrowWindow, share, share/4
	return &Pool{full: limits.Window}, limits
}

// Count adds the counters of a Pool, which may be nil.
func (p *Pool) Count(counters map[string]uint64) {
	if p != nil {
		counters["connections.open"], counters["connections.total"] = uint64(p.open), uint64(p.opened)
		counters["connections.lent_bytes"] = uint64(p.lent + p.takenOver)
	}
}

// A Sender is the far end of a Window.
type Sender interface {
	// Grant gives it more credit.
	Grant(bytes int)
	// Recall asks it to release the credit that it has beyond a narrow window.
	Recall()
}

// A Window is a receiver's account of the bytes that one sender may have unreceived. Those are the
// sender's credit, its messages on their way or held, and the credit that is owed to it. It must not be copied.
type Window struct {
	Size  int
	Batch int // Credit goes back once so many bytes are owed.

	pool              *Pool // It is nil if Size never changes.
	sender            Sender
	borrower, waiting list.Node[*Window]
	ended             bool
}

// Open begins the account. With no pool, the window is always full.
func (w *Window) Open(limits *Limits, pool *Pool, sender Sender) {
	w.Size, w.Batch = limits.Window, limits.BatchBytes
	if pool != nil {
		w.pool, w.sender, w.borrower.Value, w.waiting.Value = pool, sender, w, w
		w.Size, w.Batch = narrowWindow, narrowWindow/4
		pool.open++
		pool.opened++
	}
}

func (w *Window) resize(bytes int) {
	w.pool.lent += bytes
	w.Size += bytes
	w.Batch = w.Size / 4
}

// Offer makes the window full if that takes nothing from others, and reports whether it is.
func (w *Window) Offer() bool {
	p := w.pool
	if p == nil {
		return true
	}
	more := p.full - w.Size
	if p.lent+more > poolBytes {
		return false
	}
	w.waiting.Remove()
	if !w.borrower.Listed() {
		p.borrowers.Push(&w.borrower)
	}
	if more > 0 {
		w.resize(more)
		w.sender.Grant(more)
	}
	return true
}

// Want says that the sender has a use for a full window, which it gets now or once others have released enough.
func (w *Window) Want() {
	if w.ended || w.Offer() {
		return
	}
	if !w.waiting.Listed() {
		w.pool.waiting.Push(&w.waiting)
	}
	for w.pool.borrowers.Len() > 0 {
		w.pool.borrowers.Pop().sender.Recall()
	}
}

// Repay takes bytes that have been received, and returns those of them that go back to the sender as credit.
func (w *Window) Repay(bytes int) int {
	if w.pool != nil && (w.ended || w.pool.waiting.Len() > 0 && !w.waiting.Listed()) {
		return w.Release(bytes)
	}
	w.Want()
	return bytes
}

// Release narrows the window by bytes that its sender will not get back, and returns those that it cannot do without.
func (w *Window) Release(bytes int) (kept int) {
	if w.pool == nil {
		return bytes
	}
	released := max(0, min(bytes, w.Size-narrowWindow))
	w.resize(-released)
	for waiting := &w.pool.waiting; waiting.Len() > 0; {
		if !waiting.First().Value.Offer() {
			break
		}
	}
	return bytes - released
}

// End follows the sender's last message. The window keeps only the bytes that are still held.
func (w *Window) End(held int) {
	w.ended = true
	w.borrower.Remove()
	w.waiting.Remove()
	w.Release(w.Size - held)
}

// Close ends the account, of which nothing is held.
func (w *Window) Close() {
	w.End(0)
	if w.pool != nil {
		w.pool.open--
	}
}

// TakeOver accounts for a long message that is taken over from a sender that closes, or with a negative
// length for the end of one. It reports false, having done nothing, if the pool has no room.
func (w *Window) TakeOver(length int) bool {
	if w.pool == nil {
		return true
	}
	if length > poolTakeover-w.pool.takenOver {
		return false
	}
	w.pool.takenOver += length
	return true
}

// Backlog returns the bytes of records that may wait for room in the link to the sender, while this process
// has so many sends to it pending, and so many other things that can each add a control record or two. A
// sender that goes past that keeps asking without reading the answers. Ranks are trusted not to.
func (w *Window) Backlog(sends, others int) int {
	if w.pool == nil {
		return math.MaxInt
	}
	return baseBacklog + sends*selector.SmallLimit + (sends+others)*controlBacklog
}
