package collective

import (
	"fmt"

	"github.com/tryst/tryst/internal/core/errs"
)

// Parts holds the result of one of the engine's own calls, whose parts are short.
type Parts struct {
	joined []byte
	ends   []int
}

// maxParts bounds the bytes that ranks can make a Parts hold.
const maxParts = 256 << 20

// Make is a Result.
func (p *Parts) Make(lengths []int, total int) ([]byte, error) {
	if total > maxParts {
		return nil, fmt.Errorf("%w: some rank is in another collective", errs.ErrMismatch)
	}
	end := 0
	for _, length := range lengths {
		end += length
		p.ends = append(p.ends, end)
	}
	p.joined = make([]byte, total)
	return p.joined, nil
}

// Of returns a rank's part.
func (p *Parts) Of(rank int) []byte {
	if rank == 0 {
		return p.joined[:p.ends[0]]
	}
	return p.joined[p.ends[rank-1]:p.ends[rank]]
}
