package calibrate

import (
	"slices"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/selector"
)

func TestFit(t *testing.T) {
	for _, c := range []struct {
		short, long point
		want        Line
	}{
		{point{1000, 800}, point{9000, 2800}, Line{"m", 500, 4}},
		{point{1000, 260}, point{9000, 2260}, Line{"m", 0, 4}},
		{point{1000, 5000}, point{9000, 4500}, Line{"m", 0, 2}},
	} {
		if got := fit("m", c.short, c.long, 50); got != c.want {
			t.Errorf("%v and %v give %v, want %v", c.short, c.long, got, c.want)
		}
	}
}

func TestTheIdleSideMovesTheBytesIfItCan(t *testing.T) {
	for rate, wants := range map[float64][]Choice{
		8: {
			{"together", 8 << 10, "eager"}, {"together", 1 << 20, "cooperative"}, {"recv-computes", 1 << 20, "receiver-put"},
			{"send-computes", 1 << 20, "sender-get"}, {"recv-late", 1 << 20, "hybrid"}, {"recv-joins", 1 << 20, "sender-put"},
		},
		0: {{"send-computes", 1 << 20, "hybrid"}},
	} {
		costs := selector.NewCosts(transport.Traits{
			Maps: true, Pipelined: true, EagerLimit: 64 << 10, Latency: 250, Setup: 2 * time.Microsecond, MoveRate: rate, RelayRate: 16,
		})
		all := choices(&costs)
		for _, want := range wants {
			if !slices.Contains(all, want) {
				t.Errorf("at a rate of %v, %v is not among %v", rate, want, all)
			}
		}
	}
}
