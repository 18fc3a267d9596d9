package main

import (
	"context"
	"crypto/rand"
	"net"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/netconn"
)

// A carrier is a transport under package netconn, or a kind of socket.
type carrier string

const (
	shm        carrier = "shm"
	tcp        carrier = "tcp"
	unixSocket carrier = "unix-socket"
	tcpSocket  carrier = "tcp-socket"
)

func (c carrier) listen(ctx context.Context) (net.Listener, error) {
	switch c {
	case unixSocket:
		return net.Listen("unix", "@tryst-bench-"+rand.Text())
	case tcpSocket:
		return net.Listen("tcp", "127.0.0.1:0")
	default:
		return netconn.Listen(ctx, "127.0.0.1:0", engine.WithTransport(string(c)))
	}
}

func (c carrier) dial(ctx context.Context, address string) (net.Conn, error) {
	switch c {
	case unixSocket:
		return net.Dial("unix", address)
	case tcpSocket:
		return net.Dial("tcp", address)
	default:
		return netconn.Dial(ctx, address, engine.WithTransport(string(c)))
	}
}

// open dials, and waits for the byte with which a handler begins.
func (c carrier) open(ctx context.Context, address string) (net.Conn, error) {
	conn, err := c.dial(ctx, address)
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return conn, err
}
