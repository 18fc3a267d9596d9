package collective

import (
	"encoding/binary"
	"fmt"

	"github.com/tryst/tryst/internal/core/errs"
)

// Bcast and the reductions choose their algorithm by length, and ranks that chose
// differently would wait for each other for ever. So a long call first sends headers, which
// state its length, along the very edges on which a short call sends its data. Whatever the
// lengths, each rank's first message then comes from the rank that it waits for, and shows
// whether the two agree. A rank sends no block until it knows that its own length is right.
//
// A short call sends bare data, which is never taken for a header, nor a header for data:
// they differ in length or in the mark, or else the data is escaped.

// A header is the mark, the call's length, and the unit of a reduction's op. Its size is odd,
// so that few calls have to look for the mark.
const (
	headerMark = 0x9d3c_71e5_b2a8_46f1
	lengthAt   = 8
	unitAt     = 16
	headerSize = 17
)

func (c *Call) newHeader(length, unit int) []byte {
	header := c.take(headerSize)
	binary.LittleEndian.PutUint64(header, headerMark)
	binary.LittleEndian.PutUint64(header[lengthAt:], uint64(length))
	header[unitAt] = byte(unit)
	return header
}

func isMarked(message []byte) bool {
	return len(message) == headerSize && binary.LittleEndian.Uint64(message) == headerMark
}

// checkLength compares this rank's length with that of src, whose first message has a header's size.
func checkLength(src int, message []byte, want int) error {
	length := uint64(len(message))
	if isMarked(message) {
		length = binary.LittleEndian.Uint64(message[lengthAt:])
	}
	if length != uint64(want) {
		return OtherLength(src, int(length), want)
	}
	return nil
}

// OtherLength is the ErrMismatch of a rank that expects want bytes and is sent another number.
func OtherLength(src, length, want int) error {
	return fmt.Errorf("%w: rank %d brought %d bytes to a collective where this rank expects %d", errs.ErrMismatch, src, length, want)
}

// A checkingLink carries a long call's headers, and fails at the first that has another length.
// The algorithms of short calls receive only by Swap.
type checkingLink struct {
	Link
	length int
}

// startChecking says that the call's messages are headers, until stopChecking.
func (c *Call) startChecking(length int) {
	c.checking = checkingLink{c.link, length}
	c.link = &c.checking
}

func (c *Call) stopChecking() { c.link = c.checking.Link }

// Swap implements Link.
func (l *checkingLink) Swap(dst int, out []byte, src int, in []byte) error {
	if err := l.Link.Swap(dst, out, src, in); err != nil || src == Nobody {
		return err
	}
	return checkLength(src, in, l.length)
}

// An escapingLink carries the data of a short call whose length is a header's size. Data that
// happens to have the mark follows a real header, so the first marked message is always one.
type escapingLink struct {
	Link
	call *Call
}

// startEscaping says that the call's data has a header's size, until stopEscaping.
func (c *Call) startEscaping() {
	c.escaping = escapingLink{c.link, c}
	c.link = &c.escaping
}

func (c *Call) stopEscaping() { c.link = c.escaping.Link }

// Step implements Link.
func (l *escapingLink) Step(sends, recvs []Part) error {
	for _, part := range sends {
		if !isMarked(part.Bytes) {
			continue
		}
		if err := l.Link.Swap(part.Rank, l.call.newHeader(headerSize, 0), Nobody, nil); err != nil {
			return err
		}
	}
	return l.Link.Step(sends, recvs)
}

// Swap implements Link.
func (l *escapingLink) Swap(dst int, out []byte, src int, in []byte) error {
	first, secondDst, secondSrc := out, Nobody, Nobody
	if isMarked(out) {
		first, secondDst = l.call.newHeader(headerSize, 0), dst
	}
	if err := l.Link.Swap(dst, first, src, in); err != nil {
		return err
	}
	if isMarked(in) {
		if err := checkLength(src, in, headerSize); err != nil {
			return err
		}
		secondSrc = src
	}
	if secondDst == Nobody && secondSrc == Nobody {
		return nil
	}
	return l.Link.Swap(secondDst, out, secondSrc, in)
}
