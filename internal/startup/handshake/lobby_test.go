package handshake

import (
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// seat puts a new connection in l. It returns the dialler's end, and the verdict.
func seat(t *testing.T, l *lobby) (net.Conn, <-chan bool) {
	near, far := net.Pipe()
	t.Cleanup(func() { _ = near.Close() })
	admitted := make(chan bool, 1)
	l.takeSeat()
	go func() { admitted <- l.admit(far, key) }()
	return near, admitted
}

func lobbyForOne() *lobby {
	l := newLobby()
	l.seats = make(chan struct{}, 1)
	return l
}

func TestSilentGuestMakesWayForANewcomer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := lobbyForOne()
		silent, admitted := seat(t, l)
		outcome := make(chan error)
		go func() { outcome <- key.Prove(stream{silent, io.Discard}) }()
		go l.takeSeat()
		if err := <-outcome; !errors.Is(err, ErrBusy) || !Dropped(err) {
			t.Errorf("the dialler was told: %v", err)
		}
		_ = silent.Close()
		if <-admitted {
			t.Error("it was admitted")
		}
	})
}

func TestGuestThatHasGreetedGetsLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := lobbyForOne()
		slow, admitted := seat(t, l)
		began := time.Now()
		_, writeErr := slow.Write(newGreeting())
		_, readErr := readGreeting(slow)
		if err := errors.Join(writeErr, readErr); err != nil {
			t.Fatal(err)
		}
		go l.takeSeat()
		if err := expect(slow, key.proof(acceptor, nil, nil)); !errors.Is(err, ErrBusy) || <-admitted {
			t.Errorf("the dialler was told: %v", err)
		}
		if stayed := time.Since(began); stayed < proofGrace || stayed > proofGrace+greetingGrace {
			t.Errorf("it was put out after %v", stayed)
		}
	})
}

func TestNobodyIsHurriedWhileThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLobby()
		slow, admitted := seat(t, l)
		time.Sleep(Patience - time.Millisecond)
		seat(t, l)
		if err := key.Prove(slow); err != nil || !<-admitted {
			t.Error(err)
		}
	})
}

func TestDiallerThatSaysNothingIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLobby()
		began := time.Now()
		conn, _ := seat(t, l)
		if said, err := io.ReadAll(conn); string(said) != busy || err != nil {
			t.Errorf("it was told %q, %v", said, err)
		}
		if stayed := time.Since(began); stayed != Patience {
			t.Errorf("it was dropped after %v", stayed)
		}
	})
}
