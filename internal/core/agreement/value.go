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
	// Members has one Entry at most for each rank.
	Members []Entry
}

// An Entry is what a rank said of itself, or another's word of its death.
type Entry struct{ Rank, Word uint32 }

const (
	// Died is the Word for a dead rank. It outweighs any other.
	Died = math.MaxUint32
	// EntrySize is the length of an encoded Entry.
	EntrySize = 8
)

// merge returns both values in one, with its members in order of rank.
func (v Value) merge(other Value) Value {
	members := slices.Concat(v.Members, other.Members)
	slices.SortFunc(members, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(b.Word, a.Word)) })
	return Value{v.Flags | other.Flags, slices.CompactFunc(members, func(a, b Entry) bool { return a.Rank == b.Rank })}
}

// EncodeMembers returns the bytes of a members.
func EncodeMembers(members []Entry) []byte {
	b := make([]byte, 0, len(members)*EntrySize)
	for _, entry := range members {
		b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, entry.Rank), entry.Word)
	}
	return b
}

// DecodeMembers is the reverse. It returns false unless b has whole entries, in rising order of rank.
func DecodeMembers(b []byte) (members []Entry, ok bool) {
	for ; len(b) >= EntrySize; b = b[EntrySize:] {
		entry := Entry{binary.LittleEndian.Uint32(b), binary.LittleEndian.Uint32(b[4:])}
		if len(members) > 0 && entry.Rank <= members[len(members)-1].Rank {
			return nil, false
		}
		members = append(members, entry)
	}
	return members, len(b) == 0
}
