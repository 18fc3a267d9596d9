package collective

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tryst/tryst/internal/core/errs"
)

// A SplitChoice is what each rank tells all the others in Split.
type SplitChoice struct {
	Color, Key int64
	Context    uint32 // The rank has reserved it for the new communicator.
	Rank       int32
}

// Split returns the choices of the ranks that have this rank's color, in the order of their keys.
func Split(g Group, own SplitChoice) (chosen []SplitChoice, err error) {
	part, err := binary.Append(nil, binary.LittleEndian, own)
	if err != nil {
		return nil, err
	}
	var parts Parts
	if err := Allgather(g, part, parts.Make); err != nil {
		return nil, err
	}
	for rank := range g.Size() {
		var choice SplitChoice
		if n, _ := binary.Decode(parts.Of(rank), binary.LittleEndian, &choice); n != len(part) || int(choice.Rank) != rank {
			return nil, fmt.Errorf("%w: rank %d is in another collective than Split or Dup", errs.ErrMismatch, rank)
		}
		if choice.Color == own.Color {
			chosen = append(chosen, choice)
		}
	}
	slices.SortStableFunc(chosen, func(a, b SplitChoice) int { return cmp.Compare(a.Key, b.Key) })
	return chosen, nil
}
