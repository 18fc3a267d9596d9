package rdma

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
)

// FuzzHello checks that no peer can make a rank ask its device for an impossible path.
func FuzzHello(f *testing.F) {
	ours := infiniBandHello()
	seed, _ := binary.Append(nil, binary.LittleEndian, ours)
	f.Add(seed)
	f.Add(bytes.Repeat([]byte{0xff}, len(seed)))
	f.Fuzz(func(t *testing.T, input []byte) {
		var theirs hello
		if _, err := binary.Decode(input, binary.LittleEndian, &theirs); err != nil {
			return
		}
		path, err := negotiate(ours, theirs)
		if err != nil {
			return
		}
		switch {
		case !slices.Contains([]int{256, 512, 1024, 2048, 4096}, path.MTU), path.Pair >= numberLimit, path.RecvPSN >= numberLimit,
			path.ReadsOut < 1, path.ReadsOut > int(ours.ReadsOut), path.ReadsIn < 1, path.ReadsIn > int(ours.ReadsIn),
			theirs.MaxMessage < slotSize:
			t.Errorf("%+v gave %+v", theirs, path)
		}
	})
}

// FuzzPacket checks that the records cut from a packet are all of it, and no more.
func FuzzPacket(f *testing.F) {
	f.Add([]byte("\x03\x00\x00\x00abc\x00\x00\x00\x00"))
	f.Add([]byte("\x04\x00\x00\x00abc"))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		var again []byte
		rest := packet
		for {
			record, after, ok := cutRecord(rest)
			if !ok {
				break
			}
			if rest = after; cap(record) != len(record) {
				t.Error("a record reaches into the next")
			}
			again = append(binary.LittleEndian.AppendUint32(again, uint32(len(record))), record...)
		}
		if again = append(again, rest...); !bytes.Equal(again, packet) {
			t.Errorf("%x came back as %x", packet, again)
		}
	})
}
