package conformance

import (
	"bytes"
	"fmt"
	"math"
	"net"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
)

func TestRule12WrongArgumentsAreInvalid(t *testing.T) { check(t, argumentCases) }

var argumentCases = []testCase{
	{name: "a rank out of range", traits: smallOnly, run: wrongRank},
	{name: "a tag out of range", traits: smallOnly, run: wrongTag},
	{name: "a wildcard in a send", traits: smallOnly, run: wildcardSend},
	{name: "a limit or length out of range", ranks: 1, traits: smallOnly, run: wrongLimit},
	{name: "a nil Comm", ranks: 1, traits: smallOnly, run: nilComm},
	{name: "a wrong root or a nil op", traits: smallOnly, run: wrongCollective},
	{name: "a bad or second Free", ranks: 1, traits: smallOnly, run: wrongFree},
	{name: "Free of the engine's own memory", traits: smallOnly, only: underAuto, run: freeOfEngineMemory},
	{name: "stray bytes at a rank's sockets", traits: ownWorld | ownProcess | oneHost, only: underAuto, run: strayBytes},
}

type call struct {
	name string
	run  func() error
}

func (t *rank) sendCalls(c *engine.Comm, dst, tag int) []call {
	buf := make([]byte, small)
	return []call{
		{"Send", func() error { return engine.Send(t.ctx, c, dst, tag, buf) }},
		{"Ssend", func() error { return engine.Ssend(t.ctx, c, dst, tag, buf) }},
		{"Isend", func() error { return errOf(engine.Isend(c, dst, tag, buf).Wait(t.ctx)) }},
		{"Issend", func() error { return errOf(engine.Issend(c, dst, tag, buf).Wait(t.ctx)) }},
		// Nobody sends what its other half asks for.
		{"Sendrecv", func() error { return errOf(engine.Sendrecv(t.ctx, c, dst, tag, buf, 0, 77, nil)) }},
	}
}

func (t *rank) pointToPointCalls(c *engine.Comm, peer, tag int) []call {
	buf := make([]byte, small)
	return append(t.sendCalls(c, peer, tag), []call{
		{"Recv", func() error { return errOf(engine.Recv(t.ctx, c, peer, tag, buf)) }},
		{"RecvGrow", func() error { return errOf2(engine.RecvGrow(t.ctx, c, peer, tag, buf, large)) }},
		{"Irecv", func() error { return errOf(engine.Irecv(c, peer, tag, buf).Wait(t.ctx)) }},
		{"Probe", func() error { return errOf(engine.Probe[byte](t.ctx, c, peer, tag)) }},
		{"Iprobe", func() error { return errOf2(engine.Iprobe[byte](c, peer, tag)) }},
		{"Sendrecv", func() error { return errOf(engine.Sendrecv(t.ctx, c, engine.NoRank, 0, nil, peer, tag, buf)) }},
	}...)
}

func (t *rank) collectiveCalls(c *engine.Comm) []call {
	parts := make([][]int, c.Size())
	return []call{
		{"Barrier", func() error { return c.Barrier(t.ctx) }},
		{"Bcast", func() error { return engine.Bcast(t.ctx, c, 0, []int{1}) }},
		{"Allreduce", func() error { return engine.Allreduce(t.ctx, c, []int{1}, engine.Sum) }},
		{"Reduce", func() error { return engine.Reduce(t.ctx, c, 0, []int{1}, engine.Sum) }},
		{"Gather", func() error { return errOf(engine.Gather(t.ctx, c, 0, []int{1}, nil, nil)) }},
		{"Allgather", func() error { return errOf(engine.Allgather(t.ctx, c, []int{1}, nil, nil)) }},
		{"Scatter", func() error { return errOf(engine.Scatter(t.ctx, c, 0, parts, nil)) }},
		{"Alltoall", func() error { return errOf(engine.Alltoall(t.ctx, c, parts, nil, nil)) }},
		{"Dup", func() error { return errOf(c.Dup(t.ctx)) }},
		{"Split", func() error { return errOf(c.Split(t.ctx, 0, 0)) }},
	}
}

func (t *rank) invalid(what string, calls []call) {
	t.Helper()
	for _, call := range calls {
		t.fails(call.name+" with "+what, call.run(), engine.ErrInvalid)
	}
}

// nothingWasSent asserts that the peer's failed calls left no message behind.
func (t *rank) nothingWasSent(c *engine.Comm) {
	t.Helper()
	t.exchange(c, 1-c.Rank(), small)
	t.nothingWaits(c)
}

func wrongRank(t *rank, c *engine.Comm) {
	for _, peer := range []int{-1, -2, c.Size(), 1 << 32, 1<<32 + 1, math.MaxInt, math.MinInt} {
		t.invalid(fmt.Sprint("rank ", peer), t.pointToPointCalls(c, peer, 0))
		equal(t, "Transport of no rank", c.Transport(peer), "")
		if got := c.WorldRank(peer); got >= 0 {
			t.Errorf("WorldRank(%d) is %d", peer, got)
		}
	}
	t.invalid("AnyTag as a rank", t.pointToPointCalls(c, engine.AnyTag, 0))
	t.nothingWasSent(c)
}

func wrongTag(t *rank, c *engine.Comm) {
	for _, tag := range []int{-1, -2, 1 << 31, 1 << 32, math.MaxInt, math.MinInt, engine.AnySource, engine.NoRank} {
		t.invalid(fmt.Sprint("tag ", tag), t.pointToPointCalls(c, 1-c.Rank(), tag))
	}
	t.nothingWasSent(c)
}

func wildcardSend(t *rank, c *engine.Comm) {
	t.invalid("AnySource", t.sendCalls(c, engine.AnySource, 0))
	t.invalid("AnyTag", t.sendCalls(c, 1-c.Rank(), engine.AnyTag))
	t.nothingWasSent(c)
}

func wrongLimit(t *rank, c *engine.Comm) {
	t.send(c, 0, 0, small)
	for _, n := range []int{-1, math.MinInt} {
		t.fails("RecvGrow", errOf2(engine.RecvGrow[byte](t.ctx, c, 0, 0, nil, n)), engine.ErrInvalid)
		t.fails("Alloc", errOf(engine.Alloc[byte](c, n)), engine.ErrInvalid)
	}
	t.recv(c, 0, 0, small)
	for _, n := range []int{math.MaxInt, math.MaxInt / 8, 1<<61 + 1} {
		if _, err := engine.Alloc[uint64](c, n); err == nil {
			t.Errorf("Alloc of %d words succeeded", n)
		}
	}
}

func nilComm(t *rank, _ *engine.Comm) {
	t.invalid("a nil Comm", t.pointToPointCalls(nil, 0, 0))
	t.invalid("a nil Comm", t.collectiveCalls(nil))
	t.fails("Alloc", errOf(engine.Alloc[byte](nil, 1)), engine.ErrInvalid)
	t.fails("Free", engine.Free(nil, []byte{1}), engine.ErrInvalid)
}

func wrongCollective(t *rank, c *engine.Comm) {
	for _, root := range []int{-1, c.Size(), engine.AnySource} {
		dup := t.dup(c)
		t.meet()
		t.inTurn(c, 0, func() {
			// Rank 1 may know by now that the communicator is broken, and say that instead.
			if err := engine.Bcast(t.ctx, dup, root, []int{1}); c.Rank() == 0 || err == nil {
				t.fails("Bcast", err, engine.ErrInvalid)
			}
		})
	}
	alone, err := c.Split(t.ctx, c.Rank(), 0)
	t.ok(err)
	t.fails("Allreduce", engine.Allreduce(t.ctx, alone, []int{1}, nil), engine.ErrInvalid)
}

func wrongFree(t *rank, c *engine.Comm) {
	buf, neighbour := t.alloc(c, large), t.alloc(c, large)
	t.fails("Free of a heap slice", engine.Free(c, make([]byte, large)), engine.ErrInvalid)
	t.fails("Free of a slice's tail", engine.Free(c, buf[4096:]), engine.ErrInvalid)
	m := message{size: large}
	m.fill(neighbour)
	t.ok(engine.Free(c, buf))
	t.fails("a second Free", engine.Free(c, buf), engine.ErrInvalid)
	t.ok(m.begins(neighbour))
	t.ok(engine.Free(c, neighbour))
}

func freeOfEngineMemory(t *rank, c *engine.Comm) {
	buf := t.alloc(c, large)
	t.ok(engine.Free(c, buf))
	t.ok(engine.Allreduce(t.ctx, c, make([]byte, large), engine.Sum)) // whose scratch space takes the place of buf
	t.fails("a second Free", engine.Free(c, buf), engine.ErrInvalid)

	ch := t.commit(c, engine.Plan{Dst: 1, Len: 4096, Buffers: 1})[0]
	held := t.acquire(ch, 0)
	t.fails("Free of a channel's buffer", engine.Free(c, held), engine.ErrInvalid)
	t.ok(ch.Release(held))
	t.meet()
}

// ownListeners returns the network and address of each socket on which this process listens.
func (t *rank) ownListeners() (listeners [][2]string) {
	for fd := range 256 {
		if listens, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); err != nil || listens == 0 {
			continue
		}
		address, err := unix.Getsockname(fd)
		t.ok(err)
		tcp := func(ip net.IP, port int) {
			if ip.IsUnspecified() {
				ip = net.IPv4(127, 0, 0, 1)
			}
			listeners = append(listeners, [2]string{"tcp", net.JoinHostPort(ip.String(), strconv.Itoa(port))})
		}
		switch a := address.(type) {
		case *unix.SockaddrUnix:
			listeners = append(listeners, [2]string{"unix", a.Name})
		case *unix.SockaddrInet4:
			tcp(a.Addr[:], a.Port)
		case *unix.SockaddrInet6:
			tcp(a.Addr[:], a.Port)
		}
	}
	return listeners
}

// strayBytes has each rank write nonsense to its own listeners, as a misdirected
// client would, and leave one connection silent.
func strayBytes(t *rank, c *engine.Comm) {
	listeners := t.ownListeners()
	if len(listeners) == 0 {
		t.Fatal("the rank listens nowhere, so this case needs rethinking")
	}
	for _, listener := range listeners {
		for _, junk := range [][]byte{nil, {0}, noise[:4096], bytes.Repeat([]byte{0xff}, 4096), make([]byte, 4096)} {
			conn, err := net.DialTimeout(listener[0], listener[1], patience())
			t.ok(err)
			defer conn.Close()
			t.ok(conn.SetDeadline(time.Now().Add(patience())))
			_, _ = conn.Write(junk) // The rank may have hung up already.
		}
	}
	t.meet()
	t.exchange(c, 1-c.Rank(), large)
	t.meet()
	t.ok(c.Close(t.ctx))
}
