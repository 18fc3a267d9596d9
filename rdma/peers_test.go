package rdma

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"runtime"
	"testing"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
	"github.com/tryst/tryst/internal/wire"
)

// A service is a cluster with one server, which may never register memory with remote rights.
type service struct {
	*transporttest.Cluster
	server *transporttest.Node
}

type sealedDevice struct {
	cgo.Device
	t *testing.T
}

func (d sealedDevice) Register(m *cgo.Memory, buf []byte, access cgo.Access) error {
	if access&(cgo.RemoteRead|cgo.RemoteWrite) != 0 {
		d.t.Errorf("the server registers %d bytes with access %#x", len(buf), access)
	}
	return d.Device.Register(m, buf, access)
}

// newService leaves out strictDevice if there are to be crowds, since its checks visit every pair.
func newService(t *testing.T, crowds bool) service {
	config := &Config{Peers: Clients, Secret: []byte(rand.Text())}
	c := transporttest.NewCluster(t, openerWith(t, config, func(d cgo.Device) cgo.Device {
		if !crowds {
			d = newStrictDevice(t, d)
		}
		if config.Peers == Clients {
			d = sealedDevice{d, t}
		}
		return d
	}))
	s := service{c, c.Add()}
	config.Peers = Servers
	return s
}

// dial returns the two ends of a new client's link.
func (s service) dial() (client, server *transporttest.End) { return s.Connect(s.Add(), s.server) }

func TestAServerMovesBothWaysAndExposesNothing(t *testing.T) {
	onEachDevice(t, func(t *testing.T) {
		s := newService(t, false)
		client, server := s.dial()
		exchange(s.Cluster, client, server, 3*packetWindow)
		exchange(s.Cluster, server, client, 3*packetWindow)
		if rings := s.server.Counter("rings") + client.Node.Counter("rings"); rings > 0 {
			t.Errorf("there are %d rings", rings)
		}
		if region := server.Link.Expose(make([]byte, block), false); region != (wire.Region{}) || s.server.Log.String() != "" {
			t.Errorf("the server exposed %+v, and logged %q", region, s.server.Log.String())
		}
		put, held, got := transporttest.Noise(1, 3*maxPiece), make([]byte, 3*maxPiece), make([]byte, 3*maxPiece)
		s.Move(server, &transport.Move{Local: held, Remote: client.Expose(put, false)})
		s.Move(server, &transport.Move{Write: true, Local: held, Remote: client.Expose(got, true)})
		exchange(s.Cluster, server, client, 1)
		if !bytes.Equal(got, put) {
			t.Error("what the server read and wrote back differs")
		}
		// Each of these needs a signal, which must be one that a server accepts.
		for range 2 * maxEmpty {
			exchange(s.Cluster, client, server, 1)
			s.Until("Drained", client.Link.Drained)
		}
		s.Settle()
		must(t, errors.Join(client.Err, server.Err))
	})
}

func TestAServerStripesWithoutAKeyOfItsOwn(t *testing.T) {
	peers := Clients
	c := stripedClusterOf(t, &peers, 2)
	node := c.Add()
	peers = Servers
	server, client := c.Connect(node, c.Add())
	want, got := transporttest.Noise(1, minStriped), make([]byte, minStriped)
	c.Move(server, &transport.Move{Write: true, Local: want, Remote: client.Expose(got, true)})
	exchange(c, server, client, 1)
	if !bytes.Equal(got, want) || node.Counter("striped_bytes") == 0 {
		t.Error("the bytes are wrong, or took one rail")
	}
	for _, l := range railsOf(server) {
		if open := deviceOf(l).remoteBytes(); open > 0 {
			t.Errorf("%d bytes of the server's have a remote key", open)
		}
	}
}

func TestABadClientBreaksOnlyItsOwnLink(t *testing.T) {
	post := func(l *link, work cgo.Work) {
		work.Signaled = true
		l.push(request{}, work)
		l.Flush()
	}
	for name, misbehave := range map[string]func(service, *link){
		"writes": func(_ service, l *link) { post(l, cgo.Work{Op: cgo.Write}) },
		"reads": func(s service, l *link) {
			theirs, ours := adapterOf(s.server).receives[0].memory.RemoteKey, l.adapter.receiveSlot(0)
			post(l, cgo.Work{
				Op: cgo.Read, Buffer: cgo.Buffer{Addr: ours.addr, Length: 8, Key: ours.key},
				RemoteAddr: adapterOf(s.server).receiveSlot(0).addr, RemoteKey: theirs,
			})
		},
		"sends too long a packet": func(_ service, l *link) {
			ours := l.adapter.receiveSlot(0)
			post(l, cgo.Work{Op: cgo.Send, Buffer: cgo.Buffer{Addr: ours.addr, Length: 2 * slotSize, Key: ours.key}})
		},
		"sends nonsense": func(_ service, l *link) {
			l.Send(make([]byte, 40), nil)
			copy(l.open.bytes[headerSize:], "nonsense")
			l.Flush()
		},
		"asks for a ring": func(_ service, l *link) {
			l.tell(wantControl, control{node: 1})
			l.Flush()
		},
		"floods with empty packets": func(_ service, l *link) {
			for range maxEmpty + 1 {
				post(l, cgo.Work{Op: cgo.Send})
			}
		},
		"ignores its credit": func(s service, l *link) {
			served := adapterOf(s.server).links[l.pair.(*strictPair).path.Pair]
			s.server.Stopped = true
			flood := func() {
				for l.credited = l.sentPackets; l.Put(1, 2, nil); {
					l.credited = l.sentPackets
				}
				l.adapter.harvestAll()
			}
			s.Until("a full receive queue", func() bool { flood(); return l.packets >= receiveSlots })
			s.server.Stopped = false
			s.Until("the server to notice", func() bool { flood(); return served.deaf })
		},
	} {
		t.Run(name, func(t *testing.T) {
			needAdapter(t)
			s := newService(t, false)
			good, served := s.dial()
			bad, refused := s.dial()
			exchange(s.Cluster, refused, bad, 1)
			bad.Node.Stopped = true
			misbehave(s, linkOf(bad))
			s.Until("Down", func() bool { return refused.Err != nil })
			if name == "ignores its credit" && !errors.Is(refused.Err, errFlood) {
				t.Errorf("the link ended with %v", refused.Err)
			}
			s.Hangup(refused)
			exchange(s.Cluster, good, served, 2*receiveSlots)
			exchange(s.Cluster, served, good, 3)
		})
	}
}

func TestClientsThatStopOrUseAllTheirCreditHoldUpNoOther(t *testing.T) {
	s := newService(t, false)
	good, served := s.dial()
	record := make([]byte, transport.MinRecord)
	for range 8 {
		stopped, server := s.dial()
		exchange(s.Cluster, stopped, server, 1)
		stopped.Node.Stopped = true
		s.server.Task = server.Sending(transporttest.Records(1, 2*packetWindow, len(record)))
		s.Until("a full window", func() bool { return linkOf(server).sentPackets == packetWindow })
	}
	busy, server := s.dial()
	server.OnRecord = func([]byte) bool { return false }
	busy.Node.Task = func() (sent bool) {
		defer busy.Link.Flush()
		return busy.Link.Send(nil, record)
	}
	s.server.Stopped = true
	s.Until("a full window", func() bool { return linkOf(busy).sentPackets >= earlyPackets })
	s.server.Stopped = false
	exchange(s.Cluster, good, served, 2*receiveSlots)
	exchange(s.Cluster, served, good, 2*receiveSlots)
	must(t, server.Err)
}

type footprint struct{ heap, descriptors, goroutines, pairs int }

func (s service) footprint(t *testing.T) footprint {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	descriptors, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	return footprint{int(stats.HeapAlloc), len(descriptors), runtime.NumGoroutine(), adapterOf(s.server).pairs}
}

func TestThousandsOfLinksComeAndGo(t *testing.T) {
	needAdapter(t)
	const links = 2000
	s := newService(t, true)
	clients := s.Add()
	wave := func() (full footprint) {
		var ends []*transporttest.End
		for range links {
			client, server := s.Connect(clients, s.server)
			exchange(s.Cluster, client, server, 1)
			exchange(s.Cluster, server, client, 1)
			ends = append(ends, client, server)
		}
		// These lists are all that Poll and Arm visit.
		a := adapterOf(s.server)
		s.Until("idle links to leave every list", func() bool {
			a.forgetSettled()
			return len(a.unsettled)+len(a.telling)+len(a.inbox)+len(a.lender.loans) == 0
		})
		full = s.footprint(t)
		s.Hangup(ends...)
		s.Settle()
		return full
	}
	wave()
	before := s.footprint(t)
	full := wave()
	after := s.footprint(t)
	if each := (full.heap - before.heap) / (2 * links); each > 12<<10 || full.pairs != links {
		t.Errorf("each end of %d idle links takes %d bytes", full.pairs, each)
	}
	if after.heap > before.heap+links*64 || after.descriptors > before.descriptors || after.goroutines > before.goroutines || after.pairs > 0 {
		t.Errorf("%d links left %+v, and before them there was %+v", links, after, before)
	}
}

// mutedDevice never reports that a pair is quiet.
type mutedDevice struct{ cgo.Device }

func (d mutedDevice) NextEvent() (cgo.Event, bool) {
	event, ok := d.Device.NextEvent()
	event.Kind = cgo.Other
	return event, ok
}

func TestLinksThatNeverStartLeaveNoQueuePairs(t *testing.T) {
	needAdapter(t)
	s := newService(t, true)
	a, clients := adapterOf(s.server), s.Add()
	leave := func() {
		client, server := s.Join(clients, s.server)
		client.Begin()
		client.Link.Send(make([]byte, 40), nil)
		client.Link.Flush()
		s.Hangup(server, client)
	}
	for range receiveSlots {
		leave()
	}
	if a.pairs > 1 {
		t.Errorf("a server that has started no link has %d queue pairs", a.pairs)
	}
	client, server := s.dial()
	exchange(s.Cluster, client, server, 3)
	a.device = mutedDevice{a.device}
	leave()
	s.Until("the end of a pair that is never reported quiet", func() bool { return a.pairs == 1 })
}
