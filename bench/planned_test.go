package bench

import (
	"testing"
)

func TestPlannedValidationCatchesAStaleMessage(t *testing.T) {
	sender, receiver, message := payload{write: true}, payload{rank: 1, check: true}, make([]byte, 100)
	sender.produce(message)
	if first, again := receiver.consume(message), receiver.consume(message); first != nil || again == nil {
		t.Errorf("got %v, and for the same bytes again %v", first, again)
	}
}
