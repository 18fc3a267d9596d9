package collective

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"

	"github.com/tryst/tryst/internal/core/errs"
)

// A Signature describes a call, for Compare.
type Signature struct {
	// Call is what must be the same on every rank, in words. So must Op, where it is not empty.
	Call, Op string
	// Line is the call's place in the source.
	Line string
}

// Named describes a call that has nothing else to compare.
func Named(call string) func() Signature { return func() Signature { return Signature{Call: call} } }

// A claim is a Signature as it travels.
type claim struct {
	Call, Op uint64 // hashes; 0 for none
	Rank     int64
	Text     [232]byte
}

// A verdict is one rank's claim and, if there is one, another's that differs.
type verdict struct{ First, Other claim }

func hash(s string) uint64 {
	if s == "" {
		return 0
	}
	h := fnv.New64a()
	_, _ = h.Write([]byte(s)) // which never fails
	return h.Sum64() | 1
}

func (c *claim) String() string {
	text, _, _ := bytes.Cut(c.Text[:], []byte{0})
	return fmt.Sprintf("rank %d calls %s", c.Rank, text)
}

// Compare makes the same steps whatever the call, so ranks that disagree do not hang in it.
// All then get the same disagreement, an ErrMismatch.
func Compare(g Group, s Signature) (disagreement, err error) {
	own := claim{Call: hash(s.Call), Op: hash(s.Op), Rank: int64(g.rank)}
	text := s.Call
	if s.Op != "" {
		text += " with " + s.Op
	}
	copy(own.Text[:], text+" at "+s.Line)
	buf := encodeVerdict(nil, verdict{First: own})
	err = g.double(buf, make([]byte, len(buf)), &Op{Combine: func(acc, in []byte) {
		encodeVerdict(acc[:0], decodeVerdict(acc).merge(decodeVerdict(in)))
	}})
	if v := decodeVerdict(buf); err == nil && v.Other.Call != 0 {
		disagreement = fmt.Errorf("%w: %v, but %v", errs.ErrMismatch, &v.First, &v.Other)
	}
	return disagreement, err
}

func (v verdict) merge(w verdict) verdict {
	switch a, b := &v.First, &w.First; {
	case v.Other.Call != 0:
		return v
	case w.Other.Call != 0:
		return w
	case a.Call != b.Call || a.Op != b.Op && a.Op != 0 && b.Op != 0:
		return verdict{*a, *b}
	case a.Op == 0:
		return w
	}
	return v
}

// A verdict has a fixed size, so coding cannot fail.

func encodeVerdict(b []byte, v verdict) []byte {
	b, _ = binary.Append(b, binary.LittleEndian, &v)
	return b
}

func decodeVerdict(b []byte) (v verdict) {
	_, _ = binary.Decode(b, binary.LittleEndian, &v)
	return v
}
