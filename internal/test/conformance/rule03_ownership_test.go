package conformance

import (
	"testing"

	"github.com/tryst/tryst/engine"
)

func TestRule03ABufferIsTheEnginesUntilTheEnd(t *testing.T) { check(t, ownershipCases) }

var ownershipCases = []testCase{
	{name: "a sent buffer may be overwritten at once", run: overwriteAfterSend},
	{name: "buffers may become inaccessible at once", run: forbidAfterEnd},
	{name: "a received buffer is left alone", run: receivedBufferIsLeftAlone},
	{name: "a buffer being sent may be read and sent again", ranks: 3, run: sendOneBufferOften},
	{name: "nothing is written past the message", run: nothingPastTheMessage},
}

func overwriteAfterSend(t *rank, c *engine.Comm) {
	allocated := t.alloc(c, big)
	for _, memory := range [][]byte{make([]byte, big), allocated} {
		sizes := []int{small, buffered, medium, large, large + 1, big}
		if brief() {
			sizes = sizes[:5]
		}
		if c.Rank() == 1 {
			pause() // so that whatever can be buffered is
			for _, size := range sizes {
				t.recv(c, 0, 0, size)
			}
			continue
		}
		for i, size := range sizes {
			buf := message{0, 0, size}.fill(memory[:size])
			if i%2 == 0 {
				t.wait(engine.Isend(c, 1, 0, buf))
			} else {
				t.ok(engine.Send(t.ctx, c, 1, 0, buf))
			}
			blank(buf)
		}
	}
	t.ok(engine.Free(c, allocated))
}

func forbidAfterEnd(t *rank, c *engine.Comm) {
	for _, size := range []int{small, medium, large} {
		for first := range 2 {
			memory, forbid := t.mmap(size + 2*guardSize)
			t.transfer(c, first, memory, size)
			forbid()
		}
	}
	t.exchange(c, 1-c.Rank(), large)
}

func receivedBufferIsLeftAlone(t *rank, c *engine.Comm) {
	var ended [][]byte
	for round := range scaled(20) {
		memory := make([]byte, large+2*guardSize)
		t.transfer(c, round%2, memory, large-round)
		ended = append(ended, blank(memory))
	}
	t.exchange(c, 1-c.Rank(), large)
	pause()
	for _, memory := range ended {
		equal(t, "the buffer is untouched after its request ended", isBlank(memory), true)
	}
}

func sendOneBufferOften(t *rank, c *engine.Comm) {
	const copies = 3
	for _, size := range bothKinds {
		m := message{0, 0, size}
		var sends []engine.Request
		buf := m.bytes()
		if c.Rank() == 0 {
			for i := range copies * c.Size() {
				sends = append(sends, engine.Isend(c, i%c.Size(), 0, buf))
			}
		}
		for range copies {
			t.ok(m.begins(buf))
			t.recv(c, 0, 0, size)
		}
		t.wait(sends...)
		t.ok(m.begins(buf))
	}
}

func nothingPastTheMessage(t *rank, c *engine.Comm) {
	memory := make([]byte, 2*large)
	for _, size := range []int{0, 1, 9, 63, buffered - 1, medium, 64<<10 + 1, large} {
		for first := range 2 {
			t.transfer(c, first, memory, size)
		}
	}
}
