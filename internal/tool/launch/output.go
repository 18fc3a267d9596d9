package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
)

// maxLine is the longest line that is sure to stay whole. Longer ones go out in pieces.
const maxLine = 1 << 20

type stream uint8

const (
	standardInput stream = iota
	standardOutput
	standardError
	streams
)

// noRank is the source of the launcher's own lines.
const noRank = -1

// A piece is some of a rank's stream. One of output is whole lines, unless a line is
// too long or the stream has ended.
type piece struct {
	Rank   int
	Stream stream
	Text   []byte
}

// An output merges streams: into the top keeper's files, or else into the link to the parent.
type output struct {
	write   func(piece) (ok bool)
	sinks   []*sink
	copiers sync.WaitGroup
}

func newOutput(stdout, stderr *os.File, label bool) *output {
	out, errOut := &sink{file: stdout, label: label}, &sink{file: stderr, label: label}
	outInfo, _ := stdout.Stat()
	errInfo, _ := stderr.Stat()
	if os.SameFile(outInfo, errInfo) {
		errOut = out
	}
	return &output{sinks: []*sink{out, errOut}, write: func(p piece) bool {
		if p.Stream == standardOutput {
			return out.write(p)
		}
		return errOut.write(p)
	}}
}

// merge copies a rank's stream in the background. If that fails, closing the pipe
// gives the rank the SIGPIPE that it would have had by itself.
func (o *output) merge(rank int, s stream, pipe io.ReadCloser) {
	o.copiers.Go(func() {
		defer pipe.Close()
		copyLines(pipe, func(text []byte) bool { return o.write(piece{rank, s, text}) })
	})
}

func (o *output) mergeBranch(l *link) {
	o.copiers.Go(func() { l.relay(standardOutput, o.write) })
	o.copiers.Go(func() { l.relay(standardError, o.write) })
}

// mergeComplaints passes on what ssh and the remote shell say, under the host's name.
func (o *output) mergeComplaints(host Host, pipe io.ReadCloser) {
	o.copiers.Go(func() {
		defer pipe.Close()
		copyLines(pipe, func(text []byte) bool {
			for line := range bytes.Lines(text) {
				o.say(fmt.Sprintf("%s: %s", host, bytes.TrimRight(line, "\r\n")))
			}
			return true
		})
	})
}

// report adds a line of the launcher's own to standard error, without waiting for its reader.
func (o *output) report(text string) { o.copiers.Go(func() { o.say(text) }) }

func (o *output) say(text string) {
	o.write(piece{noRank, standardError, []byte("tryst: " + text + "\n")})
}

// endLine ends a line that a rank has left unfinished on standard error's file.
func (o *output) endLine() { o.write(piece{Rank: noRank, Stream: standardError}) }

// wait returns when all streams have ended. A reader that left early is no error.
func (o *output) wait() error {
	o.copiers.Wait()
	for _, s := range o.sinks {
		if s.err != nil && !errors.Is(s.err, syscall.EPIPE) {
			return s.err
		}
	}
	return nil
}

func copyLines(from io.Reader, write func(text []byte) (ok bool)) {
	var held []byte
	// Most streams say little, so the room for a read grows only when it is used.
	for room := 512; ; {
		held = slices.Grow(held, room)
		fresh := len(held)
		n, err := from.Read(held[fresh : fresh+room])
		if held = held[:fresh+n]; n == room {
			room = min(4*room, 64<<10)
		}

		ready := 0
		if i := bytes.LastIndexByte(held[fresh:], '\n'); i >= 0 {
			ready = fresh + i + 1
		}
		if err != nil || len(held)-ready > maxLine {
			ready = len(held)
		}
		if ready > 0 {
			if !write(held[:ready]) {
				return
			}
			held = append(held[:0], held[ready:]...)
		}
		if err != nil {
			return
		}
	}
}

// A sink is a file that many streams share, a line at a time.
type sink struct {
	file  io.Writer
	label bool

	mu      sync.Mutex
	midLine bool
	last    piece // without its text
	err     error
}

// write adds a newline only to keep two streams off one line, so that a lone
// stream passes through unchanged.
func (s *sink) write(p piece) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && s.midLine && (s.last.Rank != p.Rank || s.last.Stream != p.Stream) {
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
	s.midLine, s.last = !bytes.HasSuffix(text, []byte("\n")), piece{Rank: p.Rank, Stream: p.Stream}
	return s.err == nil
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
