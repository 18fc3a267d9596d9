package rdma

import (
	"encoding/binary"
	"io"
	"slices"
	"testing"
)

// FuzzOffer checks that whatever ports a peer offers, each rail is joined once at most,
// and only within its partition.
func FuzzOffer(f *testing.F) {
	for _, o := range []offer{{}, {{PartitionKey: 0x8001}}, {1: {PartitionKey: 1}}, {{PartitionKey: 1}, 2: {PartitionKey: 0x8002}}} {
		seed, _ := binary.Append(nil, binary.LittleEndian, o)
		f.Add(seed)
	}
	b := new(bundle)
	for position, key := range []uint16{0x8001, 0, 0x0002} {
		if key != 0 {
			b.rails = append(b.rails, &rail{adapter: &adapter{port: port{partitionKey: key}}, position: position})
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var theirs offer
		if _, err := binary.Decode(input, binary.LittleEndian, &theirs); err != nil {
			return
		}
		matches, err := b.match(theirs)
		if (err == nil) == (len(matches) == 0) {
			t.Fatalf("%d rails, and %v", len(matches), err)
		}
		for i, m := range matches {
			if !slices.Contains(theirs[:], m.theirs) || m.theirs.PartitionKey|fullMember != m.ours.port.partitionKey|fullMember ||
				i > 0 && m.ours.position <= matches[i-1].ours.position {
				t.Errorf("%+v joins rail %d with %+v", theirs, m.ours.position, m.theirs)
			}
		}
	})
}

// FuzzStripeKey checks that a record on a further rail sets its own ticket's key, and no other.
func FuzzStripeKey(f *testing.F) {
	f.Add([]byte("\x41\x00\x00\x00abcd"))
	f.Add([]byte("\xff\xff\xff\xffabcd"))
	f.Add([]byte("short"))
	f.Fuzz(func(t *testing.T, record []byte) {
		e := &extraLink{link: &link{err: io.EOF}} // so that failing needs no device
		want := e.peerKeys
		if len(record) == keyRecordSize {
			known := &want[record[0]%stripeSlots]
			known.ticket, known.key = ticket(binary.LittleEndian.Uint32(record)), binary.LittleEndian.Uint32(record[4:])
		}
		if !e.Deliver(record) || e.peerKeys != want {
			t.Errorf("%x gave the keys %v", record, e.peerKeys)
		}
	})
}
