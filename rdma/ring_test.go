package rdma

import (
	"crypto/rand"
	"runtime"
	"slices"
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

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

func (q tappedQueues) NewPair(port, depth int) (cgo.Pair, error) {
	pair, err := q.Queues.NewPair(port, depth)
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

func TestSendersOfANodeShareOneRing(t *testing.T) {
	s := newSite(t)
	receiver := s.rankOn("home")
	var routes []route
	for _, node := range []string{"a", "a", "a", "b", "b"} {
		r := s.route(s.rankOn(node), receiver)
		earnRing(s.Cluster, r.from, r.to)
		routes = append(routes, r)
	}
	wantCounters(t, receiver, map[string]int{
		"rings": 2, "ring_senders": 5, "queue_pairs": 5, "channel_bytes": (receiveSlots + sendSlots + 2*ringSlots) * slotSize,
	})

	// The rings wrap and overflow, so each sender switches to and from SEND.
	var records [][][]byte
	bySend := map[route]int{}
	for i, r := range routes {
		bySend[r] = r.from.Node.Counter("records_by_send")
		records = append(records, transporttest.Records(i, 160, 1, 60, 61, 3000, transport.MinRecord))
		r.from.Node.Task = trickle(r.from, records[i])
	}
	receiver.Stopped = true
	for _, r := range routes {
		s.Until("a sender to find the ring full", func() bool { return r.from.Node.Counter("records_by_send") > bySend[r] })
	}
	receiver.Stopped = false
	for i, r := range routes {
		s.Expect(r.to, records[i])
	}
	for _, r := range routes {
		start := linkOf(r.to).lent.window.Tail()
		byRing := r.from.Node.Counter("records_by_ring")
		sendUntil(s.Cluster, r, transport.MinRecord, "two laps", func() bool { return linkOf(r.to).lent.window.Tail() > start+2*eager.RingLines })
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
	sendUntil(c, route{a, b}, 40, "a refusal", func() bool { return adapterOf(b.Node).lender.notBefore > 0 })
	wantCounters(t, b.Node, map[string]int{"rings": 0})
	device.limit = 0
	earnRing(c, a, b)
}

func TestCallsAndRequestsOfASend(t *testing.T) {
	s := newSite(t)
	r := s.route(s.rankOn("a"), s.rankOn("b"))
	sender, receiver := r.from.Node, r.to.Node
	var posted []cgo.Work
	tapOf(sender).onPost = func(work []cgo.Work) { posted = append(posted, work...) }

	send := func(op cgo.Op, requests int, records [][]byte) {
		t.Helper()
		s.Until("Drained", r.from.Link.Drained)
		posted = nil
		calls, counted := runtime.NumCgoCall(), sender.Counter("work_requests")
		r.from.Sending(records)()
		calls, counted = runtime.NumCgoCall()-calls, sender.Counter("work_requests")-counted
		if calls != 1 || len(posted) != requests || counted != requests {
			t.Fatalf("%d records took %d calls and %d requests, counted as %d", len(records), calls, len(posted), counted)
		}
		for i, work := range posted {
			if work.Op != op || work.Signaled != (i == requests-1) || work.Inline != (int(work.Length) <= linkOf(r.from).maxInline) {
				t.Errorf("request %d of %d is %+v", i, requests, work)
			}
		}
		s.Expect(r.to, records)
	}
	for _, op := range []cgo.Op{cgo.Send, cgo.WriteImmediate} {
		send(op, 1, transporttest.Records(1, 1, 40))
		if !posted[0].Inline {
			t.Errorf("a small record was not inline; the device takes %d bytes", linkOf(r.from).maxInline)
		}
		send(op, 1, transporttest.Records(2, 100, 40))
		send(op, 8, transporttest.Records(3, 8, transport.MinRecord))
		earnRing(s.Cluster, r.from, r.to)
	}

	// One call collects a batch, and another may give back its receive slots.
	receiver.Stopped = true
	records := transporttest.Records(4, cgo.Batch/2, 40)
	for _, record := range records {
		r.from.Sending([][]byte{record})()
	}
	s.Until("Drained", r.from.Link.Drained)
	calls := runtime.NumCgoCall()
	adapterOf(receiver).harvest()
	if calls, got := runtime.NumCgoCall()-calls, len(adapterOf(receiver).inbox); calls != 1 || got != len(records) {
		t.Errorf("%d calls collected %d packets", calls, got)
	}
	receiver.Stopped = false
	s.Expect(r.to, records)
}

// Control messages ride with replies, so an exchange of small records needs no other requests.
func TestPingPongSendsNothingElse(t *testing.T) {
	const rounds = 2 * packetWindow
	c := newCluster(t)
	a, b := c.Pair()
	earnRing(c, a, b)
	earnRing(c, b, a)
	pingPong := func(rounds int) {
		for range rounds {
			for _, r := range []route{{a, b}, {b, a}} {
				records := transporttest.Records(1, 1, 40)
				r.from.Sending(records)()
				c.Expect(r.to, records)
			}
		}
	}
	pingPong(1)
	requests, byRing := a.Node.Counter("work_requests"), a.Node.Counter("records_by_ring")
	pingPong(rounds)
	wantCounters(t, a.Node, map[string]int{"work_requests": requests + rounds, "records_by_ring": byRing + rounds})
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
	// claims writes nothing, but says that it has.
	claims := func(position uint32) func(*link) {
		return func(l *link) {
			l.push(request{}, cgo.Work{Op: cgo.WriteImmediate, Immediate: position})
			l.Flush()
		}
	}
	misplaces := func(by uint32) func(*link) {
		return func(l *link) {
			tapOf(sender).onPost = func(work []cgo.Work) { work[0].Immediate += by }
			l.Send([]byte{1}, nil)
			l.Flush()
			tapOf(sender).onPost = nil
		}
	}
	for name, test := range map[string]struct {
		inRing, backwards bool
		misdeed           func(*link)
	}{
		"credit for more than was sent": {misdeed: says(creditControl, control{value: 1})},
		"a grant unasked":               {misdeed: says(grantControl, control{loan: 1})},
		"room without a ring":           {misdeed: says(roomControl, control{})},
		"a recall without a ring":       {misdeed: says(recallControl, control{})},
		"full without a ring":           {misdeed: says(fullControl, control{})},
		"a write without a ring":        {misdeed: claims(0)},
		"an empty write":                {inRing: true, misdeed: claims(0)},
		"leaving unasked":               {inRing: true, misdeed: says(leftControl, control{})},
		"full at a later tail":          {inRing: true, misdeed: says(fullControl, control{value: 1 << 20})},
		"a write past the window":       {inRing: true, misdeed: misplaces(2 * eager.RingLines)},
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

	// The misplaced write left a gap, as a sender that died would.
	sendUntil(s.Cluster, good, transport.MinRecord, "a new ring", func() bool { return linkOf(good.from).borrowed.loan == 2 })
	wantCounters(t, receiver, map[string]int{"rings": 1, "rings_abandoned": 1})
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
