package tune

import (
	"slices"

	"github.com/tryst/tryst/rendezvous"
	"github.com/tryst/tryst/selector"
)

// A link's rates are the selector's last estimates, or first guesses that it never corrects.
// Where a run has enough copies of one kind, their median is the better rate.

const (
	leastCopies = 10
	// A median that is further than this factor from the link's rate is not about copying.
	mostCorrection = 8
)

// A copying is one side's work on the messages of a peer, size class and protocol.
type copying struct {
	stream
	protocol rendezvous.Protocol
}

func (e *end) copying(protocol rendezvous.Protocol) copying {
	c := copying{e.stream(), protocol}
	if c.site = 0; protocol == rendezvous.ReceiverPut {
		c.protocol = rendezvous.SenderPut // the same write
	}
	return c
}

// fit returns by what factor each copying was slower than the link's rates say.
func (s sample) fit() map[copying]float64 {
	in := scenario{slowness: map[copying]float64{}}
	for side := range 2 { // the senders first, as a receiver may wait for their copies
		factors := map[copying][]float64{}
		for _, p := range s.pairs {
			e := p.ends()[side]
			model := in.play(e, rendezvous.Auto)
			left := max(model.Done-model.Back(), 0)
			work, idle := model.Posting+min(model.Work, left), max(left-model.Work, 0)
			if alone := left == 0 || e.share() == 1; alone && work > 0 && e.Size > selector.SmallLimit && !p.disturbed {
				key := e.copying(p.send.Protocol)
				factors[key] = append(factors[key], float64(e.waiting.Measured-idle)/float64(work))
			}
		}
		for key, f := range factors {
			slices.Sort(f)
			if median := f[len(f)/2]; len(f) >= leastCopies && median > 1.0/mostCorrection && median < mostCorrection {
				in.slowness[key] = median
			}
		}
	}
	return in.slowness
}
