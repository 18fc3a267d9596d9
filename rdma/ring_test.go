package rdma

import (
	"crypto/rand"
	"slices"
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// ringRecord is a long record that goes by ring, even with control messages.
const ringRecord = eager.MaxPacket - headerSize - lengthSize - 2*controlSize

// A tappedDevice lets a test see, or spoil, what a rank asks of its queue pairs.
type tappedDevice struct {
	cgo.Device
	onConnect func(*cgo.Path)
	onPost    func([]cgo.Work)
}

type tappedQueues struct {
	cgo.Queues
	tap *tappedDevice
}

type tappedPair struct {
	cgo.Pair
	tap *tappedDevice
}

func (d *tappedDevice) NewQueues(completions, receives int) (cgo.Queues, error) {
	queues, err := d.Device.NewQueues(completions, receives)
	return tappedQueues{queues, d}, err
}

func (q tappedQueues) NewPair(port, depth int, remote cgo.Access) (cgo.Pair, error) {
	pair, err := q.Queues.NewPair(port, depth, remote)
	return tappedPair{pair, q.tap}, err
}

func (p tappedPair) Connect(path cgo.Path) error {
	if p.tap.onConnect != nil {
		p.tap.onConnect(&path)
	}
	return p.Pair.Connect(path)
}

func (p tappedPair) Post(work []cgo.Work) error {
	if p.tap.onPost != nil {
		p.tap.onPost(work)
	}
	return p.Pair.Post(work)
}

func tapOf(n *transporttest.Node) *tappedDevice { return adapterOf(n).device.(*tappedDevice) }

// A site is a cluster with tapped devices, whose ranks are on nodes of a test's choosing.
type site struct {
	*transporttest.Cluster
	config Config
	job    string
}

func newSite(t *testing.T) *site {
	s := &site{job: rand.Text()}
	s.Cluster = transporttest.NewCluster(t, openerWith(t, &s.config, func(d cgo.Device) cgo.Device {
		return &tappedDevice{Device: newStrictDevice(t, d)}
	}))
	return s
}

func (s *site) rankOn(node string) *transporttest.Node {
	s.config.Secret = []byte(s.job + node)
	return s.Add()
}

// A route is the two ends of a link, as it is used one way.
type route struct{ from, to *transporttest.End }

func (s *site) route(from, to *transporttest.Node) (r route) {
	r.from, r.to = s.Connect(from, to)
	return r
}

// trickle returns a Task that gives each record a packet of its own.
func trickle(from *transporttest.End, records [][]byte) func() bool {
	return func() bool {
		if len(records) == 0 || !from.TrySend(records[0]) {
			return false
		}
		from.Link.Flush()
		records = records[1:]
		return true
	}
}

// sendUntil sends packets of a size, and checks that all arrive in order.
func sendUntil(c *transporttest.Cluster, r route, size int, what string, done func() bool) {
	var sent [][]byte
	r.from.Node.Task = func() bool {
		record := transporttest.Noise(len(sent), size)
		if done() || !r.from.TrySend(record) {
			return false
		}
		r.from.Link.Flush()
		sent = append(sent, record)
		return true
	}
	c.Until(what, done)
	r.from.Node.Task = nil
	c.Expect(r.to, sent)
}

func earnRing(c *transporttest.Cluster, from, to *transporttest.End) {
	c.Until("the ring table", func() bool { return adapterOf(from.Node).node.table.Load() != nil })
	sendUntil(c, route{from, to}, 40, "a ring", func() bool { return linkOf(from).borrowed.loan != 0 })
}

func wantCounters(t *testing.T, n *transporttest.Node, want map[string]int) {
	t.Helper()
	for name, value := range want {
		if got := n.Counter(name); got != value {
			t.Errorf("%s is %d, want %d", name, got, value)
		}
	}
}

func TestSendersOfANodeShareOneRing(t *testing.T) { onEachDevice(t, sendersOfANodeShareOneRing) }

func sendersOfANodeShareOneRing(t *testing.T) {
	s := newSite(t)
	receiver := s.rankOn("home")
	var routes []route
	for _, node := range []string{"a", "a", "a", "b", "b"} {
		r := s.route(s.rankOn(node), receiver)
		earnRing(s.Cluster, r.from, r.to)
		routes = append(routes, r)
	}
	wantCounters(t, receiver, map[string]int{
		"rings": 2, "ring_senders": 5, "queue_pairs": 5, "channel_bytes": (receiveSlots+sendSlots)*slotSize + 2*eager.RingMemory,
	})

	// The rings wrap and overflow, so each sender switches to and from SEND.
	var records [][][]byte
	for i, r := range routes {
		records = append(records, transporttest.Records(i, 160, 1, 52, 53, ringRecord, eager.MaxPacket, 700, transport.MinRecord))
		r.from.Node.Task = trickle(r.from, records[i])
	}
	receiver.Stopped = true
	s.Until("a sender to find the ring full", func() bool {
		return slices.ContainsFunc(routes, func(r route) bool { return linkOf(r.from).owed&(1<<fullControl) != 0 })
	})
	receiver.Stopped = false
	for i, r := range routes {
		s.Expect(r.to, records[i])
	}
	for _, r := range routes {
		start := linkOf(r.to).lent.window.Tail()
		byRing := r.from.Node.Counter("records_by_ring")
		sendUntil(s.Cluster, r, ringRecord, "two laps", func() bool { return linkOf(r.to).lent.window.Tail() > start+2*eager.RingSlots })
		if r.from.Node.Counter("records_by_ring") == byRing {
			t.Error("a sender did not go back to the ring")
		}
	}

	s.Hangup(routes[0].to, routes[3].to, routes[4].to)
	wantCounters(t, receiver, map[string]int{"rings": 1, "ring_senders": 2, "rings_abandoned": 0})
}

func TestIdleRingGoesToABusyNode(t *testing.T) {
	s := newSite(t)
	receiver := s.rankOn("home")
	adapterOf(receiver).lender.budget = 1
	idle, stopped := s.route(s.rankOn("a"), receiver), s.route(s.rankOn("a"), receiver)
	busy := s.route(s.rankOn("b"), receiver)
	earnRing(s.Cluster, idle.from, idle.to)
	earnRing(s.Cluster, stopped.from, stopped.to)

	// A sender that is stopped with no reservation does not hold the ring back.
	stopped.from.Node.Stopped = true
	earnRing(s.Cluster, busy.from, busy.to)
	if sent := linkOf(busy.from).sentPackets; sent < idlePackets {
		t.Errorf("the ring changed hands after %d packets", sent)
	}
	wantCounters(t, receiver, map[string]int{"rings": 1, "ring_senders": 1, "rings_reclaimed": 1})

	// It resumes and sends before it hears of the recall.
	stopped.from.Node.Stopped = false
	for _, r := range []route{stopped, idle, busy} {
		exchange(s.Cluster, r.from, r.to, 20)
	}
	s.Until("the late answer", func() bool { return linkOf(stopped.to).lent.loan == nil })
}

func TestRingIsDoneWithoutIfMemoryIsRefused(t *testing.T) {
	c := newCluster(t)
	a, b := c.Pair()
	device := adapterOf(b.Node).device.(*strictDevice)
	device.limit = device.registered
	sendUntil(c, route{a, b}, 40, "a refusal of mailboxes", func() bool { return adapterOf(b.Node).mailboxes.asks > 0 })
	device.limit += mailboxSlots * slotSize
	sendUntil(c, route{a, b}, 40, "a refusal of a ring", func() bool { return adapterOf(b.Node).lender.notBefore > 0 })
	wantCounters(t, b.Node, map[string]int{"rings": 0})
	device.limit = 0
	earnRing(c, a, b)
}

func TestOneSenderTakesHalfTheReceiveSlotsAtMost(t *testing.T) {
	c := newCluster(t)
	flooder, flooded := c.Pair()
	other, otherEnd := c.Connect(c.Add(), flooded.Node)
	exchange(c, flooder, flooded, 1)
	sent := c.Fill(flooder, flooded)
	if len(sent) > receiveSlots/2 {
		t.Errorf("a stopped rank was sent %d packets", len(sent))
	}
	records := transporttest.Records(1, 20, transport.MinRecord)
	other.Sending(records)()
	c.Until("Drained, while the receiver is stopped", other.Link.Drained)
	flooded.Node.Stopped = false
	c.Expect(flooded, sent)
	c.Expect(otherEnd, records)
}

func TestImpossibleControlMessagesAndWritesEndOnlyTheirLink(t *testing.T) {
	s := newSite(t)
	sender, receiver := s.rankOn("a"), s.rankOn("b")
	good := s.route(sender, receiver)
	earnRing(s.Cluster, good.from, good.to)

	says := func(kind controlKind, n control) func(*link) {
		return func(l *link) {
			l.tell(kind, n)
			l.Flush()
		}
	}
	// misnumbers sends a packet as if another had gone before it.
	misnumbers := func(l *link) {
		l.numbered++
		l.Send(nil, make([]byte, chunk))
		l.Flush()
	}
	// writes puts any bytes in the ring, as a packet.
	writes := func(packet ...byte) func(*link) {
		return func(l *link) {
			l.doze.answered = uint8(l.doze.word(bellAt).Load())
			l.Send(make([]byte, len(packet)-lengthSize), nil)
			copy(l.open.bytes[headerSize:], packet)
			l.Flush()
		}
	}
	left := make([]byte, controlSize)
	control{}.put(left, leftControl)
	for name, test := range map[string]struct {
		inRing, backwards bool
		misdeed           func(*link)
	}{
		"credit for more than was sent": {misdeed: says(creditControl, control{value: 1})},
		"a grant unasked":               {misdeed: says(grantControl, control{loan: 1})},
		"room without a ring":           {misdeed: says(roomControl, control{})},
		"a recall without a ring":       {misdeed: says(recallControl, control{})},
		"full without a ring":           {misdeed: says(fullControl, control{})},
		"a packet out of turn":          {misdeed: misnumbers},
		"one out of turn beside a ring": {inRing: true, misdeed: misnumbers},
		"a record past its packet":      {inRing: true, misdeed: writes(9, 0, 0, 0, 1)},
		"leaving by the ring":           {inRing: true, misdeed: writes(left...)},
		"leaving unasked":               {inRing: true, misdeed: says(leftControl, control{})},
		"full at a later tail":          {inRing: true, misdeed: says(fullControl, control{value: 1 << 20})},
		"a second grant":                {inRing: true, backwards: true, misdeed: says(grantControl, control{loan: 9})},
		"room past the head":            {inRing: true, backwards: true, misdeed: says(roomControl, control{value: 1 << 20})},
	} {
		r := s.route(sender, receiver)
		if test.inRing {
			earnRing(s.Cluster, r.from, r.to)
		}
		if test.backwards {
			r.from, r.to = r.to, r.from
		}
		test.misdeed(linkOf(r.from))
		s.Until("Down after "+name, func() bool { return r.to.Err != nil })
		wantError(t, r.to.Err, "the peer ")
		if len(r.to.Records) > 0 {
			t.Errorf("%s delivered a record", name)
		}
		s.Hangup(r.from, r.to)
	}

	// This leaves a gap, as a sender that died would.
	linkOf(good.from).borrowed.cursor.Reserve(1)
	sendUntil(s.Cluster, good, ringRecord, "a new ring", func() bool { return linkOf(good.from).borrowed.loan == 2 })
	wantCounters(t, receiver, map[string]int{"rings": 1, "rings_abandoned": 1})
}

func TestAPacketInARingThatWasFreedOnAPeersWordIsNotRead(t *testing.T) {
	needAdapter(t)
	s := newSite(t)
	receiver := s.rankOn("home")
	liar, other := s.route(s.rankOn("a"), receiver), s.route(s.rankOn("a"), receiver)
	earnRing(s.Cluster, liar.from, liar.to)
	earnRing(s.Cluster, other.from, other.to)
	s.Settle()
	pass(t, other, nil)
	a, loan := adapterOf(receiver), linkOf(other.to).lent.loan
	a.settle()
	linkOf(other.from).Put(1, 2, nil)
	eventually(t, "the packet", func() bool { return a.sweep(loan) })
	loan.recalled = true
	if !linkOf(liar.to).onLeft(loan.window.Tail()) || loan.slab != nil {
		t.Fatal("the ring was not freed")
	}
	s.Until("Down", func() bool { return other.to.Err != nil })
	wantError(t, other.to.Err, "malformed")
}

func TestControlMessageFormat(t *testing.T) {
	packet, want := make([]byte, controlSize+1), control{value: 1, loan: 2, node: 3, address: 4}
	want.put(packet, roomControl)
	if !slices.Equal(packet, []byte("\x02\x00\x00\x80\x01\x00\x00\x00\x02\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00")) {
		t.Errorf("a control message is %x", packet)
	}
	if kind, got, rest, ok := cutControl(packet); !ok || kind != roomControl || got != want || len(rest) != 1 {
		t.Errorf("it came back as kind %d, %+v", kind, got)
	}
	if _, _, _, ok := cutControl(packet[:controlSize-1]); ok {
		t.Error("a short control message was accepted")
	}
	if _, _, ok := cutRecord(packet); ok {
		t.Error("a control message passes for a record")
	}
}

// A device reads a request's bytes some time after Post, unless they are inline. The software adapter
// reads them at once, so only the state of the pool can show a slot that is free too early.
func TestNoPacketIsReadFromAFreeSlot(t *testing.T) {
	s := newSite(t)
	r := s.route(s.rankOn("a"), s.rankOn("b"))
	earnRing(s.Cluster, r.from, r.to)
	s.Settle()
	pool := &adapterOf(r.from.Node).pool
	tapOf(r.from.Node).onPost = func(batch []cgo.Work) {
		for _, w := range batch {
			if !w.Inline && slices.ContainsFunc(pool.free, func(free *slot) bool { return free.addr == w.Addr }) {
				t.Errorf("a packet of %d bytes lies in a free slot", w.Length)
			}
		}
	}
	for size := range 2 * 256 {
		pass(t, r, transporttest.Noise(size, size/2))
		adapterOf(r.from.Node).Next(nil, 1) // This takes the reports of room.
	}
}
