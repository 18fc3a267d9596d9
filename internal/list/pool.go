package list

// poolLimit bounds what a burst of work leaves behind.
const poolLimit = 4096

// A Pool keeps spare objects for reuse. Unlike sync.Pool it takes no lock, and
// the collector never empties it, so a steady state allocates nothing.
type Pool[T any] struct{ spare []*T }

// Get returns a spare object as it was put, or a new one.
func (p *Pool[T]) Get() *T {
	n := len(p.spare) - 1
	if n < 0 {
		return new(T)
	}
	x := p.spare[n]
	p.spare = p.spare[:n]
	return x
}

// Put offers x for reuse.
func (p *Pool[T]) Put(x *T) {
	if len(p.spare) < poolLimit {
		p.spare = append(p.spare, x)
	}
}
