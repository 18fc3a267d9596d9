package rendezvous

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/wire"
)

// side writes down what a machine does.
type side struct {
	name   string
	script *[]string
	last   wire.Control
}

var kindNames = map[wire.Kind]string{
	wire.RTS: "RTS", wire.CTS: "CTS", wire.Share: "Share", wire.Staged: "Staged", wire.Written: "Written", wire.Taken: "Taken",
}

func (s *side) log(action string) { *s.script = append(*s.script, s.name+" "+action) }

func (s *side) Post(record wire.Control) {
	s.last = record
	if record.Region.Len > 0 {
		s.log(kindNames[record.Kind] + "+region")
	} else {
		s.log(kindNames[record.Kind])
	}
}

func (s *side) Expose() (wire.Region, wire.Flags) { return wire.Region{Len: 1024}, 0 }
func (s *side) Finish()                           { s.log("ends") }

func (s *side) Move(peer wire.Region, from, to int) {
	verb := "moves"
	if peer.Len == 0 {
		verb = "relays"
	}
	s.log(fmt.Sprintf("%s %d-%d", verb, from, to))
}

type pair struct {
	Sender
	receiver Receiver
	s, r     *side
}

var (
	rts = wire.Control{Kind: wire.RTS, Length: 1024}
	rtr = wire.Control{Kind: wire.RTR, Length: 512, Region: wire.Region{Len: 512}}
)

func (p *pair) senderWrites() error   { p.Moved(); return p.receiver.Written() }
func (p *pair) receiverReads() error  { p.receiver.Moved(); return p.Taken() }
func (p *pair) receiverClears() *pair { p.receiver.Clear(wire.Control{}); return p }

// Each message is 1024 bytes long, and its receive has room for 512.
func TestTranscripts(t *testing.T) {
	for _, test := range []struct {
		name     string
		protocol wire.Protocol
		run      func(*pair) error
		want     string
	}{
		{"sender-get", wire.SenderGet, func(p *pair) error {
			p.OfferGet(rts)
			p.receiver.Get(&p.s.last)
			return p.receiverReads()
		}, "S RTS+region, R moves 0-512, R Taken, R ends, S ends"},
		{"sender-put", wire.SenderPut, func(p *pair) error {
			p.Ask(rts)
			p.Put(&p.receiverClears().r.last)
			return p.senderWrites()
		}, "S RTS, R CTS+region, S moves 0-512, S Written, S ends, R ends"},
		{"sender-get answered by CTS", wire.SenderPut, func(p *pair) error {
			p.OfferGet(rts)
			p.Put(&p.receiverClears().r.last)
			return p.senderWrites()
		}, "S RTS+region, R CTS+region, S moves 0-512, S Written, S ends, R ends"},
		{"receiver-put", wire.ReceiverPut, func(p *pair) error {
			p.PutOffered(rts, &rtr)
			p.receiver.AwaitPut()
			return p.senderWrites()
		}, "S RTS, S moves 0-512, S Written, S ends, R ends"},
		{"hybrid", wire.Hybrid, func(p *pair) error {
			p.Promise(rts)
			p.receiver.AwaitStaged()
			p.Staged()
			return errors.Join(p.receiver.Staged(p.s.last.Region), p.receiverReads())
		}, "S RTS, S Staged+region, R moves 0-512, R Taken, R ends, S ends"},
		{"Staged crosses CTS", wire.Hybrid, func(p *pair) error {
			p.Ask(rts)
			if p.receiverClears().Staged(); p.Open() {
				return errors.New("the sender would act on the CTS")
			}
			return errors.Join(p.receiver.Staged(p.s.last.Region), p.receiverReads())
		}, "S RTS, R CTS+region, S Staged+region, R moves 0-512, R Taken, R ends, S ends"},
		{"cooperative from an RTR", wire.Cooperative, func(p *pair) error {
			p.Cooperate(rts, &rtr, 0.5)
			return errors.Join(p.receiver.Cooperate(&p.s.last), p.senderWrites(), p.receiverReads())
		}, "S RTS+region, S moves 0-256, R moves 256-512, S Written, R Taken, R ends, S ends"},
		{"cooperative from a CTS", wire.Cooperative, func(p *pair) error {
			p.Ask(rts)
			p.Cooperate(wire.Control{Kind: wire.Share}, &p.receiverClears().r.last, 0.25)
			return errors.Join(p.receiver.Cooperate(&p.s.last), p.receiverReads(), p.senderWrites())
		}, "S RTS, R CTS+region, S Share+region, S moves 0-128, R moves 128-512, R Taken, S Written, S ends, R ends"},
		{"cooperative relay", wire.Cooperative, func(p *pair) error {
			p.Cooperate(wire.Control{Kind: wire.RTS, Flags: wire.Relay}, &rtr, 0.5)
			return errors.Join(p.receiver.Cooperate(&p.s.last), p.senderWrites())
		}, "S RTS, S relays 0-512, S Written, S ends, R ends"},
	} {
		t.Run(test.name, func(t *testing.T) {
			p, script := newPair()
			if err := test.run(p); err != nil {
				t.Fatal(err)
			}
			if got := strings.Join(*script, ", "); got != test.want {
				t.Errorf("\n got %s\nwant %s", got, test.want)
			}
			if p.Protocol() != test.protocol || p.receiver.Protocol() != test.protocol {
				t.Errorf("the sender ran %v and the receiver %v", p.Protocol(), p.receiver.Protocol())
			}
		})
	}
}

func newPair() (*pair, *[]string) {
	script := new([]string)
	p := &pair{s: &side{name: "S", script: script}, r: &side{name: "R", script: script}}
	p.Sender, p.receiver = NewSender(p.s, 1024), NewReceiver(p.r, 512)
	return p, script
}

func TestRecordsOutOfTurnAreErrors(t *testing.T) {
	for name, run := range map[string]func(*pair) error{
		"Taken with nothing exposed": func(p *pair) error { p.Ask(rts); return p.Taken() },
		"Written during a read":      func(p *pair) error { p.receiver.Get(&rts); return p.receiver.Written() },
		"Staged during a read":       func(p *pair) error { p.receiver.Get(&rts); return p.receiver.Staged(wire.Region{}) },
		"Share without a CTS":        func(p *pair) error { return p.receiver.Cooperate(&wire.Control{Kind: wire.Share}) },
		"a split past the end":       func(p *pair) error { return p.receiver.Cooperate(&wire.Control{Kind: wire.RTS, Offset: 513}) },
	} {
		if p, _ := newPair(); !errors.Is(run(p), ErrOutOfTurn) {
			t.Errorf("%s was accepted", name)
		}
	}
}
