package handshake

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"testing"
)

// FuzzHandshake gives both ends bytes from someone who lacks the secret.
func FuzzHandshake(f *testing.F) {
	greeting := newGreeting()
	f.Add(greeting)
	f.Add(slices.Concat(greeting, make([]byte, 2*sha256.Size)))
	f.Add(slices.Concat(greeting, key.proof(dialler, greeting, greeting)))
	f.Add([]byte(magic + "\xff\xff"))
	f.Add(slices.Concat(greeting, []byte(busy)))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var answer bytes.Buffer
		toAcceptor, toDialler := bytes.NewReader(input), bytes.NewReader(input)
		if key.check(stream{toAcceptor, &answer}) == nil {
			t.Error("the acceptor was convinced")
		}
		if answer.Next(greetingSize); slices.ContainsFunc(answer.Bytes(), func(b byte) bool { return b != 0 }) {
			t.Errorf("the acceptor gave away %x", answer.Bytes())
		}
		if key.Prove(stream{toDialler, &answer}) == nil {
			t.Error("the dialler was convinced")
		}
		if read := len(input) - min(toAcceptor.Len(), toDialler.Len()); read > greetingSize+sha256.Size {
			t.Errorf("%d bytes were read from a stranger", read)
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add(AppendText(AppendInt(nil, 7), "tcp"))
	f.Add([]byte("\xff\xff\xff\xff\xff\xffshort"))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bytes.NewReader(input)
		n, err := ReadInt(r)
		if n < 0 {
			t.Errorf("read %d", n)
		}
		text, textErr := ReadText(r)
		if err != nil || textErr != nil {
			return
		}
		if read, again := input[:len(input)-r.Len()], AppendText(AppendInt(nil, n), text); !bytes.Equal(read, again) {
			t.Errorf("%x came back as %x", read, again)
		}
	})
}
