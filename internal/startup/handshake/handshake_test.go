package handshake

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var key = Key{Secret: []byte("open sesame"), Listener: "door"}

// serve starts a server that sends one text, and returns a way to dial it.
func serve(t *testing.T) func() net.Conn {
	listener, err := Listen(t.Context(), "tcp", "127.0.0.1:0", time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	t.Cleanup(server.Wait)
	server.Go(func() {
		key.Serve(t.Context(), listener, func(conn net.Conn) { _, _ = conn.Write(AppendText(nil, "welcome")) })
	})
	return func() net.Conn {
		conn, err := Dialer(time.Minute).DialContext(context.Background(), "tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
}

type stream struct {
	io.Reader
	io.Writer
}

func TestTheSecretIsProvedButNotSent(t *testing.T) {
	dial := serve(t)
	conn := dial()
	var sent, received bytes.Buffer
	if err := key.Prove(stream{io.TeeReader(conn, &received), io.MultiWriter(conn, &sent)}); err != nil {
		t.Fatal(err)
	}
	if text, err := ReadText(conn); text != "welcome" {
		t.Errorf("after the handshake: %q, %v", text, err)
	}
	if bytes.Contains(sent.Bytes(), key.Secret) || bytes.Contains(received.Bytes(), key.Secret) {
		t.Error("the secret was sent")
	}

	// Either side's bytes are good for one connection only.
	if err := key.Prove(stream{&received, io.Discard}); !errors.Is(err, ErrSecret) {
		t.Errorf("the acceptor's old proof: %v", err)
	}
	if err := key.check(stream{&sent, io.Discard}); !errors.Is(err, ErrSecret) {
		t.Errorf("the dialler's old proof: %v", err)
	}
}

func TestWrongKeysAreRefused(t *testing.T) {
	dial := serve(t)
	for _, wrong := range []Key{{[]byte("open barley"), key.Listener}, {key.Secret, "window"}} {
		conn := dial()
		if err := wrong.Prove(conn); !errors.Is(err, ErrSecret) {
			t.Errorf("%s: %v", wrong, err)
		}
		if text, err := ReadText(conn); !Dropped(err) {
			t.Errorf("%s was served: %q, %v", wrong, text, err)
		}
	}
}

func TestOtherVersionsAndPrograms(t *testing.T) {
	future := newGreeting()
	future[len(magic)]++
	if err := key.Prove(stream{bytes.NewReader(future), io.Discard}); !errors.Is(err, ErrVersion) {
		t.Errorf("dialling another version: %v", err)
	}
	var answer bytes.Buffer
	if err := key.check(stream{bytes.NewReader(future), &answer}); !errors.Is(err, ErrVersion) || answer.Len() != greetingSize {
		t.Errorf("accepting another version: %v, with an answer of %d bytes", err, answer.Len())
	}
	if err := key.Prove(stream{strings.NewReader("HTTP/1.1 400 Bad Request"), io.Discard}); !errors.Is(err, ErrStranger) {
		t.Errorf("dialling another program: %v", err)
	}
}

func TestKeepAliveAddsUpToTheTimeout(t *testing.T) {
	for _, timeout := range []time.Duration{2 * time.Second, 7 * time.Second, 30 * time.Second, time.Hour} {
		c := keepAlive(timeout)
		if total := c.Idle + time.Duration(c.Count)*c.Interval; total < timeout || total >= timeout+c.Interval {
			t.Errorf("%v: %+v", timeout, c)
		}
	}
}
