// Package check is TRYST_CHECK for point-to-point messages. Before each envelope goes a record that
// describes its send, so that the receiver can compare element types, and can look for sends that
// rely on buffering (deadlock.go). It does no I/O of its own. Ranks are those of the world.
package check

import (
	"bytes"
	"fmt"
	"log/slog"
	"reflect"
	"runtime"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
)

// maxLine bounds the text in a SendInfo.
const maxLine = 256

// A Port is the engine, as a Checker sees it.
type Port interface {
	Now() time.Duration
	// Post sends a record, unless rank or this one has gone.
	Post(rank int, record *wire.Control)
}

// A Checker is a rank's recent past.
type Checker struct {
	rank, size int
	port       Port
	log        *slog.Logger
	latest     map[int]*SendInfo // It describes the next envelope from each rank.

	sent     uint64      // The number of blocking sends that the rank has begun.
	sends    []*Call     // The latest of them, newest first.
	arrivals []*SendInfo // The latest blocking sends of other ranks, newest first.
	receives map[string]uint64
	reported map[[2]string]bool
	probed   time.Duration // When it last sent a deadlock probe, or 0.
}

// New returns the Checker of a rank in a job of a size.
func New(rank, size int, port Port, log *slog.Logger) *Checker {
	return &Checker{
		rank: rank, size: size, port: port, log: log,
		latest: map[int]*SendInfo{}, receives: map[string]uint64{}, reported: map[[2]string]bool{},
	}
}

// A Call is one send or receive of the program.
type Call struct {
	element         reflect.Kind
	line, goroutine string
	sent            uint64 // Checker.sent when it began. That of a blocking send includes itself.
	described       bool

	// The rest is for a blocking send.
	dst     int
	waiting bool
	stuckAt time.Duration // When it counts as stuck, or 0 if it never will or already does.
}

// Begin notes a call that the calling goroutine has made from a line.
func (k *Checker) Begin(element reflect.Kind, line string) *Call {
	// Go has no other name for a goroutine than the start of a stack trace, such as "goroutine 7 ".
	var trace [40]byte
	goroutine, _, _ := bytes.Cut(trace[:runtime.Stack(trace[:], false)], []byte("["))
	return &Call{element: element, line: line, goroutine: string(goroutine), sent: k.sent}
}

// Describe returns the record that goes before the envelope of a send of length bytes, the first time
// that it is asked. An empty message suits every receive, so it has no element type.
func (c *Call) Describe(length int) (head wire.Piece, body []byte, first bool) {
	head.Kind = wire.SendInfo
	if length > 0 {
		head.Offset = int(c.element)
	}
	if c.waiting {
		head.Seq = c.sent
	}
	first, c.described = !c.described, true
	return head, []byte(c.line[max(len(c.line)-maxLine, 0):]), first
}

// A SendInfo is what a receiver knows of a send.
type SendInfo struct {
	from    int
	element reflect.Kind
	line    string
	send    uint64 // Its number among the sender's blocking sends, or 0.

	receive *Call   // It is nil until the message is matched.
	probes  []probe // They wait for that.
}

// OnSendInfo takes the record that Describe has made.
func (k *Checker) OnSendInfo(from int, head wire.Piece, line []byte) error {
	if k == nil || len(line) > maxLine || head.Offset > int(reflect.Complex128) {
		return errs.ErrMalformed
	}
	info := &SendInfo{from: from, element: reflect.Kind(head.Offset), line: string(line), send: head.Seq}
	k.latest[from] = info
	if info.send != 0 {
		k.arrivals = remember(k.arrivals, info)
	}
	return nil
}

// Latest describes the envelope that is arriving from a rank. A nil Checker gives nil.
func (k *Checker) Latest(from int) *SendInfo {
	if k == nil {
		return nil
	}
	return k.latest[from]
}

// Compare checks a receive against the send that it has matched. The error names the two by their
// ranks in the communicator, src and dst.
func (k *Checker) Compare(send *SendInfo, receive *Call, src, dst int) error {
	if send == nil || send.receive != nil {
		return nil
	}
	send.receive = receive
	if send.send != 0 {
		k.startProbes(send)
	}
	if send.element != reflect.Invalid && send.element != receive.element {
		return fmt.Errorf("%w: rank %d sends %v at %s, but rank %d receives %v at %s",
			errs.ErrMismatch, src, send.element, send.line, dst, receive.element, receive.line)
	}
	return nil
}
