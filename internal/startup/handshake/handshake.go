// Package handshake opens the connections of start-up: both ends show that they
// speak this version and know the job's secret, without sending it.
//
//	dialler                      acceptor
//	magic, version, nonce   ->
//	                        <-   magic, version, nonce
//	proof                   ->
//	                        <-   proof, or zeros if the dialler's was wrong
//
// An acceptor that will wait no longer says "busy" in place of either answer (lobby.go).
//
// Nothing here reads past the bytes that it needs, so the socket can be handed on.
//
// It is a part of the engine; programs import package engine instead.
package handshake

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/tryst/tryst/internal/wire"
)

// The ways in which the other end can turn out to be the wrong one.
var (
	ErrStranger = errors.New("the other end is not a tryst rank")
	ErrVersion  = errors.New("the ranks were built with incompatible versions of tryst")
	ErrSecret   = errors.New("the other end has a different secret")
)

// ErrBusy says that the acceptor is there, and that dialling again will do. It is
// a kind of Dropped.
var ErrBusy = fmt.Errorf("the other end stopped waiting for a proof of the secret: %w", io.EOF)

const (
	// busy is as long as a proof, and differs from magic.
	busy = "tryst: too slow; dial me again.\n"

	magic        = "tryst\x00"
	nonceAt      = len(magic) + 2
	greetingSize = nonceAt + 32

	dialler, acceptor = 'd', 'a'
)

// A Key is what both ends must agree on.
type Key struct {
	Secret []byte
	// Listener names the acceptor, so that reaching the wrong one fails even if
	// it has the same secret.
	Listener string
}

// Prove is the dialler's half.
func (k Key) Prove(conn io.ReadWriter) error {
	mine := newGreeting()
	// If the acceptor has hung up, what it said first may tell why.
	if _, err := conn.Write(mine); err != nil && !Dropped(err) {
		return err
	}
	theirs, err := readGreeting(conn)
	if err != nil {
		return err
	}
	if _, err := conn.Write(k.proof(dialler, mine, theirs)); err != nil && !Dropped(err) {
		return err
	}
	return expect(conn, k.proof(acceptor, mine, theirs))
}

// check is the acceptor's half. It gives its own proof only after the dialler's,
// so that connecting yields nothing to guess the secret from.
func (k Key) check(conn io.ReadWriter) error {
	mine := newGreeting()
	theirs, err := readGreeting(conn)
	if errors.Is(err, ErrVersion) {
		_, _ = conn.Write(mine) // so that the dialler can name both versions
	}
	if err != nil {
		return err
	}
	if _, err := conn.Write(mine); err != nil {
		return err
	}
	err = expect(conn, k.proof(dialler, theirs, mine))
	if errors.Is(err, ErrSecret) {
		_, _ = conn.Write(make([]byte, sha256.Size)) // a bare close would mean "try again"
	}
	if err != nil {
		return err
	}
	_, err = conn.Write(k.proof(acceptor, theirs, mine))
	return err
}

// Dropped reports whether err says only that the other end closed the connection.
func Dropped(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func newGreeting() []byte {
	greeting := make([]byte, greetingSize)
	copy(greeting, magic)
	binary.LittleEndian.PutUint16(greeting[len(magic):], wire.Version)
	_, _ = rand.Read(greeting[nonceAt:]) // never fails
	return greeting
}

func readGreeting(r io.Reader) ([]byte, error) {
	greeting := make([]byte, greetingSize)
	if _, err := io.ReadFull(r, greeting[:nonceAt]); err != nil {
		return nil, err
	}
	if string(greeting[:nonceAt]) == busy[:nonceAt] {
		return nil, ErrBusy
	}
	if string(greeting[:len(magic)]) != magic {
		return nil, ErrStranger
	}
	if version := binary.LittleEndian.Uint16(greeting[len(magic):]); version != wire.Version {
		return nil, fmt.Errorf("%w (wire format %d here, %d there); build them all with the same one", ErrVersion, wire.Version, version)
	}
	_, err := io.ReadFull(r, greeting[nonceAt:])
	return greeting, err
}

func (k Key) proof(role byte, diallers, acceptors []byte) []byte {
	mac := hmac.New(sha256.New, k.Secret)
	for _, part := range [][]byte{{role}, diallers, acceptors, []byte(k.Listener)} {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

func expect(r io.Reader, proof []byte) error {
	got := make([]byte, len(proof))
	if _, err := io.ReadFull(r, got); err != nil {
		return err
	}
	if string(got) == busy {
		return ErrBusy
	}
	if !hmac.Equal(got, proof) {
		return ErrSecret
	}
	return nil
}
