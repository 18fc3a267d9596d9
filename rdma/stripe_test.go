package rdma

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// stripedCluster's nodes have these numbers of rails, in turn. They are on the
// host's usable ports, and on the same again if it has too few.
func stripedCluster(t *testing.T, rails ...int) *transporttest.Cluster {
	return stripedClusterOf(t, new(Peers), rails...)
}

// stripedClusterOf reads peers as it adds each node.
func stripedClusterOf(t *testing.T, peers *Peers, rails ...int) *transporttest.Cluster {
	needDevice(t)
	reports, err := Survey(choose())
	must(t, err)
	reports = slices.DeleteFunc(reports, func(r PortReport) bool { return r.Problem != nil })
	nodes := 0
	return transporttest.NewCluster(t, func(host transport.Host) (transport.Transport, error) {
		b, count := new(bundle), rails[nodes%len(rails)]
		nodes++
		for position := range count {
			opened, err := strictOpener(t, Config{Ports: []PortName{reports[position%len(reports)].Name}, GID: anyGID, Peers: *peers})(host)
			if err == nil {
				a := opened.(*bundle).rails[0].adapter
				a.port.extra = position > 0
				err = b.add(a, position, count, nil)
			}
			if err != nil {
				return nil, errors.Join(err, b.Close())
			}
		}
		return b, nil
	})
}

func railsOf(e *transporttest.End) []*link {
	s, striped := e.Link.(*stripedLink)
	if !striped {
		return []*link{linkOf(e)}
	}
	links := []*link{s.link}
	for _, extra := range s.extras {
		links = append(links, extra.link)
	}
	return links
}

func deviceOf(l *link) *strictDevice { return l.adapter.device.(*strictDevice) }

func TestStripesCopyExactlyTheirRangeOverTheCommonRails(t *testing.T) {
	for _, rails := range [][]int{{3, 3}, {2, 3}, {2, 1}} {
		t.Run(fmt.Sprint(rails), func(t *testing.T) {
			c := stripedCluster(t, rails...)
			a, b := c.Pair()
			exchange(c, a, b, 3)
			for _, write := range []bool{false, true} {
				const size = minStriped + 5
				local, remote := transporttest.Noise(1, size+2), transporttest.Noise(2, size+2)
				wantLocal, wantRemote := bytes.Clone(local), bytes.Clone(remote)
				if write {
					copy(wantRemote[1:], local[1:1+size])
				} else {
					copy(wantLocal[1:], remote[1:1+size])
				}
				carried := make([]int, slices.Min(rails))
				for i, l := range railsOf(a) {
					deviceOf(l).onPost = func(w cgo.Work) { carried[i] += int(w.Length) }
				}
				region := b.Link.Expose(remote, write)
				c.Move(a, &transport.Move{Write: write, Local: local[1 : 1+size], Remote: region, Offset: 1})
				b.Link.Unexpose(region)
				if !bytes.Equal(local, wantLocal) || !bytes.Equal(remote, wantRemote) || slices.Min(carried) < size/len(carried)-8 {
					t.Errorf("with Write %t the bytes are wrong, or the rails carried %v; the link's error is %v", write, carried, a.Err)
				}
				for i, l := range railsOf(b) {
					if l.adapter.registry.exposures() > 0 {
						t.Errorf("rail %d keeps an exposure after Unexpose", i)
					}
				}
				a, b = b, a
			}
		})
	}
}

// Soft-RoCE has placed a write by the time that it completes, so this checks for
// the read that hardware needs.
func TestWritesOnFurtherRailsAreConfirmed(t *testing.T) {
	c := stripedCluster(t, 2)
	a, b := c.Pair()
	c.Settle()
	data, target := transporttest.Noise(1, 3*maxPiece+1), make([]byte, 3*maxPiece+1)
	extra := railsOf(a)[1]
	var ops []cgo.Op
	deviceOf(extra).onPost = func(w cgo.Work) {
		if w.Length > 0 { // An empty write only asks for a completion.
			ops = append(ops, w.Op)
		}
	}
	c.Move(a, &transport.Move{Write: true, Local: data, Remote: b.Expose(target, true)})
	if !slices.Equal(ops, []cgo.Op{cgo.Write, cgo.Read, cgo.Write, cgo.Read}) || extra.movingBytes > 0 || extra.adapter.moves > 0 || !bytes.Equal(target, data) {
		t.Errorf("the Move ended with wrong bytes, or after %v on the second rail, of which %d are in flight", ops, extra.adapter.moves)
	}
}

func TestExposuresPastTheSlotsUseOneRail(t *testing.T) {
	c := stripedCluster(t, 2)
	a, b := c.Pair()
	c.Settle()
	data := transporttest.Noise(1, minStriped)
	for i := range stripeSlots + 1 {
		region := b.Expose(data, false)
		c.Until("the key", railsOf(b)[1].Drained)
		if striped := ticketOf(region) != 0; striped != (i < stripeSlots) {
			t.Fatalf("exposure %d has the key %#x", i, region.Key)
		}
		if got := make([]byte, len(data)); i >= stripeSlots-1 {
			if c.Move(a, &transport.Move{Local: got, Remote: region}); !bytes.Equal(got, data) {
				t.Errorf("wrong bytes from exposure %d; the link's error is %v", i, a.Err)
			}
		}
	}
}

func TestTicketsAreNeverZeroOrRepeatedAtOnce(t *testing.T) {
	for _, last := range []ticket{0, stripeSlots, 1<<32 - stripeSlots} {
		for _, slot := range []int{0, stripeSlots - 1} {
			if next := (last + ticket(slot)).next(slot); next == 0 || next == last+ticket(slot) || next.slot() != slot {
				t.Errorf("in slot %d, %#x follows %#x", slot, next, last)
			}
		}
	}
}

func TestARailThatCannotRegisterLeavesTheLeadingBytesInPlace(t *testing.T) {
	c := stripedCluster(t, 2)
	a, b := c.Pair()
	for _, e := range []*transporttest.End{a, b} {
		data, target := transporttest.Noise(1, 2*minStriped), make([]byte, 2*minStriped) // not in the cache
		device := deviceOf(railsOf(e)[1])
		device.limit = device.registered + 1
		m := &transport.Move{Local: target, Remote: b.Expose(data, false)}
		// The exposing side's failure only confines the Move to the first rail.
		want := map[*transporttest.End]int{a: minStriped, b: len(data)}[e]
		if refused := len(c.Move(a, m)) > 0; refused != (e == a) || m.Done != want || !bytes.Equal(target[:want], data[:want]) {
			t.Errorf("refused is %t after %d bytes, want %d, or they are wrong", refused, m.Done, want)
		}
	}
}

func TestABrokenRailEndsTheLinkAndFenceCoversAll(t *testing.T) {
	c := stripedCluster(t, 2)
	a, b := c.Pair()
	c.Settle()
	target := make([]byte, 2*maxPiece)
	m := &transport.Move{Write: true, Local: transporttest.Noise(1, len(target)), Remote: b.Expose(target, true)}
	records := transporttest.Records(1, 1, 100)
	a.TrySend(records[0])
	a.Link.Flush()
	c.Until("Drained", a.Link.Drained)
	// The Move stops short of its last request, so that Moved cannot come.
	c.Until("both stripes", func() bool { return a.Link.Move(m) == transport.Advanced && m.Done == len(target) })
	railsOf(b)[1].fail(errors.New("the second rail broke"))
	c.Until("Down", func() bool { return b.Err != nil })
	wantError(t, b.Err, "second rail")
	c.Expect(b, records)
	c.Until("Fence", b.Link.Fence)
	clear(target)
	c.Settle()
	if bytes.Count(target, []byte{0}) != len(target) || slices.ContainsFunc(railsOf(b), func(l *link) bool { return l.pair != nil }) {
		t.Error("a rail outlived Fence")
	}
}

func TestAMalformedKeyIsDown(t *testing.T) {
	c := stripedCluster(t, 2)
	a, b := c.Pair()
	extra := railsOf(a)[1]
	extra.Send(make([]byte, keyRecordSize-1), nil)
	extra.Flush()
	c.Until("Down", func() bool { return b.Err != nil })
	wantError(t, b.Err, "malformed key")
}
