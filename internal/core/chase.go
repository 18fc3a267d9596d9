package core

import (
	"context"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
)

// Were nothing buffered, a blocking send would wait for its receive, and so for the
// blocking sends that the receiving goroutine made first. If such waits form a cycle,
// the program works only while its messages are buffered. A chase follows them from rank
// to rank, looking for the send that it began with. Sends behave as they always do, so
// what it finds is a notice and not an error.

const (
	remembered   = 64 // sends, and notes
	maxBranches  = 8  // earlier sends that one receive's chases start at; chases that wait at a note
	eagerChases  = 16 // of one line's receives all start chases, and later ever fewer
	maxReports   = 256
	stuckTimeout = time.Second
	// chaseTime is how long after its last chase a closing rank stays for those of others.
	chaseTime = 10 * time.Millisecond
)

// A checker is a rank's recent past.
type checker struct {
	sent     uint64
	sends    []*pastSend // the latest first
	notes    []*note     // likewise
	receives map[string]uint64
	reported map[[2]string]bool
	chased   time.Duration // when it last sent a chase; 0 if never
}

func newChecker() *checker {
	return &checker{receives: map[string]uint64{}, reported: map[[2]string]bool{}}
}

func remember[T any](latest []T, v T) []T {
	return slices.Insert(latest[:min(len(latest), remembered-1)], 0, v)
}

type pastSend struct {
	*site
	dst     int // in the world
	waiting bool
}

// A chase looks for one blocking send.
type chase struct {
	rank  int // in the world
	send  uint64
	hops  int  // left
	stuck bool // it follows sends that are waiting now
}

// trackSend numbers a blocking send, and returns what to call when it has ended.
func (e *Engine) trackSend(o *op) (ended func()) {
	k, s := e.checker, &pastSend{site: o.site, dst: o.box.comm.WorldRank(o.rank), waiting: true}
	if s.dst == NoRank {
		return func() {}
	}
	k.sent++
	s.sent, s.blocking, k.sends = k.sent, true, remember(k.sends, s)
	timer := time.AfterFunc(stuckTimeout, func() {
		e.sched.Lock()
		defer e.unlock()
		if s.waiting {
			e.pursue(chase{e.rank, s.sent, e.size, true}, s)
		}
	})
	return func() {
		s.waiting = false
		timer.Stop()
	}
}

// startChases is called when the message of a blocking send is matched.
func (e *Engine) startChases(n *note) {
	for _, c := range n.chases {
		e.follow(c, n, 1)
	}
	n.chases = nil
	k := e.checker
	k.receives[n.receiver.line]++
	if count := k.receives[n.receiver.line]; count <= eagerChases || count&(count-1) == 0 {
		e.follow(chase{rank: n.from, send: n.send, hops: e.size}, n, maxBranches)
	}
}

// follow takes a chase from a message to the sends that its receive waits for.
func (e *Engine) follow(c chase, n *note, branches int) {
	for _, s := range e.checker.sends {
		switch r := n.receiver; {
		case c.stuck && !s.waiting, !c.stuck && (s.sent > r.sent || s.goroutine != r.goroutine):
		case c.rank == e.rank && c.send == s.sent:
			e.reportCycle(s, n)
			return
		case branches > 0:
			branches--
			e.pursue(c, s)
		}
	}
}

func (e *Engine) pursue(c chase, s *pastSend) {
	p := e.peers[s.dst]
	if p == nil || p.departure != nil || c.hops == 0 || p.farewell {
		return
	}
	record := wire.Control{Kind: wire.Chase, Seq: s.sent, Offset: c.rank, Length: int(c.send), Tag: uint32(c.hops - 1)}
	if c.stuck {
		record.Flags = wire.Sync
	}
	p.post(&record)
	e.checker.chased = e.now()
}

// awaitChases comes before Close ends the links, as a cycle may be the last thing that a
// program does. A rank that is part of one has sent a chase.
func (e *Engine) awaitChases(ctx context.Context) {
	if e.checker == nil || e.checker.chased == 0 || e.crashed {
		return
	}
	until := e.checker.chased + chaseTime
	_ = e.sched.AwaitCondition(ctx, func() bool { return e.now() >= until }) // Close reports what an ended ctx costs
	e.Progress()
}

func (p *peer) onChase(record *wire.Control) error {
	e := p.engine
	if e.checker == nil || int(record.Tag) >= e.size {
		return errs.ErrMalformed
	}
	i := slices.IndexFunc(e.checker.notes, func(n *note) bool { return n.from == p.rank && n.send == record.Seq })
	if i < 0 {
		return nil
	}
	c := chase{record.Offset, uint64(record.Length), int(record.Tag), record.Flags&wire.Sync != 0}
	switch n := e.checker.notes[i]; {
	case c.stuck == (n.receiver == nil):
		e.follow(c, n, 1)
	case !c.stuck && len(n.chases) < maxBranches:
		n.chases = append(n.chases, c)
	}
	return nil
}

func (e *Engine) reportCycle(s *pastSend, n *note) {
	k, lines := e.checker, [2]string{s.line, n.line}
	if k.reported[lines] || len(k.reported) == maxReports {
		return
	}
	k.reported[lines] = true
	log := e.log.With("send", s.line, "to", s.dst, "other_send", n.line, "from", n.from,
		"remedy", "use Sendrecv, or start the receive first with Irecv")
	if n.receiver == nil {
		log.Warn("sends that rely on buffering wait for each other: a deadlock, unless another goroutine receives")
	} else {
		log.Warn("sends rely on buffering, and will deadlock if their messages grow", "receive", n.receiver.line)
	}
}
