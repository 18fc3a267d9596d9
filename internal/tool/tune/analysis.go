// Package tune makes a report of the traces of a job. Package replay supplies its findings, and this one
// adds what was measured: where the ranks waited, and why.
//
// It is a part of the command, not API.
package tune

import (
	"cmp"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/tool/tune/replay"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

// An Analysis is what the traces of one job show. Its texts have no control characters,
// and its times are on the job's clock.
type Analysis struct {
	Size       int
	Start, End time.Duration
	// ClockError is the most by which a rank's clock may differ from the job's.
	ClockError time.Duration
	// Kernel says that there is a kernel view.
	Kernel bool
	// Steered says that a setting or a profile chose protocols, so that the run shows nothing of auto.
	Steered bool
	// Replay has the findings and the critical path. Fabric is the one that Replay.OnFabric is for, or nil.
	Replay replay.Result
	Fabric *replay.Fabric
	// Candidates are the sends at which other protocols are worth trying, the most promising first.
	Candidates []Candidate
	// Notes are sentences on what the traces lack.
	Notes []string

	// Waiting is that of sends and receives, and InCollectives the time in collectives.
	Waiting       Waiting
	InCollectives time.Duration

	Ranks       []Rank       // those with a trace, in order
	Sites       []Site       // the longest waiting first
	Collectives []Collective // the longest first
	Traffic     []Traffic    // in order of From and To
	Messages    []Message    // the sample, in order of the send's start

	heading profile.Profile
}

// Alternatives are the protocols that a profile or a setting can ask for.
var Alternatives = rendezvous.Forceable()[1:]

// Waiting is time spent inside calls.
type Waiting struct {
	// Measured is exact, and the sum of the next four, which are scaled up from the sample.
	Measured time.Duration
	// LateSender and LateReceiver passed before the other side had started its call, and
	// Protocol after. Unexplained is that of sites with no message that was sampled at both ends.
	LateSender, LateReceiver, Protocol, Unexplained time.Duration
	// Descheduled is the part of LateSender and LateReceiver in which the late rank waited for a CPU.
	Descheduled time.Duration
	// Interrupted is the part of Protocol in which either rank did.
	Interrupted time.Duration
}

// A Rank is the totals of one rank.
type Rank struct {
	Rank       int
	Host       string
	Start, End time.Duration
	Closed     bool
	// InCalls is its time in sends and receives.
	InCalls, InCollectives time.Duration
	// Stalled is how long it was runnable but not running. That and Retransmissions need a kernel view.
	Stalled         time.Duration
	Retransmissions int
}

// A Site is the sends, or the receives, of one call and size class, on all ranks.
type Site struct {
	trace.Site
	Sends bool
	Class int // see profile.Class
	// Count, Bytes and Protocols are exact.
	Count, Bytes int
	Protocols    [rendezvous.NumProtocols]int
	// Sampled of them were seen at both ends.
	Sampled int
	// Orders is the fraction of messages that came in each order.
	Orders  [NumOrders]float64
	Waiting Waiting
}

// An Order says which side of a message started first.
type Order uint8

// The orders. Together means within a round trip and the clocks' error.
const (
	SenderFirst Order = iota
	Together
	ReceiverFirst
	NumOrders
)

func (o Order) String() string {
	return [...]string{"sender first", "together", "receiver first"}[o]
}

// Traffic is the exact totals of the messages from one rank to another.
type Traffic struct {
	From, To     int
	Count, Bytes int
	// The time that From spent in its sends, and To in its receives.
	SenderWaited, ReceiverWaited time.Duration
}

// A Message is one that was sampled at both ends.
type Message struct {
	Send, Receive End
	Size          int
	Protocol      rendezvous.Protocol
	Order         Order
}

// An End is one side of a Message. Its times are as in trace.Message.
type End struct {
	Rank                     int
	Site                     int // an index of Analysis.Sites
	Start, Posted, Wait, End time.Duration
	// Waiting is its own, and not scaled.
	Waiting Waiting
}

// ExtremeRanks returns all ranks if there are no more than n, and otherwise those that waited least and most.
func (a *Analysis) ExtremeRanks(n int) []Rank {
	if len(a.Ranks) <= n {
		return a.Ranks
	}
	ranks := slices.SortedStableFunc(slices.Values(a.Ranks), func(a, b Rank) int {
		return cmp.Compare(a.InCalls+a.InCollectives, b.InCalls+b.InCollectives)
	})
	return slices.Delete(ranks, n/2, len(ranks)-n/2)
}
