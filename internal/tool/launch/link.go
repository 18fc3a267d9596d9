package launch

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A kind says which fields of a message count. Changing these, or any type in a
// message, takes a new agentVersion.
type kind uint8

const (
	// In both directions.
	kindBeat     kind = iota
	kindPiece         // Piece: input going down, or output going up
	kindTaken         // Piece.Stream has room for another; unless OK, it has no reader
	kindDeparted      // Rank will join no more barriers

	// Down the tree.
	kindPlan    // Plan
	kindSignal  // Signal, from the user
	kindEnd     // the job has failed
	kindRelease // every rank has reached the barrier
	kindSeats   // Seats, for binding
	kindValue   // Key, and if OK its Value

	// Up the tree.
	kindPut      // Key and Value
	kindGet      // Key
	kindArrived  // every rank from here down has reached the barrier
	kindMachine  // the host whose first rank is Rank has the CPUs that Value names
	kindFailure  // Failure
	kindUnclosed // Unclosed, from here down
	kindDone     // no process is left from here down; to Run, with the Verdict
)

type message struct {
	Kind       kind
	Plan       *plan
	Signal     syscall.Signal
	Piece      piece
	Rank       int
	Key, Value string
	OK         bool
	Failure    failure
	Unclosed   []placedRank
	Verdict    verdict
	Seats      map[int]seat
}

const (
	// window is how many pieces of a stream may be on their way. So a stream with
	// a slow reader fills no memory, and holds up no other message.
	window = 32
	// beatsPerTimeout are counted, since a clock also runs while a keeper is suspended.
	beatsPerTimeout = 8
	shortestBeat    = 50 * time.Millisecond
)

var errGarbled = errors.New("its messages make no sense")

// A link joins a keeper to the one above it, or to Run. Sending never waits.
type link struct {
	socket  io.ReadWriteCloser
	reader  *bufio.Reader
	decoder *gob.Decoder
	reads   atomic.Uint64 // counts the starts and the ends of reads
	flows   [streams]flow

	closing sync.Once
	closed  chan struct{}
	cause   error // set before closed is

	wake  chan struct{}
	mu    sync.Mutex
	queue []message // bounded by the windows, and by what PMI allows each rank
}

// A flow is one end of a stream.
type flow struct {
	unread  chan struct{} // an entry for each piece sent and not yet taken
	refused atomic.Bool
	arrived chan piece
}

func newLink(socket io.ReadWriteCloser) *link {
	l := &link{socket: socket, closed: make(chan struct{}), wake: make(chan struct{}, 1)}
	l.reader = bufio.NewReader(countedReader{socket, &l.reads})
	l.decoder = gob.NewDecoder(l.reader)
	for i := range l.flows {
		l.flows[i].unread, l.flows[i].arrived = make(chan struct{}, window), make(chan piece, window)
	}
	return l
}

type countedReader struct {
	io.Reader
	count *atomic.Uint64
}

func (r countedReader) Read(b []byte) (int, error) {
	r.count.Add(1)
	defer r.count.Add(1)
	return r.Reader.Read(b)
}

// close keeps the first cause.
func (l *link) close(cause error) {
	l.closing.Do(func() {
		l.cause = cause
		close(l.closed)
		_ = l.socket.Close()
	})
}

func (l *link) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

func (l *link) send(m message) {
	if l.isClosed() {
		return
	}
	l.mu.Lock()
	l.queue = append(l.queue, m)
	l.mu.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// transmit writes what is sent, up to a kindDone. If it cannot, receive finds out why.
func (l *link) transmit() {
	writer := bufio.NewWriterSize(l.socket, 32<<10)
	encoder := gob.NewEncoder(writer)
	for done := false; !done; {
		select {
		case <-l.wake:
		case <-l.closed:
			return
		}
		l.mu.Lock()
		batch := l.queue
		l.queue = nil
		l.mu.Unlock()
		for _, m := range batch {
			_ = encoder.Encode(m) // Flush has the error too
			done = done || m.Kind == kindDone
		}
		if writer.Flush() != nil {
			return
		}
	}
}

// receive gives handle the messages that are not the link's own. It closes the link
// and returns the cause, which is nil after a kindDone.
func (l *link) receive(handle func(message) error) error {
	for !l.isClosed() {
		var m message
		err := l.decoder.Decode(&m)
		if err == nil {
			err = l.dispatch(m, handle)
		}
		if err != nil || m.Kind == kindDone {
			l.close(err)
		}
	}
	return l.cause
}

func (l *link) dispatch(m message, handle func(message) error) error {
	if m.Piece.Stream >= streams {
		return errGarbled
	}
	f := &l.flows[m.Piece.Stream]
	switch m.Kind {
	case kindBeat:
	case kindPiece:
		select {
		case f.arrived <- m.Piece:
		default:
			return errGarbled
		}
	case kindTaken:
		f.refused.Store(!m.OK)
		select {
		case <-f.unread:
		default:
			return errGarbled
		}
	default:
		return handle(m)
	}
	return nil
}

// write waits for room in p's stream, and reports whether that still has a reader.
func (l *link) write(p piece) bool {
	f := &l.flows[p.Stream]
	if f.refused.Load() {
		return false
	}
	select {
	case f.unread <- struct{}{}:
		p.Text = append([]byte(nil), p.Text...)
		l.send(message{Kind: kindPiece, Piece: p})
		return !l.isClosed()
	case <-l.closed:
		return false
	}
}

// relay passes the pieces of a stream to write, until endStreams.
func (l *link) relay(s stream, write func(piece) bool) {
	for p := range l.flows[s].arrived {
		l.send(message{Kind: kindTaken, Piece: piece{Stream: s}, OK: write(p)})
	}
}

// endStreams is called once nothing more will be received.
func (l *link) endStreams() {
	for i := range l.flows {
		close(l.flows[i].arrived)
	}
}

// watch shows the other end signs of life, and closes the link if it shows none. A
// host that loses power or its network ends no connection.
func (l *link) watch(timeout time.Duration) {
	beats := time.Tick(max(timeout/beatsPerTimeout, shortestBeat))
	for silent, before := 0, uint64(0); silent < beatsPerTimeout; {
		select {
		case <-beats:
		case <-l.closed:
			return
		}
		l.send(message{Kind: kindBeat})
		if now := l.reads.Load(); now == before && now%2 == 1 { // one read has waited all this time
			silent++
		} else {
			silent, before = 0, now
		}
	}
	l.close(fmt.Errorf("it has been silent for %v", timeout))
}
