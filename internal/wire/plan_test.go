package wire

import (
	"bytes"
	"math"
	"testing"
)

func FuzzParcel(f *testing.F) {
	for _, p := range []ChannelHeader{
		{Step: Whole, Slot: math.MaxUint16, Channel: 1, Seq: math.MaxUint64},
		{Step: Part, Metered: true, Channel: math.MaxUint32, Time: math.MaxInt64, Offset: math.MaxInt},
		{Step: Ack, Offset: -1}, {Step: Part, Time: -1},
	} {
		head := p.Put(new([ChannelHeaderSize]byte))
		f.Add(head)
		f.Add(head[:len(head)-1])
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		var p, again ChannelHeader
		size := p.Parse(record)
		if size == 0 {
			return
		}
		if size > len(record) || p.Time < 0 || p.Offset < 0 {
			t.Fatalf("accepted %+v, as %d of %d bytes", p, size, len(record))
		}
		if head := p.Put(new([ChannelHeaderSize]byte)); !IsPlanned(head) || again.Parse(head) != size || again != p {
			t.Errorf("%+v came back as %+v", p, again)
		}
		whole := bytes.HasPrefix(record, le.AppendUint64(le.AppendUint64(nil, WholeWord(p.Slot, p.Channel)), p.Seq))
		if slot, ok := ParseWhole(record, p.Channel, p.Seq); ok != whole || ok && (slot != p.Slot || p.Step != Whole || p.Metered) {
			t.Errorf("ParseWhole gives %d, %t for %+v", slot, ok, p)
		}
	})
}
