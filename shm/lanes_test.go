package shm_test

import (
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// More senders than lanes take turns at being busy, while the rest keep up a trickle,
// so lanes are lent and recalled with records in flight on both sides of each switch.
func TestOrderSurvivesLendingAndRecall(t *testing.T) {
	const senders, turns, burst = 12, 60, 150
	count := func(turn, rank int) int {
		if turn%senders == rank-1 {
			return burst
		}
		return 1 - turn%2
	}
	enginetest.Run(t, senders+1, func(t *testing.T, c *engine.Comm) {
		ctx, next, message := t.Context(), make([]int, c.Size()), make([]int, 300)
		for turn := range turns {
			for rank := 1; rank <= senders; rank++ {
				for range count(turn, rank) {
					var err error
					switch length := 1 + next[rank]%len(message); c.Rank() {
					case rank:
						message[0] = next[rank]
						err = engine.Send(ctx, c, 0, 0, message[:length])
					case 0:
						if _, err = engine.Recv(ctx, c, rank, 0, message); message[0] != next[rank] {
							t.Fatalf("message %d from rank %d came in place of %d (%v)", message[0], rank, next[rank], err)
						}
					}
					if next[rank]++; err != nil {
						t.Fatal(err)
					}
				}
			}
			if err := c.Barrier(ctx); err != nil {
				t.Fatal(err)
			}
		}
	}, engine.WithTransport("shm"))
}
