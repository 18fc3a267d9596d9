package transporttest

import (
	"bytes"
	"slices"
	"testing"

	"github.com/tryst/tryst/internal/transport"
)

func exchange(c *Cluster, from, to *End, records [][]byte) {
	c.t.Helper()
	from.Node.Task = from.Sending(records)
	c.Expect(to, records)
}

// Fill stops to's node and sends until the link stays full. It returns what was sent.
func (c *Cluster) Fill(from, to *End) (sent [][]byte) {
	c.t.Helper()
	const limit = 1 << 15 // 256 MiB
	records := Records(to.Node.rank, limit, transport.MinRecord)
	count := 0
	to.Node.Stopped = true
	from.Node.Task = func() bool {
		before := count
		for count < limit && from.TrySend(records[count]) {
			count++
		}
		from.Link.Flush()
		return count > before
	}
	for before := -1; before != count; {
		before = count
		c.Settle()
	}
	from.Node.Task = nil
	if count == limit || from.Err != nil {
		c.t.Fatalf("a link to a stopped peer took %d records of %d; its error is %v", count, limit, from.Err)
	}
	return records[:count]
}

func traitsMeetTheMinimums(t *testing.T, c *Cluster) {
	a, _ := c.Pair()
	if traits := a.Link.Traits(); traits.Chunk < 8<<10 || traits.EagerLimit < 8<<10 || traits.RelayRate <= 0 || traits.Latency <= 0 {
		t.Errorf("the traits are %+v", traits)
	}
	if via := a.Node.Transport; via.Name() == "" || via.Device() == "" {
		t.Errorf("the transport is %q on %q", via.Name(), via.Device())
	}
}

// The longest records go through Land on the links that use it.
func recordsKeepOrderAndSize(_ *testing.T, c *Cluster) {
	a, b := c.Pair()
	sizes := []int{1, 8, 31, 32, 33, 63, 64, 65, 216, 217, 1000, 4095, 4096, 4097, transport.MinRecord - 1, transport.MinRecord}
	chunk := min(a.Link.Traits().Chunk, b.Link.Traits().Chunk)
	longest := headSize + chunk
	sizes = append(sizes, min(transport.MinRecord+1, longest), 40, longest-1, longest)
	there, back := Records(1, 10*len(sizes), sizes...), Records(2, 10*len(sizes), sizes...)
	a.Node.Task, b.Node.Task = a.Sending(there), b.Sending(back)
	c.Expect(b, there)
	c.Expect(a, back)
	for _, record := range there[:len(sizes)] {
		exchange(c, a, b, [][]byte{record})
	}
}

func recordsBeforeStartAreKept(_ *testing.T, c *Cluster) {
	receiver := c.Add()
	c.Connect(receiver, c.Add()) // so that it polls in earnest
	a, b := c.Join(c.Add(), receiver)
	a.Begin()
	records := Records(1, 400, 40, transport.MinRecord)
	a.Node.Task = a.Sending(records)
	c.Settle()
	b.Begin()
	c.Expect(b, records)
}

func hintLosesNothing(_ *testing.T, c *Cluster) {
	a, b := c.Pair()
	b.OnRecord = func(record []byte) bool {
		b.Records = append(b.Records, bytes.Clone(record))
		return false
	}
	exchange(c, a, b, Records(1, 500, 32, 48, 3000))
}

func receiverMayReply(t *testing.T, c *Cluster) {
	a, b := c.Pair()
	b.OnRecord = func(record []byte) bool {
		if !b.TrySend(record) {
			t.Error("an idle link refused a reply")
		}
		b.Link.Flush()
		return true
	}
	for _, record := range Records(1, 30, 40, 2000) {
		exchange(c, a, a, [][]byte{record})
	}
}

func armedNodeWakes(_ *testing.T, c *Cluster) {
	a, b := c.Pair()
	for _, record := range Records(1, 5, 40) {
		c.Until("Arm to report no work", b.Node.Transport.Arm)
		b.Node.Stopped = true
		a.Node.Task = a.Sending([][]byte{record})
		c.Until("a descriptor to be ready", func() bool { return b.Node.allowDelivery(b.Node.Check) })
		b.Node.Stopped = false
		c.Expect(b, [][]byte{record})
	}
}

func fullLinkWakesOnRoom(_ *testing.T, c *Cluster) {
	a, b := c.Pair()
	sent, more := c.Fill(a, b), Records(9, 200, transport.MinRecord)
	a.Node.Task = a.Sending(more)
	b.Node.Stopped = false
	c.Expect(b, slices.Concat(sent, more))
}

func stoppedPeerHoldsUpNoOther(_ *testing.T, c *Cluster) {
	toStopped, stopped := c.Pair()
	toLive, live := c.Connect(toStopped.Node, c.Add())
	sent := c.Fill(toStopped, stopped)
	exchange(c, toLive, live, Records(1, 300, transport.MinRecord, 40))
	exchange(c, live, toLive, Records(2, 300, transport.MinRecord, 40))
	stopped.Node.Stopped = false
	c.Expect(stopped, sent)
}

func manySendersKeepTheirOrders(_ *testing.T, c *Cluster) {
	receiver := c.Add()
	want := map[*End][][]byte{}
	for i := range 6 {
		from, to := c.Connect(c.Add(), receiver)
		want[to] = Records(i, 200, 32, 100+i, transport.MinRecord, 700)
		from.Node.Task = from.Sending(want[to])
	}
	for to, records := range want {
		c.Expect(to, records)
	}
}

func refusedLandingDeliversNothing(t *testing.T, c *Cluster) {
	a, b := c.Pair()
	b.refuseLanding = true
	a.Node.Task = a.Sending(Records(1, 1, headSize+a.Link.Traits().Chunk))
	c.Until("the record", func() bool { return b.landings > 0 || len(b.Records) > 0 })
	if b.landings == 0 {
		t.Skip("the link delivers its longest record without Land")
	}
	c.Settle()
	if len(b.Records) > 0 {
		t.Error("a record was delivered after Land had called it invalid")
	}
}

func fenceSilencesTheReceiver(t *testing.T, c *Cluster) {
	a, b := c.Pair()
	b.Node.Stopped = true
	a.Node.Task = a.Sending(Records(1, 50, 1000))
	c.Settle()
	b.fence()
	b.Node.Stopped = false
	c.Settle()
	if len(b.Records) > 0 {
		t.Errorf("%d records were delivered after Fence", len(b.Records))
	}
}

func drainedRecordsPrecedeDown(t *testing.T, c *Cluster) {
	a, b := c.Pair()
	records := c.Fill(a, b)
	if !a.Link.Drained() {
		b.Node.Stopped = false
		c.Until("Drained", a.Link.Drained)
	}
	a.fence() // from here on, a's node need do nothing for the records' sake
	b.Node.Stopped = false
	c.Hangup(a)
	c.Until("Down", func() bool { return b.Err != nil })
	c.Expect(b, records)
	if b.TrySend(records[0]) {
		t.Error("Send took a record after Down")
	}
	c.Settle() // a second Down would be an error
}

func closingUnstartedLinkIsDown(_ *testing.T, c *Cluster) {
	a, b := c.Join(c.Add(), c.Add())
	a.Begin()
	c.Hangup(b)
	c.Until("Down", func() bool { return a.Err != nil })
	c.Hangup(a)

	a, b = c.Connect(a.Node, b.Node)
	exchange(c, a, b, Records(1, 10, 100))
}

// A transport with no handshake may instead report the loss by Down.
func joinFailsIfThePeerLeaves(t *testing.T, c *Cluster) {
	n := c.Add()
	near, far := socketPair(t, n.Transport.Network())
	must(t, far.Close())
	link, err := n.Transport.Join(near, 1)
	must(t, near.Close())
	if err == nil {
		e := &End{Node: n, Link: link}
		n.ends = append(n.ends, e)
		e.Begin()
		c.Until("Down", func() bool { return e.Err != nil })
	}
}
