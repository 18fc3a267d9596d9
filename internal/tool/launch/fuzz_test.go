package launch

import (
	"bytes"
	"encoding/gob"
	"io"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/startup/pmi"
)

// FuzzPMIServer checks that each line from a rank gets one reply, of one line.
func FuzzPMIServer(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=put key=a value=b\ncmd=barrier_in\ncmd=get key=a\ncmd=finalize\n")
	f.Add("cmd=abort exitcode=-256\n\n\r\ncmd=get_maxes\n")
	f.Add("cmd=put key=a value=" + strings.Repeat("b", pmi.MaxLine) + "\ncmd=get key=a\n")
	f.Fuzz(func(t *testing.T, commands string) {
		due := 0
		for line := range strings.Lines(commands + "\n") {
			if len(line) > pmi.MaxLine {
				break
			}
			due++
		}
		s := newPMIServer(1)
		var replies strings.Builder
		s.serve(0, struct {
			io.ReadCloser
			io.Writer
		}{io.NopCloser(strings.NewReader(commands + "\n")), &replies})

		for line := range strings.Lines(replies.String()) {
			if due--; !strings.HasPrefix(line, "cmd=") || pmi.Parse(line)["rc"] == "" {
				t.Errorf("the reply %q", line)
			}
		}
		if due != 0 {
			t.Errorf("%d commands more than replies", due)
		}
		if len(s.store) > maxKeysPerRank+1 {
			t.Errorf("the store has %d keys", len(s.store))
		}
		if len(s.aborts) > 0 {
			if status := (<-s.aborts).Status; status < 1 || status > 255 {
				t.Errorf("an abort with status %d", status)
			}
		}
	})
}

// FuzzKeeperLink gives a keeper's link what the host below it, or above it, might say.
func FuzzKeeperLink(f *testing.F) {
	for k := range kindDone + 2 {
		stream := bytes.NewBufferString("Last login: today\n" + greeting + agentVersion + "\n")
		encoder := gob.NewEncoder(stream)
		for _, m := range []message{{Kind: k, Key: "k", Value: "v", OK: true}, {Kind: kindDone}} {
			if err := encoder.Encode(m); err != nil {
				f.Fatal(err)
			}
		}
		f.Add(stream.Bytes(), true)
		f.Add(stream.Bytes(), false)
	}
	f.Fuzz(func(t *testing.T, input []byte, fromBelow bool) {
		l := newLink(struct {
			io.ReadCloser
			io.Writer
		}{io.NopCloser(bytes.NewReader(input)), io.Discard})
		if awaitGreeting(l.reader) != nil {
			return
		}
		if !bytes.Contains(input, []byte(greeting+agentVersion+"\n")) {
			t.Error("an agent was accepted without its greeting")
		}
		s, heard, done := newPMIServer(2), 0, false
		err := l.receive(func(m message) error {
			if heard++; done || m.Piece.Stream >= streams {
				t.Errorf("handed on %+v; after the last message: %v", m, done)
			}
			switch done = m.Kind == kindDone; {
			case done:
				return nil
			case fromBelow:
				return s.hearBranch(l, m)
			}
			return s.hearParent(m)
		})
		if done != (err == nil) || len(l.queue) > heard {
			t.Errorf("the link ended with %v, done: %v, and owes %d answers to %d messages", err, done, len(l.queue), heard)
		}
	})
}
