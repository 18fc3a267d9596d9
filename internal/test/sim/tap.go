package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tryst/tryst/internal/wire"
	"github.com/tryst/tryst/rendezvous"
)

// A Branch is something seldom seen outside a simulation. Counting them shows that the
// runs reach what they are meant to.
type Branch string

var allBranches []Branch

func branch(name Branch) Branch {
	allBranches = append(allBranches, name)
	return name
}

// The branches that the fabric sees.
var (
	offerCrossed       = branch("an RTR crossed its envelope")
	offerUsed          = branch("an RTR was used")
	leftToClaims       = branch("a message was left to whichever side came first")
	retractionWon      = branch("a retraction won")
	retractionLost     = branch("a retraction lost")
	stagedCrossed      = branch("a CTS crossed Staged")
	messageRefused     = branch("a closed communicator refused a message")
	pulledFromClosing  = branch("a staged message was pulled from a closing sender")
	creditExhausted    = branch("an envelope went without credit")
	payloadOnCredit    = branch("its bytes followed on credit")
	payloadOnMatch     = branch("its bytes followed on a match")
	envelopesExhausted = branch("a sender ran out of envelopes")
	queueFull          = branch("a link was full")
	recordLanded       = branch("a record landed in parts")
	exposeRefused      = branch("a registration failed")
	stagingRefused     = branch("staging found no memory")
	moveRefused        = branch("a move was refused")
	moveRefusedHalfway = branch("a move was refused halfway")
	readRelayed        = branch("a read was relayed")
	lateWrite          = branch("a write landed between Fence and the fence")
	connectFailed      = branch("living ranks could not connect")
)

// maxRecords for each rank is far more than any run needs, and ends one that would not end.
const maxRecords = 20_000

// A tap watches the fabric's traffic, and can set off a fault in the midst of it.
type tap struct {
	branches map[Branch]int
	records  int
	steps    int
	fuses    []fuse
	// onTraffic, unless nil, is told of each record and each piece of a move.
	onTraffic func(rank int, what string)
}

type fuse struct {
	at    int // in steps
	fault func()
}

func (t *tap) saw(b Branch) {
	if t.branches == nil {
		t.branches = map[Branch]int{}
	}
	t.branches[b]++
}

// light sets off fault within so many steps of the links, wherever their callers then are.
func (f *fabric) light(steps int, fault func()) {
	f.fuses = append(f.fuses, fuse{f.steps + 1 + f.random.IntN(steps), fault})
}

// burn counts such a step.
func (f *fabric) burn() {
	f.steps++
	for _, lit := range f.fuses {
		if lit.at == f.steps {
			lit.fault()
		}
	}
}

// A watch is what the tap remembers of one link.
type watch struct {
	retracted, staged []uint64 // its messages
	withdrawals       int
	saidGoodbye       bool
}

func (l *link) sending(record []byte) {
	if l.lastActive = l.now; l.transcript != nil {
		l.note("  %d → %d  %v", l.rank, l.other.rank, described(record))
	}
	if l.records++; l.records > maxRecords*l.size {
		l.fail("the ranks never stop talking")
	}
	if l.onTraffic != nil {
		l.onTraffic(l.rank, kindNames[kindOf(record)])
	}
	var c wire.Control
	switch piece, _ := wire.ParsePiece(record); {
	case piece.Kind == wire.Payload && piece.Flags&wire.Charged != 0:
		l.saw(payloadOnCredit)
	case piece.Kind == wire.Payload:
		l.saw(payloadOnMatch)
	case !c.Parse(record):
	case c.Kind == wire.RTS && rendezvous.Protocol(c.Protocol) == rendezvous.Eager:
		l.saw(creditExhausted)
	case c.Kind == wire.RTS && rendezvous.Protocol(c.Protocol).Claims():
		l.saw(leftToClaims)
	case c.Kind == wire.RTS && rendezvous.Protocol(c.Protocol).NeedsRTR():
		l.saw(offerUsed)
	case c.Kind == wire.CTS && c.Flags&wire.Crossed != 0:
		l.saw(offerCrossed)
	case c.Kind == wire.Retract:
		l.retracted = append(l.retracted, c.Seq)
	case c.Kind == wire.Staged:
		l.watch.staged = append(l.watch.staged, c.Seq)
	case c.Kind == wire.Withdraw:
		l.withdrawals++
	case c.Kind == wire.Retracted:
		l.saw(retractionWon)
	case c.Kind == wire.Refused:
		l.saw(messageRefused)
	case c.Kind == wire.Stalled:
		l.saw(envelopesExhausted)
	case c.Kind == wire.Fetch:
		l.saw(readRelayed)
	case c.Kind == wire.Goodbye:
		l.saidGoodbye = true
	}
}

func (l *link) receiving(record []byte) {
	if l.transcript != nil {
		l.note("  %d ← %d  %s", l.rank, l.other.rank, kindNames[kindOf(record)])
	}
	var c wire.Control
	switch {
	case !c.Parse(record) || c.Kind != wire.CTS && c.Kind != wire.Taken:
	case slices.Contains(l.retracted, c.Seq):
		l.saw(retractionLost)
	case !slices.Contains(l.watch.staged, c.Seq):
	case c.Kind == wire.CTS:
		l.saw(stagedCrossed)
	case l.saidGoodbye:
		l.saw(pulledFromClosing)
	}
}

func verbOf(write bool) string {
	if write {
		return "writes"
	}
	return "reads"
}

// issuing is told when a piece is begun, and moving when its bytes land.
func (l *link) issuing(write bool) {
	if l.onTraffic != nil {
		l.onTraffic(l.rank, verbOf(write))
	}
}

func (l *link) moving(write bool, region uint64, from, to int) {
	l.note("  %d %s bytes %d to %d of region %d of rank %d", l.rank, verbOf(write), from, to, region, l.other.rank)
	if write && l.other.fenced {
		l.saw(lateWrite)
	}
}

var kindNames = [256]string{
	wire.Short: "Short", wire.Long: "Long", wire.RTS: "RTS", wire.More: "More", wire.Data: "Data", wire.Payload: "Payload",
	wire.Members: "Members", wire.RTR: "RTR", wire.CTS: "CTS", wire.Share: "Share", wire.Staged: "Staged", wire.Fetch: "Fetch",
	wire.Written: "Written", wire.Taken: "Taken", wire.Retract: "Retract", wire.Retracted: "Retracted",
	wire.Refused: "Refused", wire.Withdraw: "Withdraw", wire.Withdrawn: "Withdrawn", wire.Credit: "Credit",
	wire.Stalled: "Stalled", wire.Hello: "Hello", wire.Goodbye: "Goodbye", wire.Died: "Died", wire.Join: "Join",
	wire.Leave: "Leave", wire.Exits: "Exits", wire.Revoked: "Revoked", wire.Agreement: "Agreement", wire.Broken: "Broken",
	wire.SendInfo: "SendInfo", wire.DeadlockProbe: "DeadlockProbe", wire.AskTime: "AskTime", wire.Time: "Time", wire.Planned: "Planned",
}

// described is a record as a transcript shows it, with the fields that are not zero.
type described []byte

func (record described) String() string {
	var text strings.Builder
	text.WriteString(cmp.Or(kindNames[record[0]], fmt.Sprint("kind ", record[0])))
	var c wire.Control
	switch kindOf(record) {
	case wire.Short:
		e, _ := wire.ParseEnvelope(record)
		c = wire.Control{Flags: e.Flags, Context: e.Context, Tag: e.Tag, Length: len(record) - wire.EnvelopeSize}
	case wire.More, wire.Data, wire.Payload, wire.Members, wire.SendInfo:
		p, _ := wire.ParsePiece(record)
		c = wire.Control{Flags: p.Flags, Seq: p.Seq, Offset: p.Offset, Length: len(record) - wire.PieceSize}
	default:
		c.Parse(record)
	}
	if c.Protocol != 0 {
		fmt.Fprint(&text, " ", rendezvous.Protocol(c.Protocol))
	}
	names := []string{"context", "tag", "seq", "offset", "length", "region", "flags"}
	for i, value := range []int{int(c.Context), int(c.Tag), int(c.Seq), c.Offset, c.Length, int(c.Region.Key), int(c.Flags)} {
		if value != 0 {
			fmt.Fprintf(&text, " %s=%d", names[i], value)
		}
	}
	return text.String()
}
