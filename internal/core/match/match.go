// Package match pairs messages with receives in MPI's order, in constant time
// however many are queued. It also holds both halves of the rule by which a
// receive may announce itself to its sender with an RTR.
//
// It is a part of the engine; programs import package engine instead.
package match

// Any as a source or a tag matches every source or tag.
const Any = -1

// A Key is a source and a tag.
type Key struct{ Source, Tag int32 }

func (k Key) packed() uint64 { return uint64(uint32(k.Source))<<32 | uint64(uint32(k.Tag)) }

// Accepts reports whether a receive with key k matches a message with key m.
func (k Key) Accepts(m Key) bool { return m.as(k.shape()) == k }

// A shape says which parts of a key are wildcards.
type shape uint8

const (
	exact shape = iota
	anySource
	anyTag
	anyBoth
	shapes
)

func (k Key) shape() shape { return shape(uint32(k.Source)>>31 | uint32(k.Tag)>>31<<1) }

// as returns the key of shape s that accepts k.
func (k Key) as(s shape) Key {
	if s&anySource != 0 {
		k.Source = Any
	}
	if s&anyTag != 0 {
		k.Tag = Any
	}
	return k
}
