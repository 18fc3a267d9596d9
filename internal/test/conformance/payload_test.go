package conformance

import (
	"bytes"
	"fmt"
	"math/rand/v2"

	"github.com/tryst/tryst/engine"
)

// Message sizes, in bytes.
const (
	small    = 24
	buffered = 8 << 10       // the most that never waits for a receive
	medium   = buffered + 1  // the least that a forced protocol carries
	large    = 150<<10 + 3   // a rendezvous under auto too
	big      = 3<<20 + 12345 // many pieces, and more than a socket holds
)

// bothKinds has a size that is sent at once and one that needs a rendezvous.
var bothKinds = []int{small, large}

// everySize has the sizes at which engines change their ways.
func everySize() []int {
	sizes := []int{0, 1, small, 1000, buffered, medium, 64 << 10, 64<<10 + 1, large}
	if !brief() {
		sizes = append(sizes, 1<<20+5)
	}
	return sizes
}

// A message's bytes follow from these three, so its receiver can check them.
type message struct{ source, tag, size int }

// noise has a prime length, so that a misplaced piece does not look right.
var noise = func() []byte {
	b := make([]byte, 65521)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

func (m message) phase() int { return (m.source*1009 + m.tag*7919 + m.size*31) % len(noise) }

func (m message) status() engine.Status {
	return engine.Status{Source: m.source, Tag: m.tag, Count: m.size}
}

func (m message) fill(buf []byte) []byte {
	for rest, phase := buf, m.phase(); len(rest) > 0; phase = 0 {
		rest = rest[copy(rest, noise[phase:]):]
	}
	return buf
}

func (m message) bytes() []byte { return m.fill(make([]byte, m.size)) }

// begins returns an error unless the message begins with got.
func (m message) begins(got []byte) error {
	for at, phase := 0, m.phase(); at < len(got); phase = 0 {
		want := noise[phase:min(len(noise), phase+len(got)-at)]
		if !bytes.Equal(got[at:at+len(want)], want) {
			for got[at] == want[0] {
				at, want = at+1, want[1:]
			}
			return fmt.Errorf("message %+v: byte %d of %d is %#x, want %#x", m, at, len(got), got[at], want[0])
		}
		at += len(want)
	}
	return nil
}

const (
	blankByte = 0xa5
	guardSize = 64
)

// blank overwrites buf with a byte that isBlank knows.
func blank(buf []byte) []byte {
	if len(buf) > 0 {
		buf[0] = blankByte
	}
	for done := 1; done < len(buf); done *= 2 {
		copy(buf[done:], buf[:done])
	}
	return buf
}

func isBlank(buf []byte) bool { return bytes.Count(buf, []byte{blankByte}) == len(buf) }

// A guarded buffer starts blank, between blank guards. The rear one lies within
// buf's capacity.
type guarded struct{ buf, whole []byte }

func newGuarded(size int) guarded { return guard(make([]byte, size+2*guardSize)) }

func guard(whole []byte) guarded {
	return guarded{blank(whole)[guardSize : len(whole)-guardSize], whole}
}

// holds returns an error unless g has as much of m as fits, and nothing else.
func (g guarded) holds(m message) error {
	n := min(m.size, len(g.buf))
	if !isBlank(g.whole[:guardSize]) || !isBlank(g.whole[guardSize+n:]) {
		return fmt.Errorf("message %+v into %d bytes: memory outside the first %d was written", m, len(g.buf), n)
	}
	return m.begins(g.buf[:n])
}
