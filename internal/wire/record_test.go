package wire

import (
	"encoding/hex"
	"testing"
)

// These bytes are the format: changing them needs a new Version.
func TestLayoutIsFixed(t *testing.T) {
	var envelope [EnvelopeSize]byte
	var piece [PieceSize]byte
	Envelope{Flags: Sync, Context: 0x0a0b0c0d, Tag: 7}.Put(&envelope)
	Piece{Kind: Data, Seq: 2, Offset: 0x0102}.Put(&piece)
	control := Control{
		Kind: RTS, Flags: Shared, Protocol: 5, Context: 2, Tag: 3, Compute: 4, Seq: 5, Length: 6, Offset: 7,
		Region: Region{Addr: 8, Len: 9, Key: 10},
	}
	for want, got := range map[string][]byte{
		"010100000d0c0b0a0700000000000000":                 envelope[:],
		"050000000000000002000000000000000201000000000000": piece[:],
		"0304050002000000030000000400000005000000000000000600000000000000" +
			"0700000000000000080000000000000009000000000000000a00000000000000": control.Put(new([MaxControlSize]byte)),
	} {
		if hex.EncodeToString(got) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func FuzzControl(f *testing.F) {
	f.Add((&Control{Kind: CTS, Seq: 1, Length: 1 << 40}).Put(new([MaxControlSize]byte)))
	f.Add((&Control{Kind: RTR, Tag: 1<<31 - 1, Region: Region{1, 2, 3}}).Put(new([MaxControlSize]byte)))
	f.Add((&Control{Kind: Fetch, Offset: -1}).Put(new([MaxControlSize]byte)))
	f.Fuzz(func(t *testing.T, record []byte) {
		var c, again Control
		if !c.Parse(record) {
			return
		}
		if c.Length < 0 || c.Offset < 0 || int32(c.Tag) < 0 {
			t.Errorf("accepted %+v", c)
		}
		if !again.Parse(c.Put(new([MaxControlSize]byte))) || again != c {
			t.Errorf("%+v came back as %+v", c, again)
		}
	})
}
