package heat

const showersPerStep = 4

func initial(row, col int) float64 { return float64((7*row + 13*col) % 32) }

// A shower is a burst of particles that hit one cell.
type shower struct {
	row, col, particles int
	random              generator
}

// showers makes up the same ones on every rank. Following all their particles is, on
// average, about as much work as the rest of a step.
func showers(size, step int) (all [showersPerStep]shower) {
	for i := range all {
		s := &all[i]
		s.random = generator(step*showersPerStep+i+1) * 0x9e3779b97f4a7c15
		s.random ^= s.random >> 32
		s.row, s.col, s.particles = s.random.below(size), s.random.below(size), s.random.below(size*size/2+1)
	}
	return all
}

func (s shower) energy() float64 {
	total := 0
	for range s.particles {
		total += s.random.below(1024)
	}
	return float64(total) / (1 << 20)
}

// A generator is a linear congruential one, which is easy to repeat in another language.
type generator uint64

func (g *generator) below(n int) int {
	*g = *g*6364136223846793005 + 1442695040888963407
	return int(uint64(*g>>32) * uint64(n) >> 32)
}
