package main

import (
	"context"
	"errors"
	"io"
	"net"
	"time"
)

// A side is one way to do a row's work: a server in another process, and this one as its client.
type side struct {
	carrier carrier
	idle    int // So many other clients are connected, from a third process.
}

// A row has our side, and then theirs.
type row struct {
	name   string
	work   work
	sides  [2]side
	target float64
}

// A work is what a server does, and how a client times it.
type work struct {
	server string
	size   int
	// pause comes before each operation, and is not timed.
	pause time.Duration
}

const idleClients = 1000

var (
	smallEcho  = work{server: echoing, size: 64}
	longStream = work{server: sinking, size: 1 << 20}
	onOneHost  = [2]side{{carrier: shm}, {carrier: unixSocket}}
	overTCP    = [2]side{{carrier: tcp}, {carrier: tcpSocket}}
)

var rows = []row{
	{"echo/64B", smallEcho, onOneHost, 0.25},
	{"stream/1MiB", longStream, onOneHost, 0.5},
	{"grpc/1MiB", work{server: calling, size: 1 << 20}, onOneHost, 0.7},
	{"grpc/64B", work{server: calling, size: 64}, onOneHost, 1},
	{"tcp/echo/64B", smallEcho, overTCP, 1.1},
	{"tcp/stream/1MiB", longStream, overTCP, 1.1},
	{"beside-idle/echo/64B", smallEcho, [2]side{{shm, idleClients}, {carrier: shm}}, 1.1},
	{"beside-idle/stream/1MiB", longStream, [2]side{{shm, idleClients}, {carrier: shm}}, 1.1},
	{"beside-idle/tcp/echo/64B", smallEcho, [2]side{{tcp, idleClients}, {carrier: tcp}}, 1.1},
	{"busy-server/computing", work{server: computing, size: 64, pause: 3 * time.Millisecond}, onOneHost, 1},
	{"busy-server/handling", work{server: handling, size: 64, pause: 3 * time.Millisecond}, onOneHost, 1},
}

// measure returns the microseconds that an operation took, for each side and round.
func (r row) measure(ctx context.Context, rounds int, length time.Duration) (times [2][]float64, err error) {
	if r.work.pause > 0 {
		length *= 5 // An answer may take tens of milliseconds.
	}
	for round := range rounds {
		for turn := range 2 {
			i := (round + turn) % 2
			took, err := r.sides[i].measure(ctx, r.work, length)
			if err != nil {
				return times, err
			}
			times[i] = append(times[i], took)
		}
	}
	return times, nil
}

// measure starts a server of its own, so that none runs while another is measured.
func (s side) measure(ctx context.Context, w work, length time.Duration) (microseconds float64, err error) {
	server, address, err := startChild(w.server, s.carrier, "", w.size)
	if err != nil {
		return 0, err
	}
	defer server.stop()
	if s.idle > 0 || w.server == handling {
		role := idling
		if w.server == handling {
			role = loading
		}
		others, _, err := startChild(role, s.carrier, address, s.idle)
		if err != nil {
			return 0, err
		}
		defer others.stop()
	}
	c, err := connect(ctx, s.carrier, address, w)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	if _, err := w.time(c, length/4); err != nil { // This warms both ends up.
		return 0, err
	}
	return w.time(c, length)
}

// A client does operations. Some may be under way until Finish.
type client interface {
	Do() error
	Finish() error
	io.Closer
}

// time returns the mean time of an operation.
func (w work) time(c client, length time.Duration) (microseconds float64, err error) {
	start, count, paused := time.Now(), 0, time.Duration(0)
	for batch := 1; err == nil && time.Since(start) < length; batch = 1 + count/16 {
		if w.pause > 0 {
			before := time.Now()
			time.Sleep(w.pause)
			batch, paused = 1, paused+time.Since(before)
		}
		for i := 0; i < batch && err == nil; i++ {
			err = c.Do()
		}
		count += batch
	}
	err = errors.Join(err, c.Finish())
	return float64(time.Since(start)-paused) / float64(count) / float64(time.Microsecond), err
}

func connect(ctx context.Context, via carrier, address string, w work) (client, error) {
	if w.server == calling {
		return newCaller(ctx, via, address, w.size)
	}
	conn, err := via.open(ctx, address)
	if w.server == sinking {
		return &streamer{conn, make([]byte, w.size)}, err
	}
	return &echoer{conn, make([]byte, w.size)}, err
}

type echoer struct {
	net.Conn
	message []byte
}

func (e *echoer) Do() error {
	if _, err := e.Write(e.message); err != nil {
		return err
	}
	_, err := io.ReadFull(e.Conn, e.message)
	return err
}

func (e *echoer) Finish() error { return nil }

// A streamer's server answers a block that begins with 1.
type streamer struct {
	net.Conn
	block []byte
}

func (s *streamer) Do() error {
	_, err := s.Write(s.block)
	return err
}

func (s *streamer) Finish() error {
	s.block[0] = 1
	if err := s.Do(); err != nil {
		return err
	}
	_, err := io.ReadFull(s.Conn, s.block[:1])
	return err
}
