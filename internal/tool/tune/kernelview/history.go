package kernelview

import (
	"time"

	"github.com/tryst/tryst/internal/tool/tune/files"
)

const tick time.Duration = 1 << tickBits

// A history is what has been read of one process.
type history struct {
	files.Kernel
	ring  [slots]uint64 // at the last look
	empty bool          // it had no threads then
}

// absorb adds what p's ring has gained. Each slot stands for its latest tick up to now.
func (h *history) absorb(p *process, now time.Duration) {
	h.PID, h.Retransmissions = int(p.PID), int(p.Retransmissions)
	h.reach(now)
	for t := now/tick - slots + 1; t <= now/tick; t++ {
		if slot := t & (slots - 1); p.Stalls[slot] != h.ring[slot] {
			h.add(time.Duration(p.Stalls[slot]-h.ring[slot]), (t+1)*tick)
		}
	}
	h.ring = p.Stalls
}

// reach adds intervals up to now, and doubles their width whenever there would be too many.
func (h *history) reach(now time.Duration) {
	for (now-h.Start)/h.Interval >= files.MaxStalls {
		wider := make([]time.Duration, (len(h.Stalls)+1)/2)
		for i, stall := range h.Stalls {
			wider[i/2] += stall
		}
		h.Stalls, h.Interval = wider, 2*h.Interval
	}
	h.Stalls = append(h.Stalls, make([]time.Duration, int((now-h.Start)/h.Interval)+1-len(h.Stalls))...)
}

// add spreads a stall back from its end, over as many intervals as it fills.
func (h *history) add(stall, end time.Duration) {
	end -= h.Start
	for i := (end - 1) / h.Interval; end > 0 && stall > 0; i-- {
		part := min(stall, end-i*h.Interval, h.Interval-h.Stalls[i])
		h.Stalls[i] += part
		stall, end = stall-part, i*h.Interval
	}
}
