package transporttest

import (
	"bytes"
	"testing"

	"github.com/tryst/tryst/internal/transport"
)

// mustMove carries out moves, or skips the test if the link refuses any.
func mustMove(t *testing.T, c *Cluster, e *End, moves ...*transport.Move) {
	t.Helper()
	if refused := c.Move(e, moves...); len(refused) > 0 {
		t.Skipf("the link refused a Move after %d bytes, as it may", refused[0].Done)
	}
	must(t, e.Err)
	for _, m := range moves {
		if m.Mover == "" {
			t.Fatal("the link named no Mover")
		}
	}
}

func movesCopyExactlyTheirRange(t *testing.T, c *Cluster) {
	const margin = 37
	a, b := c.Pair()
	for _, size := range []int{1, 4097, 100_000, 2<<20 + 3} {
		for _, write := range []bool{false, true} {
			local, remote := Noise(1, size+2*margin), Noise(2, size+2*margin)
			wantLocal, wantRemote := bytes.Clone(local), bytes.Clone(remote)
			if write {
				copy(wantRemote[margin:], local[margin:margin+size])
			} else {
				copy(wantLocal[margin:], remote[margin:margin+size])
			}
			region := b.Expose(remote[1:], write)
			mustMove(t, c, a, &transport.Move{Write: write, Local: local[margin : margin+size], Remote: region, Offset: margin - 1})
			b.Link.Unexpose(region)
			b.exposed = nil
			if !bytes.Equal(local, wantLocal) || !bytes.Equal(remote, wantRemote) {
				t.Errorf("wrong bytes after a Move of %d with Write %t", size, write)
			}
		}
		a, b = b, a
	}
}

func manyMovesAtOnce(t *testing.T, c *Cluster) {
	const count, size = 200, 3000
	a, b := c.Pair()
	theirs, ours := Noise(1, count*size), Noise(2, count*size)
	read, written := make([]byte, count*size), make([]byte, count*size)
	source, target := b.Expose(theirs, false), b.Expose(written, true)
	var moves []*transport.Move
	for at := 0; at < count*size; at += size {
		moves = append(moves,
			&transport.Move{Local: read[at : at+size], Remote: source, Offset: at},
			&transport.Move{Write: true, Local: ours[at : at+size], Remote: target, Offset: at})
	}
	mustMove(t, c, a, moves...)
	if !bytes.Equal(read, theirs) || !bytes.Equal(written, ours) {
		t.Error("wrong bytes were moved")
	}
}

func recordFollowsWrite(t *testing.T, c *Cluster) {
	a, b := c.Pair()
	data, target := Noise(1, 1<<20), make([]byte, 1<<20)
	seen := false
	b.OnRecord = func([]byte) bool {
		seen = true
		if !bytes.Equal(target, data) {
			t.Error("a record overtook the write before it")
		}
		return true
	}
	mustMove(t, c, a, &transport.Move{Write: true, Local: data, Remote: b.Expose(target, true)})
	a.Node.Task = a.Sending(Records(1, 1, headSize))
	c.Until("the record", func() bool { return seen })
}

// untouchedAfterFence fences e, and checks that buf then stays as it is left.
func untouchedAfterFence(t *testing.T, c *Cluster, e, peer *End, buf []byte) {
	// Where only the peer can give up its access, the fence waits for it to leave.
	if !c.run(patience/300, e.fence) {
		peer.Node.Task = nil
		c.Hangup(peer)
		c.Until("Fence", e.fence)
	}
	clear(buf)
	c.Settle()
	if bytes.Count(buf, []byte{0}) != len(buf) {
		t.Error("memory was written after Fence had returned true")
	}
}

func fenceProtectsExposedMemory(t *testing.T, c *Cluster) {
	a, b := c.Pair()
	data, target := Noise(1, 1<<20), make([]byte, 1<<20)
	region := b.Expose(target, true)
	mustMove(t, c, a, &transport.Move{Write: true, Local: data, Remote: region})

	var moves, refused []*transport.Move
	push := a.moving(&moves, &refused)
	a.Node.Task = func() bool {
		if a.Err != nil || len(refused) > 0 {
			return false
		}
		if len(moves)+len(a.pending) == 0 {
			moves = append(moves, &transport.Move{Write: true, Local: data, Remote: region})
		}
		return push()
	}
	a.Node.Task()
	untouchedAfterFence(t, c, b, a, target)
}

func fenceProtectsMovingMemory(t *testing.T, c *Cluster) {
	a, b := c.Pair()
	target := make([]byte, 2<<20)
	m := &transport.Move{Local: target, Remote: b.Expose(Noise(1, len(target)), false)}
	for outcome := transport.Advanced; outcome == transport.Advanced; {
		outcome = a.Link.Move(m)
		a.pending[m] = outcome == transport.Pending
	}
	untouchedAfterFence(t, c, a, b, target)
}
