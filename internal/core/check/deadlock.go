package check

import (
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
)

// Were nothing buffered, a blocking send would wait for its receive, and so for the
// blocking sends that the receiving goroutine made first. If such waits form a cycle,
// the program works only while its messages are buffered. A deadlock probe follows them from
// rank to rank, looking for the send that it began with. Sends behave as they always do, so
// what it finds is a warning and not an error.

const (
	// remembered is the number of sends that a rank keeps, of its own and of others.
	remembered = 64
	// maxBranches bounds the earlier sends at which one receive starts probes, and the probes that
	// wait at one message.
	maxBranches = 8
	// A call site starts probes on its first eagerProbes receives, and then at powers of two.
	eagerProbes = 16
	maxReports  = 256
	// A send that has blocked for stuckTimeout starts a probe of its own.
	stuckTimeout = time.Second
	// probeTime is how long after its last probe a closing rank stays for those of others.
	probeTime = 10 * time.Millisecond
)

// A probe looks for one blocking send.
type probe struct {
	rank  int
	send  uint64
	hops  int  // It may make this many more.
	stuck bool // It follows the sends that are waiting now.
}

func remember[T *Call | *SendInfo](latest []T, v T) []T {
	return slices.Insert(latest[:min(len(latest), remembered-1)], 0, v)
}

// Blocks says that c is a blocking send to dst, and waits until End.
func (k *Checker) Blocks(c *Call, dst int) {
	k.sent++
	c.sent, c.dst, c.waiting, c.stuckAt = k.sent, dst, true, k.port.Now()+stuckTimeout
	k.sends = remember(k.sends, c)
}

// End says that the call has returned.
func (c *Call) End() { c.waiting, c.stuckAt = false, 0 }

// Timing reports whether a later Tick may have something to do. A nil Checker has nothing.
func (k *Checker) Timing() bool {
	return k != nil && slices.ContainsFunc(k.sends, func(s *Call) bool { return s.stuckAt != 0 })
}

// Tick starts probes from the sends that are stuck.
func (k *Checker) Tick() {
	for _, s := range k.sends {
		if s.stuckAt != 0 && k.port.Now() >= s.stuckAt {
			s.stuckAt = 0
			k.forward(probe{k.rank, s.sent, k.size, true}, s)
		}
	}
}

// Probing reports whether a closing rank should stay for a moment, since a cycle may be the last
// thing that a program does. A rank that is part of one has sent a probe.
func (k *Checker) Probing() bool {
	return k != nil && k.probed != 0 && k.port.Now() < k.probed+probeTime
}

// startProbes is called when the message of a blocking send is matched.
func (k *Checker) startProbes(info *SendInfo) {
	for _, p := range info.probes {
		k.follow(p, info, 1)
	}
	info.probes = nil
	k.receives[info.receive.line]++
	if count := k.receives[info.receive.line]; count <= eagerProbes || count&(count-1) == 0 {
		k.follow(probe{rank: info.from, send: info.send, hops: k.size}, info, maxBranches)
	}
}

// follow takes a probe from a message to the sends that its receive waits for.
func (k *Checker) follow(p probe, info *SendInfo, branches int) {
	for _, s := range k.sends {
		switch r := info.receive; {
		case p.stuck && !s.waiting, !p.stuck && (s.sent > r.sent || s.goroutine != r.goroutine):
		case p.rank == k.rank && p.send == s.sent:
			k.reportCycle(s, info)
			return
		case branches > 0:
			branches--
			k.forward(p, s)
		}
	}
}

func (k *Checker) forward(p probe, along *Call) {
	if p.hops == 0 {
		return
	}
	record := wire.Control{Kind: wire.DeadlockProbe, Seq: along.sent, Offset: p.rank, Length: int(p.send), Tag: uint32(p.hops - 1)}
	if p.stuck {
		record.Flags = wire.Sync
	}
	k.port.Post(along.dst, &record)
	k.probed = k.port.Now()
}

// OnProbe takes the record that forward has made.
func (k *Checker) OnProbe(from int, record *wire.Control) error {
	if k == nil || int(record.Tag) >= k.size {
		return errs.ErrMalformed
	}
	i := slices.IndexFunc(k.arrivals, func(info *SendInfo) bool { return info.from == from && info.send == record.Seq })
	if i < 0 {
		return nil
	}
	p := probe{record.Offset, uint64(record.Length), int(record.Tag), record.Flags&wire.Sync != 0}
	switch info := k.arrivals[i]; {
	case p.stuck == (info.receive == nil):
		k.follow(p, info, 1)
	case !p.stuck && len(info.probes) < maxBranches:
		info.probes = append(info.probes, p)
	}
	return nil
}

func (k *Checker) reportCycle(own *Call, other *SendInfo) {
	lines := [2]string{own.line, other.line}
	if k.reported[lines] || len(k.reported) == maxReports {
		return
	}
	k.reported[lines] = true
	log := k.log.With("send", own.line, "to", own.dst, "other_send", other.line, "from", other.from,
		"remedy", "use Sendrecv, or start the receive first with Irecv")
	if other.receive == nil {
		log.Warn("sends that rely on buffering wait for each other: a deadlock, unless another goroutine receives")
	} else {
		log.Warn("sends rely on buffering, and will deadlock if their messages grow", "receive", other.receive.line)
	}
}
