package launch

import (
	"errors"
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func linkPair(t *testing.T) (a, b *link) {
	near, far := net.Pipe()
	a, b = newLink(near), newLink(far)
	for _, l := range []*link{a, b} {
		go l.transmit()
		t.Cleanup(func() { l.close(nil) })
	}
	return a, b
}

func ignore(message) error { return nil }

func TestOnlySilenceEndsAWatchedLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout = time.Minute
		a, b := linkPair(t)
		go a.watch(timeout)
		go b.watch(timeout)
		go func() { _ = a.receive(ignore) }()
		go func() {
			_ = b.receive(func(message) error {
				time.Sleep(3 * timeout) // a keeper that is busy has not found its peer silent
				return nil
			})
		}()
		a.send(message{Kind: kindEnd})
		if time.Sleep(10 * timeout); a.isClosed() || b.isClosed() {
			t.Fatal(a.cause, b.cause)
		}

		lonely, _ := linkPair(t)
		began := time.Now()
		go lonely.watch(timeout)
		if err := lonely.receive(ignore); fmt.Sprint(err) != "it has been silent for 1m0s" || time.Since(began) < timeout || time.Since(began) > timeout*5/4 {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestLinkRefusesWhatNoKeeperSends(t *testing.T) {
	for name, m := range map[string]message{
		"no such stream":    {Kind: kindPiece, Piece: piece{Stream: streams}},
		"beyond the window": {Kind: kindPiece},
		"nothing to take":   {Kind: kindTaken},
		"the wrong way":     {Kind: kindRelease},
	} {
		a, b := linkPair(t)
		for range window + 1 {
			a.send(m)
		}
		s := newPMIServer(1)
		if err := b.receive(func(m message) error { return s.hearBranch(b, m) }); !errors.Is(err, errGarbled) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
