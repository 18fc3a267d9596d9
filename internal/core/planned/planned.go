// Package planned is the planned channels of package engine.
//
// A channel is a block of slots at each end, which Commit lays out (commit.go). A message goes from
// send.go, in the order that link.go gives to all channels with one peer, through dispatch.go to
// recv.go. Calls block in wait.go, and the ends part in close.go.
//
// As a rule slot i of the sender is copied to slot i of the receiver, and is free again
// once the receiver has released it. With DropOldest a sender's slot is free as soon as
// it has been copied, so that the sender never depends on the receiver.
//
// The methods of Channel, Set.Declare and Set.Commit take the scheduler's lock. All others need it.
package planned

import (
	"context"

	"github.com/tryst/tryst/internal/core/clocksync"
	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/core/sched"
	"github.com/tryst/tryst/internal/list"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

// A Host is the engine, as channels see it.
type Host interface {
	// Poll delivers what has arrived, and Progress also does the queued work. Both report whether there was any.
	Poll() bool
	Progress() bool
	// Unlock ends a call, and flushes its records.
	Unlock()
}

// Memory is what peers on this node may map.
type Memory interface {
	Alloc(size int) ([]byte, error)
	Free(block []byte) bool
}

// A Peer is another rank.
type Peer interface {
	// Up reports whether its link works.
	Up() bool
	// Link returns that, for exposing and moving bytes.
	Link() transport.Link
	// Send puts a record in the ordered channel to the peer, or in a queue for that.
	Send(head, body []byte)
	// TrySend is Send, but reports false if the record would have to wait.
	TrySend(head, body []byte) bool
	// Put is TrySend for a head of two words.
	Put(first, second uint64, body []byte) bool
	// DeliverNext delivers its next record, and reports false if none comes within a moment.
	DeliverNext() bool
	// MarkBusy asks for calls of Link.Advance, and MarkDirty for a flush of the link.
	MarkBusy()
	MarkDirty()
}

// A Comm is a communicator.
type Comm interface {
	Rank() int
	Size() int
	// Link returns that to a member, and connects it.
	Link(rank int) *Link
	// Collective runs one collective call, without the lock.
	Collective(ctx context.Context, invalid error, describe func() collective.Signature, algorithm func(collective.Group) error) error
	// Broken reports whether its collectives may have failed.
	Broken() bool
}

// A Rank is what one rank keeps for all of its channels.
type Rank struct {
	host   Host
	sched  *sched.Scheduler
	memory Memory
	clocks *clocksync.Clocks
	links  []*Link

	sends     int  // Messages that are queued, to all peers.
	transfers *int // Those, and the ones that are arriving, in all jobs of the engine.
	bytes     int  // The size of all blocks.
	lastID    uint32
	head      [wire.ChannelHeaderSize]byte // Scratch space, which would escape to the heap through a Peer.
}

// NewRank returns a Rank with no channels, which counts its messages in transfers while they are under way.
func NewRank(host Host, scheduler *sched.Scheduler, memory Memory, clocks *clocksync.Clocks, transfers *int) *Rank {
	return &Rank{host: host, sched: scheduler, memory: memory, clocks: clocks, transfers: transfers}
}

// NewLink returns the Link to a peer, which has a rank in the world.
func (r *Rank) NewLink(rank int, peer Peer) *Link {
	l := &Link{rank: r, peer: peer, peerRank: rank, clock: r.clocks.Of(rank), channels: map[uint32]*Channel{}}
	r.links = append(r.links, l)
	return l
}

// Bytes returns the memory that the channels take.
func (r *Rank) Bytes() int { return r.bytes }

func (r *Rank) linkedChannels() (channels []*Channel) {
	for _, l := range r.links {
		channels = append(channels, list.ByKey(l.channels)...)
	}
	return channels
}

// A Set is the channels of one communicator.
type Set struct {
	rank     *Rank
	comm     Comm
	declared []*Channel          // They wait for the next Commit.
	channels list.List[*Channel] // They are here from Commit until their memory is freed.
	halted   error               // Why the communicator may not be used any more.

	// stopReading ends a Commit's wait for a peer's clock. An engine that is closing may make no
	// further round of progress, in which the wait would see that for itself.
	stopReading context.CancelFunc
}

// NewSet returns that of a communicator.
func (r *Rank) NewSet(comm Comm) *Set { return &Set{rank: r, comm: comm} }
