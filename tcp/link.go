package tcp

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/keepalive"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/wire"
)

const (
	lengthSize = 4
	// filler, in place of a length, stands for no record.
	filler = 1<<31 - 1
	// ackNow is a filler that asks the reader not to delay its ACK, which the sender's kernel waits for.
	ackNow = filler - 1
	// chunk is long enough to amortise a system call, and short enough that small
	// records pass a long message.
	chunk     = 512 << 10
	maxRecord = chunk + wire.MaxHead
)

type link struct {
	t        *tcp
	socket   int
	address  string
	receiver transport.Receiver
	ready    func()
	broken   bool // nothing more is delivered
	watch    keepalive.Watch

	inbound
	outbound
}

func (l *link) Start(r transport.Receiver) error {
	l.receiver, l.in = r, make([]byte, 0, inSize)
	l.own = make([]byte, ownStore)
	l.empty()
	l.ready = func() {
		l.write()
		l.read()
	}
	l.t.links = append(l.t.links, l)
	if err := l.t.watchForSilence(); err != nil {
		return err
	}
	return l.t.host.Watch(l.socket, unix.EPOLLIN, l.ready)
}

func (l *link) Traits() transport.Traits {
	return transport.Traits{Chunk: chunk, EagerLimit: 64 << 10, Latency: 10 * time.Microsecond, RelayRate: 4}
}

func (l *link) Buffered() bool { return len(l.out) > 0 }

// Drained waits for the peer's kernel to acknowledge everything. That kernel then
// keeps it for the peer, even if closing with unread input resets the connection.
func (l *link) Drained() bool {
	// A server may wait for many stopped peers, so the longer that takes, the more seldom it asks the kernel.
	now := time.Now()
	if len(l.out) > 0 || l.askedToAck && now.Sub(l.lastLook) < l.lastLook.Sub(l.firstLook)/8 {
		return false
	}
	unacknowledged, err := unix.IoctlGetInt(l.socket, unix.SIOCOUTQ)
	if err == nil && unacknowledged == 0 {
		l.askedToAck = false
		return true
	}
	if !l.askedToAck {
		l.askedToAck, l.firstLook = true, now
		l.queueWord(ackNow) // The peer's kernel would otherwise take 40 ms or more.
		l.write()
	}
	l.lastLook = now
	return false
}

// Expose offers nothing, so the core relays all bytes.
func (l *link) Expose([]byte, bool) wire.Region        { return wire.Region{} }
func (l *link) Unexpose(wire.Region)                   {}
func (l *link) Move(*transport.Move) transport.Outcome { return transport.Refused }

func (l *link) fail(err error) {
	if !l.broken {
		l.Fence()
		l.receiver.Down(err)
	}
}

func (l *link) Fence() bool {
	l.broken, l.landing = true, nil
	l.stopWriting()
	l.t.host.Unwatch(l.socket)
	return true
}

func (l *link) Close() {
	if l.receiver != nil {
		l.t.links = slices.DeleteFunc(l.t.links, func(other *link) bool { return other == l })
	}
	_ = unix.Close(l.socket)
}
