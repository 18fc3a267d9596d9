package shm

import (
	"encoding/binary"
	"testing"

	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

func TestFailedJoinsUseUpNoSlots(t *testing.T) {
	memory, err := arena.New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = memory.Close() })
	node := transporttest.NewCluster(t, func(host transport.Host) (transport.Transport, error) { return Open(host, memory, 2) }).Add()
	slots := node.Transport.(*shm).own.slots
	message, _ := binary.Append(nil, binary.LittleEndian, greeting{Slots: 2})
	for range 2 * slots {
		if _, err := node.Transport.Join(greeted(t, message, 0, segmentSize(2)), 1); err == nil {
			t.Fatal("joined a peer that sent no memory")
		}
		// This is what becomes of a link when only the peer's Join fails.
		l, err := node.Transport.Join(greeted(t, message, 2, segmentSize(2)), 1)
		if err != nil {
			t.Fatal(err)
		}
		l.Close()
	}
}
