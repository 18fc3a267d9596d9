// Package trace is what a rank records of its messages, and the file that it writes.
//
// Totals are exact, and folded by stream and phase. Single messages are sampled, by a rule
// that keeps the same ones at both ends, so that a send can be paired with its receive. Both
// cover a run of any length. The log, which tryst tune replays, has every call until it is full.
//
// It is a part of the engine; programs import package engine instead.
package trace

import (
	"time"

	"github.com/tryst/tryst/rendezvous"
)

// A Rank is one rank's trace. Its times are on the job's clock, which is rank 0's
// CLOCK_MONOTONIC, and its peers are ranks of the world.
type Rank struct {
	Job        string // the same on the ranks of one run
	Rank, Size int
	Host       string
	PID        int
	// Build tells executables apart, and Machine kinds of host.
	Build, Machine string
	// Offset is the job's clock less this host's CLOCK_MONOTONIC, give or take ClockError.
	Offset, ClockError time.Duration
	Start, End         time.Duration
	// Clock is the same on ranks that read the same CLOCK_MONOTONIC, and empty if that is not known.
	Clock string
	// Closed is false if the rank was killed, or still runs.
	Closed bool
	// Steered says that a setting or a profile chose protocols in the selector's place.
	Steered bool
	// CPUs is how many the rank may run on, and FirstCPU the lowest of their numbers. Older traces have 0.
	CPUs, FirstCPU int

	Sites       []Site
	Links       []Link
	Streams     []Stream
	Messages    []Message
	Collectives []Collective
	Log         Log
	// Dropped counts the calls that are in no total, as there were too many sites or streams.
	Dropped int
}

const (
	// Unaligned is the ClockError of a rank that could not read the job's clock.
	Unaligned = time.Hour
	// MaxDrift bounds how two hosts' clocks drift apart: by one part in this many.
	MaxDrift = 10_000
)

// A Site is a call in the program's source.
type Site struct {
	Call     string // such as Isend
	Function string // that makes it
	File     string // its last folder and name
	Line     int
}

// A Link is what the selector had learned of the way to a peer. Rates are in bytes per
// nanosecond; MoveRate is 0 where one side cannot move a message alone.
type Link struct {
	Peer                          int
	Transport                     string
	Latency, Setup                time.Duration
	MoveRate, CopyRate, RelayRate float64
	EagerLimit                    int
	Maps, Offloaded, Pipelined    bool
}

// A Stream is the totals of the sends, or the receives, of one site, peer and size class.
type Stream struct {
	Site   int // an index of Sites
	Sends  bool
	Peer   int
	Class  int // profile.Class of the call's buffer, which may be longer than a receive's message
	Phases []Phase
}

// A Phase is a run of a stream's messages that went alike.
type Phase struct {
	// First is the Index of its first message.
	First, Count int
	Start, End   time.Duration
	Bytes        int
	// Away is the time between starting and waiting, and InCalls that inside calls, summed.
	Away, InCalls time.Duration
	Protocols     [rendezvous.NumProtocols]int
}

// A Collective is the totals of the collective calls of one site.
type Collective struct {
	Site, Count int
	InCalls     time.Duration
}

// A Message is one end of a message.
type Message struct {
	Site  int
	Sends bool
	Peer  int
	// Number is its place among all messages from its sender to its receiver. Both ends have the same.
	Number uint64
	// Index counts, from 0, this rank's earlier calls of the same site, direction and size class.
	Index    int
	Class    int // as in Stream, and in a profile's entry
	Size     int
	Protocol rendezvous.Protocol
	// Shared says that the buffer is from Alloc.
	Shared bool
	// The call that starts it runs from Start to Posted, and the one that waits for it from Wait to
	// End. In a blocking call Posted and Wait equal Start.
	Start, Posted, Wait, End time.Duration
	// Waited is its share of the time from Wait to End, which several requests may have in common.
	Waited time.Duration
}
