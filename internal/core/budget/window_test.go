package budget

import (
	"math/rand/v2"
	"testing"
)

// A sender answers a recall only when the test lets it, as a slow or stopped one does.
type sender struct {
	window         Window
	credit, held   int
	recalled, gone bool
}

func (s *sender) Grant(bytes int) { s.credit += bytes }
func (s *sender) Recall()         { s.recalled = true }

func (s *sender) answer() {
	if s.recalled && !s.gone {
		surplus := max(0, s.credit-narrowWindow)
		s.recalled, s.credit = false, s.credit-surplus
		s.Grant(s.window.Release(surplus))
	}
}

func (s *sender) receiveAll() {
	held := s.held
	s.held = 0
	s.Grant(s.window.Repay(held))
}

func TestWindowsShareThePool(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		pool, limits := NewPool()
		senders := make([]sender, 600)
		for i := range senders {
			s := &senders[i]
			s.credit = limits.Initial
			s.window.Open(&limits, pool, s)
			s.window.Offer()
		}
		for range 20000 {
			s := &senders[random.IntN(len(senders))]
			switch n := random.IntN(100); {
			case n < 30 && s.held > 0:
				s.receiveAll()
			case s.gone:
			case n < 60:
				s.answer()
			case n < 99:
				sent := random.IntN(s.credit + 1)
				s.credit, s.held = s.credit-sent, s.held+sent
				s.window.Want()
			default:
				s.gone = true
				s.window.End(s.held)
			}
			if pool.lent > poolBytes || s.window.Size < narrowWindow || s.window.Size > limits.Window || !s.gone && s.credit+s.held != s.window.Size {
				t.Fatalf("seed %d: %d bytes are lent; a window of %d has %d of credit and %d held", seed, pool.lent, s.window.Size, s.credit, s.held)
			}
		}

		// Once nothing is held and all have answered, whoever asks gets a full window.
		for i := range senders {
			senders[i].receiveAll()
		}
		var late sender
		late.window.Open(&limits, pool, &late)
		for round := 0; late.window.Size < limits.Window; round++ {
			if round == 3 {
				t.Fatalf("seed %d: idle senders keep %d bytes from one that wants some", seed, pool.lent)
			}
			late.window.Want()
			for i := range senders {
				senders[i].answer()
			}
		}
		late.window.Close()
		for i := range senders {
			senders[i].window.Close()
		}
		if pool.lent != 0 || pool.open != 0 || pool.borrowers.Len()+pool.waiting.Len() != 0 {
			t.Fatalf("seed %d: the pool ends as %+v", seed, pool)
		}
	}
}
