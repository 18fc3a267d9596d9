package launch

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// maxLine is the longest line that is sure to stay whole. Longer ones go out in pieces.
const maxLine = 1 << 20

// An output merges the ranks' streams into standard output and standard error.
type output struct {
	sinks   [2]*sink
	copiers sync.WaitGroup
}

// A sink is a file that many streams share, a line at a time.
type sink struct {
	mu       sync.Mutex
	file     io.Writer
	unclosed io.Reader // the stream that left the last line unfinished, if any did
	err      error
}

func newOutput(stdout, stderr *os.File) *output {
	o := &output{sinks: [2]*sink{{file: stdout}, {file: stderr}}}
	outInfo, _ := stdout.Stat()
	errInfo, _ := stderr.Stat()
	if os.SameFile(outInfo, errInfo) {
		o.sinks[1] = o.sinks[0]
	}
	return o
}

// merge copies stream to s in the background. If s fails, closing the stream
// gives the rank the SIGPIPE that it would have had by itself.
func (o *output) merge(s *sink, stream io.ReadCloser) {
	o.copiers.Go(func() {
		defer stream.Close()
		s.copyLines(stream)
	})
}

// report adds a line of the launcher's own to standard error, without waiting for its reader.
func (o *output) report(text string) {
	o.merge(o.sinks[1], io.NopCloser(strings.NewReader("tryst: "+text+"\n")))
}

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

func (s *sink) copyLines(stream io.Reader) {
	var held []byte
	for {
		held = slices.Grow(held, 4096)
		n, err := stream.Read(held[len(held):cap(held)])
		fresh := len(held)
		held = held[:fresh+n]

		ready := 0
		if i := bytes.LastIndexByte(held[fresh:], '\n'); i >= 0 {
			ready = fresh + i + 1
		}
		if err != nil || len(held)-ready > maxLine {
			ready = len(held)
		}
		if ready > 0 {
			if !s.write(stream, held[:ready]) {
				return
			}
			held = append(held[:0], held[ready:]...)
		}
		if err != nil {
			return
		}
	}
}

// write adds a newline only to keep two streams off one line, so that a lone
// stream passes through unchanged.
func (s *sink) write(from io.Reader, text []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && s.unclosed != nil && s.unclosed != from {
		_, s.err = io.WriteString(s.file, "\n")
	}
	if s.err == nil {
		_, s.err = s.file.Write(text)
	}
	s.unclosed = nil
	if text[len(text)-1] != '\n' {
		s.unclosed = from
	}
	return s.err == nil
}
