package rdma

import (
	"encoding/binary"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

var (
	ringHost = flag.Int("host", -1, "for TestRingsAcrossHosts: which host this is, 0 or 1")
	ringRoot = flag.String("root", "", "for TestRingsAcrossHosts: host 0's `address`; 5 ports from there up must be free on both")
	ringRank = flag.Int("rank", -1, "set by TestRingsAcrossHosts, for a process that is one rank")
)

// Ranks 0 to 2 are on host 0, and each is linked to ranks 3 to 5 on host 1.
const (
	ranksPerHost = 3

	victim, neighbour, conductor = 1, 2, 3
	// The miser has one ring, for which a rank on each host competes.
	farRival, miser, nearRival = 0, 4, 5
)

// TestRingsAcrossHosts runs on two hosts at once, each starting its ranks as processes.
func TestRingsAcrossHosts(t *testing.T) {
	if *ringRank >= 0 {
		newRingRank(t).play()
		return
	}
	if *ringHost < 0 {
		t.Skip("needs -host and -root, on two hosts")
	}
	var ranks sync.WaitGroup
	for i := range ranksPerHost {
		rank := *ringHost*ranksPerHost + i
		ranks.Go(func() {
			output, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-verbs",
				"-root="+*ringRoot, "-rank="+strconv.Itoa(rank)).CombinedOutput()
			want := "<nil>"
			if rank == victim {
				want = "signal: killed"
			}
			if fmt.Sprint(err) != want || !strings.Contains(string(output), "shares") {
				t.Errorf("rank %d ended with %v", rank, err)
			}
			t.Logf("rank %d:\n%s", rank, output)
		})
	}
	ranks.Wait()
}

type ringPlayer struct {
	*site
	t     *testing.T
	node  *transporttest.Node
	peers map[int]*talk
}

// A talk is a link on which every record is numbered, and some carry a word.
type talk struct {
	*transporttest.End
	sent, received uint32
	words          []string
}

func newRingRank(t *testing.T) *ringPlayer {
	p := &ringPlayer{site: newSite(t), t: t, peers: map[int]*talk{}}
	p.job = *ringRoot
	p.node = p.rankOn("") // the hosts alone tell the nodes apart
	if *ringRank < ranksPerHost {
		p.accept(ranksPerHost)
		return p
	}
	for peer := range ranksPerHost {
		p.dial(peer)
	}
	return p
}

// addressOf gives a rank on host 1 a loopback address, since only its neighbour dials it.
func (p *ringPlayer) addressOf(rank int) *net.TCPAddr {
	address, err := net.ResolveTCPAddr("tcp", *ringRoot)
	must(p.t, err)
	if address.Port += rank; rank >= ranksPerHost {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address
}

func (p *ringPlayer) accept(peers int) {
	listener, err := net.ListenTCP("tcp", p.addressOf(*ringRank))
	must(p.t, err)
	defer listener.Close()
	must(p.t, listener.SetDeadline(time.Now().Add(3*time.Minute)))
	for range peers {
		conn, err := listener.Accept()
		must(p.t, err)
		var peer uint8
		must(p.t, binary.Read(conn, binary.LittleEndian, &peer))
		p.join(conn, int(peer))
	}
}

func (p *ringPlayer) dial(peer int) {
	var conn net.Conn
	eventually(p.t, "a listener", func() bool {
		var err error
		conn, err = net.DialTCP("tcp", nil, p.addressOf(peer))
		return err == nil
	})
	must(p.t, binary.Write(conn, binary.LittleEndian, uint8(*ringRank)))
	p.join(conn, peer)
}

func (p *ringPlayer) join(conn net.Conn, peer int) {
	k := &talk{End: &transporttest.End{Node: p.node}}
	k.OnRecord = func(record []byte) bool {
		if number := binary.LittleEndian.Uint32(record); number != k.received {
			p.t.Fatalf("record %d of rank %d came in the place of %d", number, peer, k.received)
		}
		k.received++
		if word := strings.TrimSpace(string(record[4:])); word != "" {
			k.words = append(k.words, word)
		}
		return true
	}
	must(p.t, k.Join(conn, peer))
	k.Begin()
	p.peers[peer] = k
}

func (k *talk) trySay(word string) bool {
	if !k.TrySend(fmt.Appendf(binary.LittleEndian.AppendUint32(nil, k.sent), "%1000s", word)) {
		return false
	}
	k.sent++
	k.Link.Flush()
	return true
}

func (p *ringPlayer) say(peer int, word string) {
	p.Until("room for "+word, func() bool { return p.peers[peer].trySay(word) })
}

func (p *ringPlayer) hear(peer int) (word string) {
	k := p.peers[peer]
	p.Until(fmt.Sprint("a word from rank ", peer), func() bool { return len(k.words) > 0 || k.Err != nil })
	if len(k.words) == 0 {
		p.t.Fatalf("rank %d is down: %v", peer, k.Err)
	}
	word, k.words = k.words[0], k.words[1:]
	return word
}

// stream sends to a peer until it has had enough.
func (p *ringPlayer) stream(peer int) {
	p.node.Task = func() bool { return p.peers[peer].trySay("") }
	p.hear(peer)
	p.node.Task = nil
	p.say(peer, "end")
}

func (p *ringPlayer) endStream(peer int) {
	p.say(peer, "enough")
	p.hear(peer)
}

func (p *ringPlayer) play() {
	p.shareRings()
	switch *ringRank {
	case victim:
		p.beVictim()
	case neighbour:
		p.beNeighbour()
	case conductor:
		p.conduct()
	case miser:
		p.accept(1)
		p.beMiser()
	case nearRival:
		p.dial(miser)
		fallthrough
	case farRival:
		p.hear(miser)
		p.stream(miser)
	}
	for peer := range p.peers {
		if peer != victim {
			p.say(peer, "bye")
		}
	}
	for peer, k := range p.peers {
		if peer != victim {
			p.hear(peer)
			p.Until("Drained", func() bool { return k.Link.Drained() || k.Err != nil })
		}
	}
}

func (p *ringPlayer) shareRings() {
	tableOf(p.t, &adapterOf(p.node).node)
	for range 2 * busyPackets {
		for peer := range p.peers {
			p.say(peer, "") // This one may have to wake the peer.
			p.say(peer, "round")
		}
		for peer := range p.peers {
			p.hear(peer)
		}
	}
	wantCounters(p.t, p.node, map[string]int{"rings": 1, "ring_senders": ranksPerHost, "queue_pairs": ranksPerHost})
	if p.t.Failed() || p.node.Counter("records_by_ring") == 0 {
		p.t.Fatal("the rings are not as they should be")
	}
	fmt.Printf("it shares %d ring among %d senders, and sent %d records by ring and %d by SEND\n",
		p.node.Counter("rings"), p.node.Counter("ring_senders"), p.node.Counter("records_by_ring"), p.node.Counter("records_by_send"))
}

// beVictim signals itself between reserving a place and writing there.
func (p *ringPlayer) beVictim() {
	p.say(conductor, strconv.Itoa(os.Getpid()))
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		p.hear(conductor)
		tap := tapOf(p.node)
		tap.onPost = func(work []cgo.Work) {
			if work[0].Op == cgo.Write && work[0].Length > 1 {
				tap.onPost = nil
				must(p.t, raise(signal))
			}
		}
		p.stream(conductor)
	}
}

// raise returns only after the signal has taken effect, which one to the process need not.
func raise(signal syscall.Signal) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return syscall.Tgkill(os.Getpid(), syscall.Gettid(), signal)
}

func (p *ringPlayer) beNeighbour() {
	pid, err := strconv.Atoi(p.hear(conductor))
	must(p.t, err)
	p.Until("the victim to stop", func() bool { return processState(pid) == 'T' })
	p.stream(conductor)
	p.hear(conductor)
	must(p.t, syscall.Kill(pid, syscall.SIGCONT))
	p.hear(conductor)
	p.stream(conductor)
}

// beMiser has lent its ring to host 0. It goes to host 1, and comes back.
func (p *ringPlayer) beMiser() {
	adapterOf(p.node).lender.budget = 1
	for i, rival := range []int{nearRival, farRival} {
		adapterOf(p.node).lender.clock += idlePackets - 2*busyPackets // TestIdleRingGoesToABusyNode waits in full
		p.say(rival, "go")
		p.Until(fmt.Sprint("a packet in the ring from rank ", rival), func() bool {
			if rings := p.node.Counter("rings"); rings > 1 {
				p.t.Fatalf("%d rings are lent", rings)
			}
			loan := linkOf(p.peers[rival].End).lent.loan
			return loan != nil && int(loan.number) == i+2 && loan.window.Tail() > 0
		})
		p.endStream(rival)
		wantCounters(p.t, p.node, map[string]int{"rings": 1, "ring_senders": 1, "rings_reclaimed": i + 1})
	}
}

func (p *ringPlayer) conduct() {
	await := func(abandoned, rings, senders int) {
		p.Until(fmt.Sprintf("%d rings with %d senders, and %d abandoned", rings, senders, abandoned), func() bool {
			return p.node.Counter("rings_abandoned") == abandoned && p.node.Counter("rings") == rings && p.node.Counter("ring_senders") == senders &&
				int(adapterOf(p.node).lender.lastLoan) == abandoned+1
		})
	}
	p.say(neighbour, p.hear(victim))
	p.say(victim, "stop")
	await(1, 2, 2) // the stopped sender keeps the old ring, and its neighbour has a new one
	p.endStream(neighbour)
	p.say(neighbour, "resume it")
	await(1, 1, 2)
	p.endStream(victim)

	p.say(victim, "die")
	p.Until("the victim's death", func() bool { return p.peers[victim].Err != nil })
	p.Hangup(p.peers[victim].End)
	p.say(neighbour, "go on")
	await(2, 1, 1)
	p.endStream(neighbour)
	p.t.Logf("took %d records in order from the victim, and %d from its neighbour", p.peers[victim].received, p.peers[neighbour].received)
}
