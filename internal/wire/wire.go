// Package wire is the format of the records that ranks exchange. Every field is
// little-endian at a fixed offset, whatever the architecture.
//
// It is a part of the engine; programs import package engine instead.
package wire

// Version names the format of everything that ranks exchange: handshakes,
// records and shared memory. Ranks of different versions refuse each other.
const Version = 4

// A Region names exposed memory to the one peer that it was exposed to. Only
// the transport that made it knows what Addr and Key mean. The zero Region
// offers no direct access, so the bytes have to be relayed.
type Region struct {
	Addr, Len, Key uint64
}
