package eager

import (
	"sync/atomic"
	"testing"
)

func TestAnAbandonedOutboxIsForgotten(t *testing.T) {
	cells := NewCells(make([]byte, CellsSize(1)), func() {})
	for range 3 {
		var inbox, consumed atomic.Uint64
		o := cells.NewOutbox(&inbox, &consumed, 0)
		if !o.Write(0, []byte{1}, nil) {
			t.Fatal("no room for one record")
		}
		o.Abandon()
	}
	if len(cells.active) != 0 || len(cells.pool.cells) != 1 {
		t.Errorf("%d outboxes and %d cells are kept", len(cells.active), len(cells.pool.cells))
	}
}
