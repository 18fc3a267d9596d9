package mesh

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/startup/handshake"
)

// FuzzCard dials nothing: it only lists where a card would lead.
func FuzzCard(f *testing.F) {
	host := netip.MustParseAddr("192.0.2.1")
	f.Add(card{ID: "id", Transports: []string{"shm"}}.encode())
	f.Add(card{ID: "id", Port: 1, Hosts: slices.Repeat([]netip.Addr{host}, 2*maxHosts)}.encode())
	f.Add(`{"port":65536}`)
	f.Add(`{"hosts":["","fe80::1%eth0"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := decodeCard(text)
		if err != nil {
			return
		}
		if targets := c.targets(nil); len(targets) == 0 || len(targets) > maxHosts {
			t.Errorf("%d addresses to dial", len(targets))
		}
		if again, err := decodeCard(c.encode()); err != nil || again.encode() != c.encode() {
			t.Errorf("%s came back as %s, %v", c.encode(), again.encode(), err)
		}
	})
}

// FuzzProposal gives rank 1 of three what a dialler with the secret might say.
func FuzzProposal(f *testing.F) {
	for rank := range 4 {
		for _, objection := range []string{"", "no"} {
			proposal := handshake.AppendText(handshake.AppendInt(nil, rank), "shm")
			f.Add(append(handshake.AppendText(proposal, objection), "\x01"+handshake.Confirmation...))
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		via := shm()
		n := openJob(t, nil, []*fake{via}, nil)[1]
		n.answer(replay(t, input))
		if len(n.outcomes) > 0 {
			o := <-n.outcomes
			o.link.Close()
			if o.rank != 0 && o.rank != 2 || !bytes.Contains(input, []byte(handshake.Confirmation)) {
				t.Errorf("a link to rank %d", o.rank)
			}
		}
		if open := via.open.Load(); open != 0 {
			t.Errorf("%d links are left open", open)
		}
	})
}

// replay returns a connection whose other end has said input, or as much as fits.
func replay(t *testing.T, input []byte) net.Conn {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	near := os.NewFile(uintptr(fds[0]), "socket")
	defer near.Close()
	conn, err := net.FileConn(near)
	_, writeErr := unix.Write(fds[1], input)
	if err := errors.Join(err, writeErr, unix.Shutdown(fds[1], unix.SHUT_WR)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = conn.Close(), unix.Close(fds[1]) })
	return conn
}
