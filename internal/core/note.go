package core

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
)

// A note describes the send of the envelope that follows it.
type note struct {
	from    int          // in the world
	element reflect.Kind // Invalid for an empty message, which suits every receive
	line    string
	send    uint64 // its number among the sender's blocking sends, or 0

	receiver *site   // once it is matched
	chases   []chase // that wait for that
}

// maxLine bounds the text of a note.
const maxLine = 256

var errCheckDiffers = errors.New("TRYST_CHECK is set on only one of it and this rank, and must be the same on all")

// helloFlags are the settings that two ranks must share.
func (e *Engine) helloFlags() wire.Flags {
	if e.checker != nil {
		return wire.Checking
	}
	return 0
}

func (p *peer) sendNote(o *op) {
	piece := wire.Piece{Kind: wire.Note}
	if len(o.buf) > 0 {
		piece.Offset = int(o.site.element)
	}
	if o.site.blocking {
		piece.Seq = o.site.sent
	}
	line := o.site.line
	p.send(p.pieceHead(piece), []byte(line[max(len(line)-maxLine, 0):]))
}

func (p *peer) onNote(piece wire.Piece, line []byte) error {
	k := p.engine.checker
	if k == nil || len(line) > maxLine || piece.Offset > int(reflect.Complex128) {
		return errs.ErrMalformed
	}
	p.note = &note{from: p.rank, element: reflect.Kind(piece.Offset), line: string(line), send: piece.Seq}
	if piece.Seq != 0 {
		k.notes = remember(k.notes, p.note)
	}
	return nil
}

// compare checks a receive against the note of its message.
func (o *op) compare(n *note) {
	if n.receiver != nil {
		return
	}
	n.receiver = o.site
	if n.element != reflect.Invalid && n.element != o.site.element {
		source, _ := o.box.comm.rankOf(n.from)
		o.err = fmt.Errorf("%w: rank %d sends %v at %s, but rank %d receives %v at %s",
			errs.ErrMismatch, source, n.element, n.line, o.box.comm.rank, o.site.element, o.site.line)
	}
	if n.send != 0 {
		o.engine.startChases(n)
	}
}
