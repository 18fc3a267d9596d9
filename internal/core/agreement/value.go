package agreement

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
)

// A Value is a vote, or several merged. It is never changed once made.
type Value struct {
	// Flags are those that any voter set.
	Flags uint8
	// Roll has one Seat at most for each rank.
	Roll []Seat
}

// A Seat is what a rank said of itself, or another's word of its death.
type Seat struct{ Rank, Word uint32 }

const (
	// Died is the Word for a dead rank. It outweighs any other.
	Died = math.MaxUint32
	// SeatSize is the length of an encoded Seat.
	SeatSize = 8
)

// merge returns both values in one, with its roll in order of rank.
func (v Value) merge(other Value) Value {
	roll := slices.Concat(v.Roll, other.Roll)
	slices.SortFunc(roll, func(a, b Seat) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(b.Word, a.Word)) })
	return Value{v.Flags | other.Flags, slices.CompactFunc(roll, func(a, b Seat) bool { return a.Rank == b.Rank })}
}

// EncodeRoll returns the bytes of a roll.
func EncodeRoll(roll []Seat) []byte {
	b := make([]byte, 0, len(roll)*SeatSize)
	for _, seat := range roll {
		b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, seat.Rank), seat.Word)
	}
	return b
}

// DecodeRoll is the reverse. It returns false unless b has whole seats, in rising order of rank.
func DecodeRoll(b []byte) (roll []Seat, ok bool) {
	for ; len(b) >= SeatSize; b = b[SeatSize:] {
		seat := Seat{binary.LittleEndian.Uint32(b), binary.LittleEndian.Uint32(b[4:])}
		if len(roll) > 0 && seat.Rank <= roll[len(roll)-1].Rank {
			return nil, false
		}
		roll = append(roll, seat)
	}
	return roll, len(b) == 0
}
