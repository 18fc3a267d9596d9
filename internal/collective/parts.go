package collective

import "fmt"

// Parts is a Result for the engine's own calls, whose parts are short.
type Parts struct {
	joined []byte
	ends   []int
}

// maxParts bounds the bytes that ranks can make a Parts hold.
const maxParts = 256 << 20

// Count implements Result.
func (p *Parts) Count(_, size int) error {
	if len(p.ends) > 0 {
		size += p.ends[len(p.ends)-1]
	}
	p.ends = append(p.ends, size)
	return nil
}

// Make implements Result.
func (p *Parts) Make(size int) ([]byte, error) {
	if size > maxParts {
		return nil, fmt.Errorf("%w: some rank is in another collective", ErrMismatch)
	}
	p.joined = make([]byte, size)
	return p.joined, nil
}

// Of returns a rank's part.
func (p *Parts) Of(rank int) []byte {
	if rank == 0 {
		return p.joined[:p.ends[0]]
	}
	return p.joined[p.ends[rank-1]:p.ends[rank]]
}
