package shm

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// A star is one node with links to many.
type star struct {
	*transporttest.Cluster
	hub           *transporttest.Node
	inner, spokes []*transporttest.End // the hub's ends, and the others'
}

func newStar(t *testing.T, peers int) *star {
	memory, err := arena.New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = memory.Close() })
	s := &star{Cluster: transporttest.NewCluster(t, func(host transport.Host) (transport.Transport, error) { return Open(host, memory, peers+1) })}
	s.hub = s.Add()
	for range peers {
		inner, spoke := s.Connect(s.hub, s.Add())
		s.inner, s.spokes = append(s.inner, inner), append(s.spokes, spoke)
	}
	return s
}

func (s *star) counter(name string) int {
	counters := map[string]uint64{}
	s.hub.Transport.Count(counters)
	return int(counters[name])
}

// sendInward delivers records from a spoke to the hub.
func (s *star) sendInward(spoke int, records [][]byte) {
	s.spokes[spoke].Node.Task = s.spokes[spoke].Sending(records)
	s.Expect(s.inner[spoke], records)
}

// The worst that traffic can do: every lane is written all round, and every peer has
// the longest record in flight at once.
func TestMemoryIsBoundedAfterABurst(t *testing.T) {
	settled := func(peers int) int {
		s := newStar(t, peers)
		checked := func() (counted, allocated int) {
			var stat unix.Stat_t
			if err := unix.Fstat(s.hub.Transport.(*shm).file, &stat); err != nil {
				t.Fatal(err)
			}
			counted, allocated = s.counter("shm.channel_bytes"), int(stat.Blocks)*512
			if allocated > counted || allocated < counted*9/10 {
				t.Errorf("%d peers: %d bytes are counted, and the kernel has allocated %d", peers, counted, allocated)
			}
			return counted, allocated
		}
		for spoke := range laneCount + 1 {
			s.sendInward(spoke, transporttest.Records(spoke, 4*hotCells+wideLaneSize/eager.MaxBody, eager.MaxRecord))
		}
		burst := transporttest.Records(0, 1, eager.MaxRecord)
		for peer, end := range s.inner {
			if !end.TrySend(burst[0]) {
				t.Fatalf("peer %d has no cell", peer)
			}
		}
		_, peak := checked()
		overflow := s.counter("shm.overflow_bytes")
		for _, end := range s.spokes {
			s.Expect(end, burst)
		}
		s.Until("the hub to give memory back in its sleep", func() bool { return s.counter("shm.overflow_bytes") == 0 })
		counted, allocated := checked()
		if overflow == 0 || peak-allocated < overflow/2 || s.counter("shm.channels") > 1+laneCount || s.counter("shm.peers") != peers {
			t.Errorf("%d peers: an overflow of %d took the kernel's %d bytes to %d", peers, overflow, peak, allocated)
		}
		return counted
	}
	few, many := settled(40), settled(127)
	if perPeer := (many - few) / (127 - 40); many > 4<<20 || perPeer > 1<<10 {
		t.Errorf("127 peers take %d bytes, and each added one %d", many, perPeer)
	}
}
