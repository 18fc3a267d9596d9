package launch

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// holdTime is how long other streams wait for the end of a line that is partly shown.
	holdTime = 5 * time.Second
	// maxWaiting bounds their pieces, as maxLine does their bytes.
	maxWaiting = 4096
)

// A sink is a file that many streams share, a line at a time. The pieces that wait behind
// an open line are kept here, since its end may have to come over the same link as they did.
type sink struct {
	file  io.Writer
	label bool

	mu      sync.Mutex
	midLine bool
	last    piece // It has no text, and is Open while it holds the others back.
	err     error

	waiting      []piece // They are all of other streams than last's.
	waitingBytes int
	giveUp       *time.Timer // It runs while any piece waits.
}

func (p piece) sameStream(q piece) bool { return p.Rank == q.Rank && p.Stream == q.Stream }

func (s *sink) mayWrite(p piece) bool { return !s.last.Open || s.last.sameStream(p) }

// write reports whether the file still takes output.
func (s *sink) write(p piece) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case p.Rank == noRank: // The launcher's own lines are urgent.
		s.drain(true)
		s.emit(p)
	case s.mayWrite(p):
		s.emit(p)
		s.drain(false)
	default:
		p.Text = bytes.Clone(p.Text)
		s.waiting, s.waitingBytes = append(s.waiting, p), s.waitingBytes+len(p.Text)
		if s.giveUp == nil {
			s.giveUp = time.AfterFunc(holdTime, s.flush)
		}
		if len(s.waiting) > maxWaiting || s.waitingBytes > maxLine {
			s.drain(true)
		}
	}
	return s.err == nil
}

// flush writes all that waits, even if that breaks a line.
func (s *sink) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drain(true)
}

// drain writes the pieces that no open line holds back, and with force the rest too.
func (s *sink) drain(force bool) {
	for len(s.waiting) > 0 {
		i := slices.IndexFunc(s.waiting, s.mayWrite)
		if i < 0 && !force {
			return
		}
		i = max(i, 0)
		p := s.waiting[i]
		s.waiting, s.waitingBytes = slices.Delete(s.waiting, i, i+1), s.waitingBytes-len(p.Text)
		s.emit(p)
	}
	if s.giveUp != nil {
		s.giveUp.Stop()
		s.giveUp = nil
	}
}

// emit adds a newline only to keep two streams off one line, so that a lone
// stream passes through unchanged.
func (s *sink) emit(p piece) {
	if len(p.Text) == 0 && p.Rank != noRank { // The stream has ended.
		s.last.Open = s.last.Open && !s.last.sameStream(p)
		return
	}
	if s.err == nil && s.midLine && !s.last.sameStream(p) {
		s.midLine = false
		_, s.err = io.WriteString(s.file, "\n")
	}
	text := p.Text
	if s.label && p.Rank != noRank {
		text = labelled(p, s.midLine)
	}
	if s.err == nil {
		_, s.err = s.file.Write(text)
	}
	// A progress bar draws its line again, so it holds nothing back.
	redraws := bytes.ContainsRune(p.Text[bytes.LastIndexByte(p.Text, '\n')+1:], '\r')
	s.midLine, s.last = !bytes.HasSuffix(text, []byte("\n")), piece{Rank: p.Rank, Stream: p.Stream, Open: p.Open && !redraws}
}

func labelled(p piece, midLine bool) (text []byte) {
	label := fmt.Sprintf("[%d] ", p.Rank)
	for line := range bytes.Lines(p.Text) {
		if !midLine {
			text = append(text, label...)
		}
		text, midLine = append(text, line...), false
	}
	return text
}
