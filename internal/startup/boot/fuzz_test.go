package boot

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/startup/pmi"
)

// A recording is a connection on which the other end has said all that it will.
type recording struct {
	net.Conn
	said    io.Reader
	written bytes.Buffer
}

func (r *recording) Read(b []byte) (int, error)  { return r.said.Read(b) }
func (r *recording) Write(b []byte) (int, error) { return r.written.Write(b) }
func (r *recording) Close() error                { return nil }

var overlongCard = strings.Repeat("x", maxCard+1)

// FuzzVisitor gives rank 0 of two what a visitor with the secret might say.
func FuzzVisitor(f *testing.F) {
	visit := func(rank, size int, card string) []byte {
		return handshake.AppendText(handshake.AppendInt(handshake.AppendInt(nil, rank), size), card)
	}
	for _, seed := range [][]byte{visit(1, 2, "card"), visit(0, 2, ""), visit(2, 2, ""), visit(1, -1, ""), visit(1, 2, overlongCard)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		g := newGathering(2, "zero")
		conn := &recording{said: bytes.NewReader(input)}
		g.receive(conn)
		for rank, card := range g.cards {
			if rank < 0 || rank > 1 || len(card) > maxCard || rank == 0 && card != "zero" {
				t.Errorf("rank 0 keeps a card of %d bytes for rank %d", len(card), rank)
			}
		}
		one := &rootJob{member: member{rank: 1, size: 2}}
		cards, err := one.trade(&recording{said: &conn.written}, "")
		if admitted := len(g.cards) == 2; admitted != (err == nil) || admitted && cards[1] != g.cards[1] {
			t.Errorf("rank 0 has %v, and answers %q, %v", g.cards, cards, err)
		}
	})
}

// FuzzRootAnswer gives a visitor what rank 0 might say.
func FuzzRootAnswer(f *testing.F) {
	for _, texts := range [][]string{{"", "zero", "one"}, {"refused"}, {"", "zero"}, {"", overlongCard, ""}} {
		var answer []byte
		for _, text := range texts {
			answer = handshake.AppendText(answer, text)
		}
		f.Add(answer)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		one := &rootJob{member: member{rank: 1, size: 2}}
		cards, err := one.trade(&recording{said: bytes.NewReader(input)}, "")
		if err != nil {
			return
		}
		if len(cards) != 2 || len(cards[0]) > maxCard || len(cards[1]) > maxCard {
			t.Fatalf("accepted %q", cards)
		}
		if again := handshake.AppendText(handshake.AppendText([]byte{0, 0}, cards[0]), cards[1]); !bytes.HasPrefix(input, again) {
			t.Errorf("read %q from %q", cards, input)
		}
	})
}

// FuzzPMIClient takes rank 1 through start-up, with what a launcher might answer.
func FuzzPMIClient(f *testing.F) {
	const start = "cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=k\ncmd=barrier_out\ncmd=get_result value=secret\n" +
		"cmd=get_result value=(vector,(0,1,2))\ncmd=put_result\ncmd=barrier_out\n"
	f.Add(start + "cmd=get_result value=cY2Fy.\ncmd=get_result value=cZA\n")
	f.Add(start + "cmd=get_result rc=-1 msg=no_such_key\n")
	f.Add(start + strings.Repeat("cmd=get_result value=c"+strings.Repeat("A", 4000)+".\n", 2) + "cmd=get_result value=c\n")
	f.Add(strings.Repeat("x", 2*pmi.MaxLine))
	sink, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		f.Fatal(err)
	}
	defer sink.Close()
	f.Fuzz(func(t *testing.T, replies string) {
		client := &pmiClient{socket: sink, turn: make(chan struct{}, 1), replies: bufio.NewReaderSize(strings.NewReader(replies), pmi.MaxLine)}
		j := &pmiJob{member: member{rank: 1, size: 2}, client: client}
		if j.start(t.Context()) != nil || j.Exchange(t.Context(), "card") != nil {
			return
		}
		if len(j.secret) == 0 {
			t.Error("the job has no secret")
		}
		if card, err := j.Card(t.Context(), 0); err == nil && len(card) > maxCard {
			t.Errorf("accepted a card of %d bytes", len(card))
		}
	})
}
