package rdma

// These tests hold what a message costs in verbs and in calls. No clock decides any of them.

import (
	"bytes"
	"runtime"
	"slices"
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/test/softverbs"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// counted returns the verbs that f causes.
func counted(t *testing.T, f func()) softverbs.Counts {
	a, err := needAdapter(t).Counts()
	must(t, err)
	f()
	b, err := needAdapter(t).Counts()
	must(t, err)
	return softverbs.Counts{
		Sends: b.Sends - a.Sends, Writes: b.Writes - a.Writes, Reads: b.Reads - a.Reads, Signaled: b.Signaled - a.Signaled, Inline: b.Inline - a.Inline,
		Registrations: b.Registrations - a.Registrations, Relaxed: b.Relaxed - a.Relaxed, NotReady: b.NotReady - a.NotReady,
	}
}

// pass sends a message, and takes it as a rank does that never sleeps.
func pass(t *testing.T, r route, body []byte) {
	t.Helper()
	for !linkOf(r.from).Put(1, 2, body) {
		adapterOf(r.from.Node).Next(nil, 1)
	}
	for {
		if _, record, _ := adapterOf(r.to.Node).Next(r.to.Link, 1024); record != nil {
			if !bytes.Equal(record[16:], body) {
				t.Fatalf("%x arrived as %x", body, record[16:])
			}
			return
		}
		must(t, linkOf(r.to).err)
	}
}

// busyPair returns both directions of a link whose ends are awake, with rings or without.
func busyPair(t *testing.T, rings bool) (there, back route) {
	c := newCluster(t)
	a, b := c.Pair()
	if there, back = (route{a, b}), (route{b, a}); rings {
		earnRing(c, a, b)
		earnRing(c, b, a)
	} else {
		linkOf(a).borrowed.lender, linkOf(b).borrowed.lender = 0, 0
	}
	c.Settle()
	for range 4 {
		pass(t, there, nil)
		pass(t, back, nil)
	}
	return there, back
}

// Control messages ride with replies, so an exchange of small records needs no other requests.
func TestAPingPongTakesOneRequestAMessageAndRarelySignals(t *testing.T) {
	needAdapter(t)
	onEachDevice(t, func(t *testing.T) {
		const messages = 8 * eager.RingSlots
		for _, rings := range []bool{true, false} {
			there, back := busyPair(t, rings)
			for _, size := range []int{8, 1024} {
				body := transporttest.Noise(size, size)
				got := counted(t, func() {
					for range messages / 2 {
						pass(t, there, body)
						pass(t, back, body)
					}
				})
				want := softverbs.Counts{Sends: messages, Signaled: got.Signaled}
				if rings {
					want.Sends, want.Writes = 0, messages
				}
				if size < linkOf(there.from).maxInline {
					want.Inline = messages
				}
				if got != want || got.Signaled >= messages/16 {
					t.Errorf("with rings %t, %d messages of %d bytes took %+v, want %+v", rings, messages, size, got, want)
				}
			}
		}
	})
}

func TestSendingIsOneCallIntoCAndReceivingFromARingIsNone(t *testing.T) {
	needAdapter(t)
	const messages = reportEvery / 2
	there, back := busyPair(t, true)
	sender, receiver := adapterOf(there.from.Node), adapterOf(there.to.Node)
	var count counter
	linkOf(there.to).receiver = &count
	calls := func(f func()) int64 {
		before := runtime.NumCgoCall()
		f()
		return runtime.NumCgoCall() - before
	}
	for way, receive := range map[string]func(){
		"Poll": func() { receiver.Poll() },
		"Next": func() {
			if to, record, _ := receiver.Next(nil, 1); record != nil {
				to.Deliver(record)
			}
		},
	} {
		// A reply carries the room and credit that are owed, which would otherwise need a packet.
		pass(t, back, nil)
		receiver.Poll()
		count.records = 0
		for range messages {
			sender.Poll()
			if sending, receiving := calls(func() { linkOf(there.from).Put(1, 2, nil) }), calls(receive); sending != 1 || receiving != 0 {
				t.Fatalf("a message took %d calls to send, and %d to receive by %s", sending, receiving, way)
			}
		}
		if count.records != messages {
			t.Errorf("%s found %d of %d messages", way, count.records, messages)
		}
	}
}

func TestABurstIsPostedAndCollectedInOneCall(t *testing.T) {
	s := newSite(t)
	r := s.route(s.rankOn("a"), s.rankOn("b"))
	s.Settle()
	r.to.Node.Stopped = true
	var batches []int
	tapOf(r.from.Node).onPost = func(work []cgo.Work) { batches = append(batches, len(work)) }
	small, long := transporttest.Records(1, 100, 40), transporttest.Records(2, 8, transport.MinRecord)
	r.from.Sending(small)()
	r.from.Sending(long)()
	if !slices.Equal(batches, []int{1, 8}) {
		t.Errorf("100 small records and 8 long ones were posted in batches of %v", batches)
	}
	s.Until("Drained", r.from.Link.Drained)
	calls := runtime.NumCgoCall()
	adapterOf(r.to.Node).harvest()
	if calls, got := runtime.NumCgoCall()-calls, len(adapterOf(r.to.Node).inbox); calls != 1 || got != 9 {
		t.Errorf("%d calls collected %d packets", calls, got)
	}
	r.to.Node.Stopped = false
	s.Expect(r.to, slices.Concat(small, long))
}

func TestARepeatedMessageOf512MiBRegistersNothing(t *testing.T) {
	const size = 512 << 20
	hostWith(t, map[string]*model{"a": newModel(func(d *model) { d.SkipsCopies = true })}) // No page is ever touched.
	c := newCluster(t)
	a, b := c.Pair()
	if registryOf(a).budget = cacheBudget(1<<62, 1); registryOf(a).budget < size {
		t.Skip("a quarter of this host's memory is less than the message")
	}
	registryOf(b).budget = registryOf(a).budget
	local, remote := make([]byte, size), make([]byte, size)
	transfer := func(write bool) {
		region := b.Link.Expose(remote, write)
		c.Move(a, &transport.Move{Write: write, Local: local, Remote: region})
		b.Link.Unexpose(region)
	}
	if first := counted(t, func() { transfer(false) }); first.Registrations != 1+size/maxPiece || first.Relaxed != first.Registrations {
		t.Errorf("the first transfer took %+v", first)
	}
	if again := counted(t, func() { transfer(false); transfer(true) }); again.Registrations != 0 || again.Reads != size/maxPiece || a.Err != nil {
		t.Errorf("a read and a write of the same buffers took %+v; the link's error is %v", again, a.Err)
	}
}

func TestOnlyBulkDataHasRelaxedOrdering(t *testing.T) {
	for _, strict := range []bool{false, true} {
		s := newSite(t)
		s.config.StrictOrdering = strict
		r := s.route(s.rankOn("a"), s.rankOn("b"))
		earnRing(s.Cluster, r.from, r.to)
		r.to.Expose(make([]byte, block), true)
		for _, region := range tapOf(r.to.Node).Device.(*strictDevice).regions {
			if relaxed := region.access&cgo.RelaxedOrdering != 0; relaxed != (region.length == block && !strict) {
				t.Errorf("with StrictOrdering %t, there is the registration %+v", strict, region)
			}
		}
	}
}

func TestTheRecordAfterAWriteIsASend(t *testing.T) {
	needAdapter(t)
	there, _ := busyPair(t, true)
	m := &transport.Move{Write: true, Local: make([]byte, block), Remote: there.to.Expose(make([]byte, block), true)}
	got := counted(t, func() {
		if there.from.Link.Move(m) != transport.Pending || !m.Ordered {
			t.Error("the Move is not pending and ordered")
		}
		pass(t, there, nil)
		pass(t, there, nil)
	})
	if got.Writes != 2 || got.Sends != 1 {
		t.Errorf("a write and two records took %+v", got)
	}
}

func TestReceiveSlotsGrowForManySendersWithinMemlock(t *testing.T) {
	needAdapter(t)
	for budget, grows := range map[int]bool{ampleBudget: true, 0: false} {
		c := newCluster(t)
		receiver := c.Add()
		adapterOf(receiver).registry.budget = budget
		var routes []route
		for range 3 {
			from, to := c.Connect(c.Add(), receiver)
			exchange(c, from, to, 1)
			routes = append(routes, route{from, to})
		}
		flood := func() {
			const packets = packetWindow * 3 / 4
			records := transporttest.Records(1, packets, transport.MinRecord)
			receiver.Stopped = true
			var ends []uint64
			for _, r := range routes {
				r.from.Node.Task, ends = r.from.Sending(records), append(ends, linkOf(r.from).packets+receiveSlots/4)
			}
			for i, r := range routes {
				c.Until("a backlog", func() bool { return linkOf(r.from).packets >= ends[i] })
			}
			c.Settle()
			receiver.Stopped = false
			for _, r := range routes {
				c.Expect(r.to, records)
			}
		}
		if first, second := counted(t, flood), counted(t, flood); first.NotReady == 0 || (second.NotReady == 0) != grows {
			t.Errorf("with a budget of %d, %d and then %d SENDs found no receive", budget, first.NotReady, second.NotReady)
		}
	}
}
