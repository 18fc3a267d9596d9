package handshake

import (
	"errors"
	"io"
	"net"

	"github.com/tryst/tryst/internal/sys/shortage"
	"github.com/tryst/tryst/internal/transport"
)

// Confirmation is long enough not to be mistaken for the remains of a failed Join.
const Confirmation = "tryst:joined"

// ErrAbandoned says that the other end has hung up after it proved the secret.
var ErrAbandoned = errors.New("the other end gave up")

// Join makes a link to a rank from a socket on which both ends have agreed on a transport. It returns
// one only if the other end has one too. After an error the socket is good for nothing else.
func Join(conn net.Conn, t transport.Transport, rank int) (transport.Link, error) {
	link, err := t.Join(conn, rank)
	if err == nil {
		if err = confirm(conn); err == nil {
			return link, nil
		}
		link.Close()
	}
	// Closing would not reach the peer while a duplicate of the socket is open.
	if socket, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = socket.CloseWrite()
	}
	if Dropped(err) && !shortage.Is(err) {
		err = ErrAbandoned
	}
	return nil, err
}

// confirm reads no further than it must: what follows belongs to the link.
func confirm(conn net.Conn) error {
	if _, err := io.WriteString(conn, Confirmation); err != nil {
		return err
	}
	got := make([]byte, len(Confirmation))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if string(got) != Confirmation {
		return ErrAbandoned
	}
	return nil
}
