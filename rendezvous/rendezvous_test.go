package rendezvous

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/wire"
)

// recorder writes down what a machine does.
type recorder struct {
	name   string
	script *[]string
	last   wire.Control
	clears bool // It answers a sender-get with a CTS.
}

var kindNames = map[wire.Kind]string{
	wire.RTS: "RTS", wire.CTS: "CTS", wire.Share: "Share", wire.Staged: "Staged", wire.Written: "Written", wire.Taken: "Taken",
}

func (s *recorder) log(action string) { *s.script = append(*s.script, s.name+" "+action) }

func (s *recorder) Post(record wire.Control) {
	s.last = record
	if record.Region.Len > 0 {
		s.log(kindNames[record.Kind] + "+region")
	} else {
		s.log(kindNames[record.Kind])
	}
}

func (s *recorder) Expose() (wire.Region, wire.Flags) { return wire.Region{Len: 1024}, 0 }
func (s *recorder) Finish()                           { s.log("ends") }

func (s *recorder) Move(peer wire.Region, from, to int) {
	verb := "moves"
	if peer.Len == 0 {
		verb = "relays"
	}
	s.log(fmt.Sprintf("%s %d-%d", verb, from, to))
}

func (s *recorder) Reads(wire.Control) bool { return !s.clears }
func (*recorder) Volunteer()                {}
func (*recorder) PeerClaim(int) Claim       { return Claim{} }
func (*recorder) Clearance() wire.Control   { return wire.Control{} }

// A pair is the two sides of a message of 1024 bytes, whose receive has room for 512.
type pair struct {
	Sender
	receiver Receiver
	s, r     *recorder
}

var rtr = wire.Control{Kind: wire.RTR, Length: 512, Region: wire.Region{Len: 512}}

// begin starts both sides.
func (p *pair) begin(plan Plan, rtr *wire.Control) error {
	p.Start(p.s, plan, wire.Control{Kind: wire.RTS, Length: 1024}, rtr)
	return p.receiver.Start(p.r, 512, &p.s.last)
}

func (p *pair) senderWrites() error  { p.Moved(); return p.receiver.Handle(&p.s.last) }
func (p *pair) receiverReads() error { p.receiver.Moved(); return p.PeerMoved() }
func (p *pair) senderStages() error  { p.Staged(); return p.receiver.Handle(&p.s.last) }

func (p *pair) senderPuts() error {
	p.Clear(&p.r.last, func() Plan { return Plan{Protocol: ReceiverPut} })
	return p.senderWrites()
}

// withholdsFIN marks the moment before the write completes. Not even an exit may end the send by then.
func (p *pair) withholdsFIN(plan Plan, ordered bool) error {
	err := p.begin(plan, &rtr)
	p.Posted(ordered)
	p.PeerExited()
	p.s.log("waits")
	return errors.Join(err, p.senderWrites())
}

func TestTranscripts(t *testing.T) {
	for _, test := range []struct {
		name     string
		protocol Protocol
		run      func(*pair) error
		want     string
	}{
		{"sender-get", SenderGet, func(p *pair) error {
			return errors.Join(p.begin(Plan{Protocol: SenderGet}, nil), p.receiverReads())
		}, "S RTS+region, R moves 0-512, R Taken, R ends, S ends"},
		{"sender-put", SenderPut, func(p *pair) error {
			return errors.Join(p.begin(Plan{Protocol: SenderPut}, nil), p.senderPuts())
		}, "S RTS, R CTS+region, S moves 0-512, S Written, S ends, R ends"},
		{"sender-get answered by CTS", SenderPut, func(p *pair) error {
			p.r.clears = true
			return errors.Join(p.begin(Plan{Protocol: SenderGet}, nil), p.senderPuts())
		}, "S RTS+region, R CTS+region, S moves 0-512, S Written, S ends, R ends"},
		{"receiver-put", ReceiverPut, func(p *pair) error {
			return errors.Join(p.begin(Plan{Protocol: ReceiverPut}, &rtr), p.senderWrites())
		}, "S RTS, S moves 0-512, S Written, S ends, R ends"},
		{"the FIN follows an ordered write at once", ReceiverPut, func(p *pair) error {
			err := p.begin(Plan{Protocol: ReceiverPut}, &rtr)
			p.Posted(true)
			defer p.Moved()
			return errors.Join(err, p.receiver.Handle(&p.s.last))
		}, "S RTS, S moves 0-512, S Written, R ends, S ends"},
		{"an exit stands for the completion of that write", ReceiverPut, func(p *pair) error {
			err := p.begin(Plan{Protocol: ReceiverPut}, &rtr)
			p.Posted(true)
			defer p.PeerExited()
			return errors.Join(err, p.receiver.Handle(&p.s.last))
		}, "S RTS, S moves 0-512, S Written, R ends, S ends"},
		{"the FIN waits for a write that is not ordered", ReceiverPut, func(p *pair) error {
			return p.withholdsFIN(Plan{Protocol: ReceiverPut}, false)
		}, "S RTS, S moves 0-512, S waits, S Written, S ends, R ends"},
		{"the FIN of an Ssend waits for any write", ReceiverPut, func(p *pair) error {
			return p.withholdsFIN(Plan{Protocol: ReceiverPut, Sync: true}, true)
		}, "S RTS, S moves 0-512, S waits, S Written, S ends, R ends"},
		{"the FIN of a read waits for it", SenderGet, func(p *pair) error {
			err := p.begin(Plan{Protocol: SenderGet}, nil)
			p.receiver.Posted(true)
			p.r.log("waits")
			return errors.Join(err, p.receiverReads())
		}, "S RTS+region, R moves 0-512, R waits, R Taken, R ends, S ends"},
		{"hybrid", Hybrid, func(p *pair) error {
			return errors.Join(p.begin(Plan{Protocol: Hybrid}, nil), p.senderStages(), p.receiverReads())
		}, "S RTS, S Staged+region, R moves 0-512, R Taken, R ends, S ends"},
		{"Staged crosses CTS", Hybrid, func(p *pair) error {
			err := errors.Join(p.begin(Plan{Protocol: SenderPut}, nil), p.senderStages())
			if p.Open() {
				return errors.New("the sender would act on the CTS")
			}
			return errors.Join(err, p.receiverReads())
		}, "S RTS, R CTS+region, S Staged+region, R moves 0-512, R Taken, R ends, S ends"},
		{"cooperative from an RTR", Cooperative, func(p *pair) error {
			return errors.Join(p.begin(Plan{Protocol: Cooperative, Share: 0.5}, &rtr), p.senderWrites(), p.receiverReads())
		}, "S RTS+region, S moves 0-256, R moves 256-512, S Written, R Taken, R ends, S ends"},
		{"cooperative from a CTS", Cooperative, func(p *pair) error {
			plan := Plan{Protocol: Cooperative, Share: 0.25}
			err := p.begin(plan, nil)
			p.Clear(&p.r.last, func() Plan { return plan })
			return errors.Join(err, p.receiver.Handle(&p.s.last), p.receiverReads(), p.senderWrites())
		}, "S RTS, R CTS+region, S Share+region, S moves 0-128, R moves 128-512, R Taken, S Written, S ends, R ends"},
		{"cooperative relay", Cooperative, func(p *pair) error {
			return errors.Join(p.begin(Plan{Protocol: Cooperative, Relay: true}, &rtr), p.senderWrites())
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
	p := &pair{s: &recorder{name: "S", script: script}, r: &recorder{name: "R", script: script}}
	return p, script
}

func TestRecordsOutOfTurnAreErrors(t *testing.T) {
	share := wire.Control{Kind: wire.Share, Protocol: uint8(Cooperative)}
	for name, c := range map[string]struct {
		protocol Protocol
		record   wire.Control
	}{
		"Taken with nothing exposed": {SenderPut, wire.Control{Kind: wire.Taken}},
		"Written during a read":      {SenderGet, wire.Control{Kind: wire.Written}},
		"Staged during a read":       {SenderGet, wire.Control{Kind: wire.Staged}},
		"Share without a CTS":        {Hybrid, share},
		"Share of no protocol":       {SenderPut, wire.Control{Kind: wire.Share, Protocol: 200}},
		"a split past the end":       {SenderPut, wire.Control{Kind: wire.Share, Protocol: share.Protocol, Offset: 513}},
	} {
		p, _ := newPair()
		if err := p.begin(Plan{Protocol: c.protocol}, nil); err != nil {
			t.Fatal(err)
		}
		handle := func() error { return p.receiver.Handle(&c.record) }
		if c.record.Kind == wire.Taken {
			handle = p.PeerMoved
		}
		if !errors.Is(handle(), ErrOutOfTurn) {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestEveryRendezvousHasAWholeRow(t *testing.T) {
	for p := range All {
		if row := table[p]; row.name == "" || row.start == nil || row.accept == nil || row.play == nil && !row.claims {
			t.Errorf("protocol %d has %+v", p, row)
		}
	}
}
