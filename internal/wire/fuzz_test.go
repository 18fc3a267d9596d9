package wire

import (
	"math"
	"testing"
)

func FuzzEnvelope(f *testing.F) {
	for _, e := range []Envelope{{}, {Flags: Sync, Context: 2, Tag: math.MaxInt32}, {Tag: math.MaxInt32 + 1}} {
		var header [EnvelopeSize]byte
		e.Put(&header)
		f.Add(header[:])
		f.Add(header[:EnvelopeSize-1])
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		e, ok := ParseEnvelope(record)
		if !ok {
			return
		}
		if len(record) < EnvelopeSize || e.Tag > math.MaxInt32 {
			t.Fatalf("accepted %+v from %d bytes", e, len(record))
		}
		var header [EnvelopeSize]byte
		e.Put(&header)
		if again, ok := ParseEnvelope(header[:]); !ok || again != e {
			t.Errorf("%+v came back as %+v", e, again)
		}
	})
}

func FuzzPiece(f *testing.F) {
	for _, p := range []Piece{{Kind: More}, {Kind: Data, Flags: Last, Seq: 1, Offset: math.MaxInt}, {Kind: Payload, Offset: -1}} {
		var header [PieceSize]byte
		p.Put(&header)
		f.Add(header[:])
		f.Add(header[:PieceSize-1])
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		p, ok := ParsePiece(record)
		if !ok {
			return
		}
		if len(record) < PieceSize || p.Offset < 0 {
			t.Fatalf("accepted %+v from %d bytes", p, len(record))
		}
		var header [PieceSize]byte
		p.Put(&header)
		if again, ok := ParsePiece(header[:]); !ok || again != p {
			t.Errorf("%+v came back as %+v", p, again)
		}
	})
}
