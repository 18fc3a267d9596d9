package rdma

import (
	"crypto/rand"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/tryst/tryst/internal/startup/handshake"
)

func TestStrangersNeitherGetTheRingTableNorKeepARankFromIt(t *testing.T) {
	secret := rand.Text()
	key := nodeKey([]byte(secret), "")
	table := tableOf(t, startNode(t, key, io.Discard))
	visit := func() (conn net.Conn) {
		eventually(t, "room in the backlog", func() bool {
			var err error
			if conn, err = net.Dial("unix", key.Listener); !errors.Is(err, syscall.EAGAIN) {
				must(t, err)
			}
			return err == nil
		})
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}

	conn := visit()
	if err := (handshake.Key{Secret: []byte("wrong"), Listener: key.Listener}).Prove(conn); !errors.Is(err, handshake.ErrSecret) {
		t.Errorf("a wrong secret: %v", err)
	}
	if files, err := readFiles(conn.(*net.UnixConn), make([]byte, 8), 2); err == nil {
		t.Errorf("a stranger was handed %v", files)
	}
	for range 1000 {
		visit()
	}
	if got := tableOf(t, startNode(t, key, io.Discard)); got.name != table.name {
		t.Error("a rank that came after the strangers has another table")
	}
	if strings.Contains(key.Listener, secret) {
		t.Error("the socket's name holds the secret")
	}
}
