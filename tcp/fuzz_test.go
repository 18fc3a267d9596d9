package tcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// FuzzFraming checks that a stream gives the same records however reads cut it up.
// The stream is front, noise and back, so that a short input can hold a long record.
func FuzzFraming(f *testing.F) {
	length := func(n int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) }
	short := append(length(3), "abc"...)
	for _, size := range []int{0, transport.MinRecord, transport.MinRecord + 1, inSize, 60000} {
		f.Add(slices.Concat(short, length(filler), length(size)), uint16(size), short, uint16(size/3))
	}
	f.Add(length(maxRecord+1), uint16(100), short, uint16(0))
	f.Fuzz(func(t *testing.T, front []byte, noise uint16, back []byte, cut uint16) {
		stream := slices.Concat(front, transporttest.Noise(1, int(noise)), back)
		got := feed(t, stream, max(int(cut), len(stream)/64)+1)
		want, invalid := frames(stream)
		if !slices.EqualFunc(got.records, want, bytes.Equal) {
			t.Errorf("got %d records, want %d, or they differ", len(got.records), len(want))
		}
		if invalid != (got.down != nil) {
			t.Errorf("the link's error is %v, for a stream that is invalid: %v", got.down, invalid)
		}
	})
}

// frames is the format, read naively.
func frames(stream []byte) (records [][]byte, invalid bool) {
	for len(stream) >= lengthSize {
		size := int(binary.LittleEndian.Uint32(stream))
		switch stream = stream[lengthSize:]; {
		case size == filler:
		case size > maxRecord || size > len(stream):
			return records, size > maxRecord && len(stream) >= landingStart
		default:
			records, stream = append(records, stream[:size]), stream[size:]
		}
	}
	return records, false
}

// feed passes a stream through a link, step bytes at a time.
func feed(t *testing.T, stream []byte, step int) *collector {
	node := transporttest.NewCluster(t, func(host transport.Host) (transport.Transport, error) {
		return Open(host, time.Minute), nil
	}).Add()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fds[1])
	l, c := &link{t: node.Transport.(*tcp), socket: fds[0]}, new(collector)
	defer l.Close()
	defer l.Fence()
	if err := l.Start(c); err != nil {
		t.Fatal(err)
	}
	for len(stream) > 0 && c.down == nil {
		n, err := unix.Write(fds[1], stream[:min(step, len(stream))])
		if err != nil && !errors.Is(err, unix.EINTR) {
			t.Fatal(err)
		}
		stream = stream[max(n, 0):]
		for more := true; more; {
			more = l.read()
		}
	}
	return c
}

type collector struct {
	transport.Receiver
	records [][]byte
	landing []byte
	down    error
}

func (c *collector) Deliver(record []byte) bool {
	c.records = append(c.records, bytes.Clone(record))
	return true
}

func (c *collector) Land(start []byte, size int) []byte {
	c.landing = make([]byte, size)
	return c.landing[copy(c.landing, start[:landingStart]):]
}

func (c *collector) Landed() bool   { return c.Deliver(c.landing) }
func (c *collector) Down(err error) { c.down = err }
