package rdma

import (
	"math/bits"
	"testing"
	"time"

	"github.com/tryst/tryst/cgo"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

func TestRetriesFitThePeerTimeout(t *testing.T) {
	for asked := time.Millisecond; asked < 100*time.Hour; asked += asked / 17 {
		timeout := usableTimeout(asked)
		interval, retries := retrySchedule(timeout)
		lastTry, death := time.Duration(retries)*interval, time.Duration(retries+1)*interval
		units := uint64(interval / (4096 * time.Nanosecond))
		if retries < 1 || retries > 6 || bits.OnesCount64(units) != 1 || units > 1<<31 || death > timeout || lastTry < timeout*6/10 {
			t.Fatalf("%v gives %d retries, %v apart", timeout, retries, interval)
		}
	}
}

func TestStoppedPeerOutlastsThePeerTimeout(t *testing.T) {
	s := newSite(t)
	s.config.PeerTimeout = time.Second
	sender, receiver := s.rankOn("a"), s.rankOn("b")
	routes := []route{s.route(sender, receiver), s.route(sender, receiver), s.route(sender, receiver)}
	var sent [][][]byte
	for _, r := range routes {
		exchange(s.Cluster, r.from, r.to, 1)
	}
	for _, r := range routes {
		sent = append(sent, s.Fill(r.from, r.to))
	}
	since := time.Now()
	s.Until("the timeout to pass", func() bool { return time.Since(since) > 3*s.config.PeerTimeout/2 })
	if routes[2].from.Link.Drained() {
		t.Error("Drained, with packets that the peer has no slots for")
	}
	receiver.Stopped = false
	for i, r := range routes {
		s.Expect(r.to, sent[i])
		s.Until("Drained", r.from.Link.Drained)
		must(t, r.from.Err)
	}
}

func TestUnansweredPacketIsDown(t *testing.T) {
	s := newSite(t)
	s.config.PeerTimeout = 500 * time.Millisecond
	r := s.route(s.rankOn("a"), s.rankOn("b"))
	exchange(s.Cluster, r.from, r.to, 1)
	r.to.Node.Stopped = true
	must(t, linkOf(r.to).pair.Break()) // it drops what arrives, while its lifeline stays
	r.from.Sending(transporttest.Records(1, 1, transport.MinRecord))()
	s.Until("Down", func() bool { return r.from.Err != nil })
	wantError(t, r.from.Err, "retry")
}

func TestJoinFailsWithoutAPath(t *testing.T) {
	s := newSite(t)
	s.config.PeerTimeout = time.Second
	a, b := s.rankOn("a"), s.rankOn("b")
	tapOf(a).onConnect = func(path *cgo.Path) { path.Pair = numberLimit - 2 }
	for _, patience := range []string{"1s", retrialPatience.String()} {
		_, _, err := s.TryJoin(a, b)
		wantError(t, err, "trial packet", "no answer in "+patience, "tcp transport")
	}
	tapOf(a).onConnect = nil
	adapterOf(a).unreached.Clear() // a busy machine may need more than retrialPatience
	adapterOf(b).unreached.Clear()
	r := s.route(a, b)
	exchange(s.Cluster, r.from, r.to, 3)
}
