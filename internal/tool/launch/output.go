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
	"time"
)

// maxLine is the longest line that is sure to stay whole. Longer ones go out in pieces.
const maxLine = 1 << 20

// showDelay is how long a prompt or a progress bar waits for a newline.
const showDelay = 250 * time.Millisecond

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
// too long or too slow, or the stream has ended.
type piece struct {
	Rank   int
	Stream stream
	Text   []byte
	Open   bool // It ends within a line, the rest of which is still to come.
}

// An output merges streams: into the top keeper's files, or else into the link to the parent.
type output struct {
	write   func(piece) (ok bool)
	sinks   []*sink
	copiers sync.WaitGroup
}

func newOutput(stdout, stderr *os.File, label bool) *output {
	out, errOut := &sink{file: patientFile{stdout}, label: label}, &sink{file: patientFile{stderr}, label: label}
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
		copyLines(pipe, func(text []byte, open bool) bool { return o.write(piece{rank, s, text, open}) })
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
		// Each piece becomes a line, so this reader has no deadline.
		copyLines(struct{ io.Reader }{pipe}, func(text []byte, _ bool) bool {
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
	o.write(piece{Rank: noRank, Stream: standardError, Text: []byte("tryst: " + text + "\n")})
}

// endLine ends a line that a rank has left unfinished on standard error's file.
func (o *output) endLine() { o.write(piece{Rank: noRank, Stream: standardError}) }

// wait returns when all streams have ended. A reader that left early is no error.
func (o *output) wait() error {
	o.copiers.Wait()
	for _, s := range o.sinks {
		s.flush()
	}
	for _, s := range o.sinks {
		if s.err != nil && !errors.Is(s.err, syscall.EPIPE) {
			return s.err
		}
	}
	return nil
}

// A timedReader is a pipe.
type timedReader interface {
	io.Reader
	SetReadDeadline(time.Time) error
}

// copyLines writes whole lines. From a timedReader it also writes the start of a line that
// has been unfinished for showDelay, as open. The end of the stream closes that line.
func copyLines(from io.Reader, write func(text []byte, open bool) (ok bool)) {
	timed, _ := from.(timedReader)
	var held []byte
	open, timing := false, false
	// Most streams say little, so the room for a read grows only when it is used.
	for room := 512; ; {
		held = slices.Grow(held, room)
		fresh := len(held)
		n, err := from.Read(held[fresh : fresh+room])
		if held = held[:fresh+n]; n == room {
			room = min(4*room, 64<<10)
		}
		overdue := errors.Is(err, os.ErrDeadlineExceeded)
		ended := err != nil && !overdue

		ready := 0
		if i := bytes.LastIndexByte(held[fresh:], '\n'); i >= 0 {
			ready = fresh + i + 1
		}
		if err != nil || len(held)-ready > maxLine {
			ready = len(held)
		}
		if ready > 0 || ended && open {
			if open = overdue; !write(held[:ready], open) {
				return
			}
			held = append(held[:0], held[ready:]...)
		}
		switch {
		case ended:
			return
		case timed == nil:
		case len(held) > 0 && (ready > 0 || !timing):
			timing = timed.SetReadDeadline(time.Now().Add(showDelay)) == nil
		case len(held) == 0 && timing:
			timing = timed.SetReadDeadline(time.Time{}) != nil
		}
	}
}
