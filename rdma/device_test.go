package rdma

import (
	"crypto/rand"
	"errors"
	"flag"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/test/skip"
	"github.com/tryst/tryst/internal/test/softverbs"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

var requireVerbs = flag.Bool("verbs", false, "use this host's device, and not the software adapter")

// The software adapter's devices. The first is the one that a rank chooses.
var (
	plainDevice   = softverbs.InfiniBand("soft0", 1)
	awkwardDevice = softverbs.Awkward("soft1", 2)
)

func TestMain(m *testing.M) {
	if flag.Parse(); *requireVerbs {
		os.Exit(m.Run())
	}
	plainDevice.LimitsLocking = os.Geteuid() == 0 // Others' limits are too low for several ranks in a process.
	os.Exit(softverbs.Main(m.Run, plainDevice, awkwardDevice))
}

// needAdapter is for a test that only the software adapter can run.
func needAdapter(t *testing.T) *softverbs.Fabric {
	if *requireVerbs {
		t.Skip("needs the software adapter")
	}
	if softverbs.Current() == nil {
		skip.OutsideCI(t, "needs the software adapter, which could not be built")
	}
	return softverbs.Current()
}

// onEachDevice runs a test on the device that a rank would choose, and on the software adapter's awkward one.
func onEachDevice(t *testing.T, test func(*testing.T)) {
	t.Run("usual", test)
	t.Run("awkward", func(t *testing.T) {
		needAdapter(t)
		replace(t, &testedDevice, awkwardDevice.Name)
		test(t)
	})
}

// testedDevice is the one that clusters run on, or empty for the best.
var testedDevice string

// newCluster runs on a device, behind the checks of strictDevice.
func newCluster(t *testing.T) *transporttest.Cluster {
	return transporttest.NewCluster(t, opener(t))
}

func needDevice(t *testing.T) {
	if !*requireVerbs {
		needAdapter(t)
	}
	device, _, err := findPort("")
	must(t, err)
	must(t, device.Close())
}

func opener(t *testing.T) transporttest.Opener {
	return openerWith(t, &Config{Secret: []byte(rand.Text())}, func(d cgo.Device) cgo.Device { return newStrictDevice(t, d) })
}

// openerWith reads config as it opens each adapter. Those with one secret are one node.
func openerWith(t *testing.T, config *Config, wrap func(cgo.Device) cgo.Device) transporttest.Opener {
	needDevice(t)
	return func(host transport.Host) (transport.Transport, error) {
		device, port, err := findPort(testedDevice)
		if err != nil {
			return nil, err
		}
		return newAdapter(host, wrap(device), port, *config), nil
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func linkOf(e *transporttest.End) *link        { return e.Link.(*link) }
func adapterOf(n *transporttest.Node) *adapter { return n.Transport.(*adapter) }

func exchange(c *transporttest.Cluster, from, to *transporttest.End, count int) {
	records := transporttest.Records(count, count, transport.MinRecord)
	from.Node.Task = from.Sending(records)
	c.Expect(to, records)
}

func TestContract(t *testing.T) {
	onEachDevice(t, func(t *testing.T) { transporttest.Run(t, opener(t)) })
}

type counter struct {
	transport.Receiver
	records, moves int
}

func (c *counter) Deliver([]byte) bool   { c.records++; return true }
func (c *counter) Moved(*transport.Move) { c.moves++ }

func TestSteadyStateAllocatesNothing(t *testing.T) {
	bare := func(d cgo.Device) cgo.Device { return d } // strictDevice allocates
	c := transporttest.NewCluster(t, openerWith(t, &Config{Secret: []byte(rand.Text())}, bare))
	a, b := c.Pair()
	earnRing(c, a, b)
	var count counter
	linkOf(a).receiver, linkOf(b).receiver = &count, &count
	await := func(n *int, want int) {
		for deadline := time.Now().Add(time.Minute); *n < want; {
			a.Node.Transport.Poll()
			b.Node.Transport.Poll()
			if time.Now().After(deadline) {
				t.Fatal("no progress")
			}
		}
	}
	local, remote := make([]byte, chunk), make([]byte, chunk)
	var m transport.Move
	round := func() {
		if !linkOf(a).Put(1, 2, local[:8]) || !a.Link.Send(local[:32], nil) || !a.Link.Send(local[:32], local) {
			t.Fatal("an idle link refused a record")
		}
		a.Link.Flush()
		await(&count.records, count.records+3)
		m = transport.Move{Local: local, Remote: b.Link.Expose(remote, false)}
		if outcome := a.Link.Move(&m); outcome != transport.Pending {
			t.Fatalf("Move gave outcome %d", outcome)
		}
		await(&count.moves, count.moves+1)
		b.Link.Unexpose(m.Remote)
	}
	if allocations := testing.AllocsPerRun(100, round); allocations > 0 {
		t.Errorf("a round allocates %v times", allocations)
	}
}

func TestStoppedPeersCannotExhaustThePool(t *testing.T) {
	c := newCluster(t)
	hub := c.Add()
	pool := &hub.Transport.(*adapter).pool
	record := transporttest.Noise(1, transport.MinRecord)
	// Packets that are never flushed hold their slots, as those to a stopped peer do.
	other := c.Add()
	var stalled [][2]*transporttest.End
	for range 2 * growSlots {
		from, to := c.Connect(hub, other)
		stalled = append(stalled, [2]*transporttest.End{from, to})
	}
	from, to := c.Connect(hub, c.Add())
	for _, ends := range stalled {
		l := linkOf(ends[0])
		for l.heldSlots == 0 || pool.share.allows(l.heldSlots) && len(pool.free) > 0 {
			if !l.Send(nil, record) {
				t.Fatalf("a link that holds %d slots was refused another", l.heldSlots)
			}
		}
	}
	if pool.share.spare > 0 || len(pool.slabs) < 2 {
		t.Fatalf("the pool has %d spare slots and %d slabs, so it was never exhausted", pool.share.spare, len(pool.slabs))
	}
	exchange(c, from, to, 50)
	for _, ends := range stalled {
		c.Hangup(ends[0], ends[1])
	}
	c.Until("every completion", func() bool { return from.Link.Drained() && linkOf(from).heldSlots == 0 })
	if pool.share.spare != sendSlots-growSlots || len(pool.free) != sendSlots+(len(pool.slabs)-1)*growSlots {
		t.Errorf("%d slots are free and %d spare after every link has let go", len(pool.free), pool.share.spare)
	}
}

func TestReceiveSlotsSurviveClosedLinks(t *testing.T) {
	c := newCluster(t)
	sender, receiver := c.Add(), c.Add()
	from, to := c.Connect(sender, receiver)
	for round := range 10 { // each strands a quarter of the slots
		a, b := c.Join(sender, receiver)
		a.Begin()
		if round%2 == 0 {
			b.Begin()
		}
		receiver.Stopped = true
		sender.Task = a.Sending(transporttest.Records(1, earlyPackets-8, transport.MinRecord))
		c.Until("Drained", func() bool { return linkOf(a).packets == earlyPackets-8 && a.Link.Drained() })
		sender.Task = nil
		c.Hangup(b, a)
		receiver.Stopped = false
		c.Settle()
	}
	exchange(c, from, to, 300)
	if q := receiver.Transport.(*adapter).queues.(*strictQueues); len(q.receives) <= receiveSlots-repostBatch {
		t.Errorf("only %d receive slots are posted", len(q.receives))
	}
	if pairs := receiver.Transport.(*adapter).pairs; pairs != 1 {
		t.Errorf("%d queue pairs remain for one link", pairs)
	}
}

// A handshake that fails breaks its pair before it closes the link.
func TestAPairThatBrokeBeforeStartEndsWithItsLink(t *testing.T) {
	c := newCluster(t)
	first, far := c.Pair()
	hub := adapterOf(first.Node)
	a, _ := c.Join(first.Node, far.Node)
	must(t, linkOf(a).pair.Break())
	c.Until("the pair to be quiet", func() bool { return linkOf(a).quiet })
	c.Hangup(a)
	if hub.pairs != 1 || len(hub.unstarted) > 0 {
		t.Errorf("%d queue pairs remain for one link", hub.pairs)
	}
	exchange(c, first, far, 3)
}

func TestMalformedPacketIsDown(t *testing.T) {
	c := newCluster(t)
	a, b := c.Pair()
	good := transporttest.Records(1, 1, 40)
	a.TrySend(good[0])
	a.TrySend(good[0])
	linkOf(a).open.bytes[headerSize+lengthSize+40] = 41
	a.Link.Flush()
	c.Until("Down", func() bool { return b.Err != nil })
	wantError(t, b.Err, "malformed")
	c.Expect(b, good)
}

func TestClosedLifelineIsDownAfterTheRecords(t *testing.T) {
	c := newCluster(t)
	a, b := c.Pair()
	b.Node.Stopped = true
	records := transporttest.Records(1, 50, transport.MinRecord)
	a.Node.Task = a.Sending(records)
	c.Until("Drained", func() bool { return linkOf(a).packets == 50 && a.Link.Drained() })
	must(t, unix.Shutdown(linkOf(a).lifeline, unix.SHUT_WR))
	c.Until("the end of file", func() bool { b.Node.Check(); return linkOf(b).err != nil })
	b.Node.Stopped = false
	c.Until("Down", func() bool { return b.Err != nil })
	c.Expect(b, records)
	if !errors.Is(b.Err, io.EOF) {
		t.Errorf("Down was given %v", b.Err)
	}
}

func TestDeviceFailureEndsEveryLink(t *testing.T) {
	c := newCluster(t)
	a, _ := c.Pair()
	b, _ := c.Connect(a.Node, c.Add())
	hub := a.Node.Transport.(*adapter)
	hub.device.(*strictDevice).events = []cgo.Event{{Kind: cgo.DeviceFailed, Text: "local catastrophic error"}}
	hub.readEvents()
	c.Until("Down", func() bool { return a.Err != nil && b.Err != nil })
	wantError(t, a.Err, "catastrophic")
	_, err := hub.Join(nil, 3)
	wantError(t, err, "catastrophic")
}

func TestDeviceEvents(t *testing.T) {
	c := newCluster(t)
	a, _ := c.Pair()
	b, far := c.Connect(a.Node, c.Add())
	hub := adapterOf(a.Node)
	hub.device.(*strictDevice).events = []cgo.Event{
		{Kind: cgo.PortDown, Port: hub.port.number + 1},
		{Kind: cgo.PortDown, Port: hub.port.number},
		{Kind: cgo.PortUp, Port: hub.port.number},
		{Kind: cgo.PairFailed, Pair: linkOf(a).pair.Number(), Text: "local access violation"},
	}
	hub.readEvents()
	c.Until("Down", func() bool { return a.Err != nil })
	wantError(t, a.Err, "access violation")
	exchange(c, b, far, 3)
	if warnings := a.Node.Log.String(); strings.Count(warnings, "is down") != 1 || strings.Count(warnings, "is up again") != 1 {
		t.Errorf("the log has:\n%s", warnings)
	}
}

// A refusingPair's Post fails, having started nothing.
type refusingPair struct{ cgo.Pair }

func (refusingPair) Post([]cgo.Work) error { return unix.EINVAL }

// A later signal completes whatever happened, and must not pass for the delivery of what was never posted.
func TestAFailedPostIsDownAndVouchesForNothing(t *testing.T) {
	for _, moves := range []bool{false, true} {
		c := newCluster(t)
		a, b := c.Pair()
		l := linkOf(a)
		exchange(c, a, b, 1)
		c.Until("Drained", l.Drained)
		var count counter
		count.Receiver, l.receiver = l.receiver, &count
		l.Put(1, 2, nil) // This leaves a tail that a signal would follow.
		l.pair = refusingPair{l.pair}
		if moves {
			l.Move(&transport.Move{Write: true, Local: make([]byte, block), Remote: b.Expose(make([]byte, block), true)})
		}
		l.Put(3, 4, nil)
		c.Until("Down", func() bool { return a.Err != nil })
		c.Settle()
		if !errors.Is(a.Err, unix.EINVAL) || l.Drained() || count.moves > 0 {
			t.Errorf("the link ended with %v, is drained: %t, and has reported %d moves", a.Err, l.Drained(), count.moves)
		}
	}
}
