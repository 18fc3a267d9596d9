package rdma

import (
	"errors"
	"sync"
	"time"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/transport"
)

const (
	maxLinks = 4096
	// sendDepth is the most requests that a link to a rank has queued or in flight.
	sendDepth = 128
	// sharedRequests bounds the requests of all links, beyond the first of each.
	sharedRequests = 2048
	// completionDepth has room for every request, since those of a broken queue
	// pair all complete, signalled or not, and an overflow would be fatal.
	completionDepth = maxReceiveSlots + maxLinks + sharedRequests
)

// An adapter is the transport on one port of one device.
type adapter struct {
	host   transport.Host
	device cgo.Device
	port   port
	peers  Peers
	depth  int // of each send queue

	peerTimeout time.Duration
	nodeKey     handshake.Key
	unreached   sync.Map // the set of each portAddress whose last trial failed

	// mu guards what Join shares with the core. It is never held while waiting
	// for a peer, and the path of a record on a started link does not take it.
	mu        sync.Mutex
	unstarted map[uint32]*link // by queue-pair number
	pairs     int
	broken    error
	// The first Join sets these, before any Start.
	queues   cgo.Queues
	receives []*slab // of receiveSlots each
	node     node

	// tending stands in for the core's lock until watching is set, which takes both. It comes before mu.
	tending sync.Mutex

	// The core's lock guards the rest.
	watching  bool             // a link has started
	links     map[uint32]*link // started, by queue-pair number
	pool      pool
	requests  share
	registry  registry
	lender    lender
	mailboxes mailboxes
	alarm     alarm
	counts    counts
	progress
}

// counts are totals since the adapter was opened.
type counts struct {
	recordsByRing, recordsBySend, workRequests uint64 // of what it sent
	ringsReclaimed, ringsAbandoned             uint64
}

func newAdapter(host transport.Host, device cgo.Device, port port, config Config) *adapter {
	a := &adapter{
		host: host, device: device, port: port, peers: config.Peers, depth: config.Peers.sendDepth(),
		peerTimeout: usableTimeout(config.PeerTimeout),
		nodeKey:     nodeKey(config.Secret, config.Root),
		unstarted:   map[uint32]*link{},
		links:       map[uint32]*link{},
		pool:        pool{device: device, share: share{spare: sendSlots - growSlots}},
		requests:    share{spare: sharedRequests},
		registry:    newRegistry(device, config),
	}
	a.registry.onCollection = a.alarm.ringNow
	// Without a secret, any process of the host could have the ring table.
	if config.Peers == Ranks && !port.extra && len(config.Secret) > 0 {
		a.lender = lender{name: randomName(), budget: maxRings}
	}
	return a
}

func (a *adapter) Name() string    { return "rdma" }
func (a *adapter) Network() string { return "tcp" }
func (a *adapter) Device() string  { return a.port.String() }

func (a *adapter) Count(counters map[string]uint64) {
	counters["rdma.queue_pairs"] += uint64(len(a.links))
	counters["rdma.rings"] += uint64(len(a.lender.loans))
	senders, bytes := 0, len(a.lender.loans)*eager.RingMemory
	for _, loan := range a.lender.loans {
		senders += len(loan.senders)
	}
	if a.watching {
		bytes += (len(a.receives)*receiveSlots + a.pool.size()) * slotSize
	}
	counters["rdma.ring_senders"] += uint64(senders)
	counters["rdma.channel_bytes"] += uint64(bytes)
	counters["rdma.rings_reclaimed"] += a.counts.ringsReclaimed
	counters["rdma.rings_abandoned"] += a.counts.ringsAbandoned
	counters["rdma.records_by_ring"] += a.counts.recordsByRing
	counters["rdma.records_by_send"] += a.counts.recordsBySend
	counters["rdma.work_requests"] += a.counts.workRequests
	a.registry.count(counters)
}

// prepare makes the queues and slots, unless they exist.
func (a *adapter) prepare() (err error) {
	if a.queues != nil {
		return nil
	}
	defer func() {
		if err != nil {
			err = errors.Join(a.explain(err), a.release())
		}
	}()
	if err = a.pool.grow(sendSlots); err != nil {
		return err
	}
	if a.queues, err = a.device.NewQueues(completionDepth, a.receiveDepth()); err != nil {
		return err
	}
	if err = a.addReceives(); err != nil {
		return err
	}
	return a.postReceives()
}

// release undoes prepare, however far that got.
func (a *adapter) release() error {
	var errs []error
	if a.queues != nil {
		errs = append(errs, a.queues.Close())
	}
	for _, s := range a.receives {
		errs = append(errs, s.close(a.device))
	}
	a.queues, a.receives = nil, nil
	return errors.Join(append(errs, a.pool.close())...)
}

func (a *adapter) Close() error {
	a.tending.Lock()
	defer a.tending.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.watching {
		a.unwatch()
		a.watching = false
	}
	var errs []error
	for _, l := range a.unstarted {
		errs = append(errs, l.pair.Close())
	}
	clear(a.unstarted)
	return errors.Join(append(errs, a.node.close(), a.lender.err, a.mailboxes.close(a.device), a.release(), a.registry.close(), a.device.Close())...)
}
