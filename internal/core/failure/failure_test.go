package failure

import (
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/wire"
)

// A world records what the Detector of rank 1 in a job of eight does.
type world struct {
	*Detector
	now      time.Duration
	linked   map[int]bool
	departed map[int]*errs.Departure
	posted   map[int][]wire.Control
}

func newWorld() *world {
	w := &world{linked: map[int]bool{}, departed: map[int]*errs.Departure{}, posted: map[int][]wire.Control{}}
	w.Detector = New(1, 8, w, slog.New(slog.DiscardHandler))
	w.Start()
	return w
}

func (w *world) Now() time.Duration   { return w.now }
func (w *world) Linked(rank int) bool { return w.linked[rank] }
func (w *world) Post(rank int, record *wire.Control) {
	w.posted[rank] = append(w.posted[rank], *record)
}
func (*world) Connect(int) {}
func (*world) Suspect(int) {}
func (*world) Exclude(int) {}

func (w *world) Depart(rank int, how *errs.Departure) {
	w.departed[rank] = how
	w.Gone(rank)
}

func (w *world) hear(t *testing.T, dead, witness int) {
	t.Helper()
	if err := w.Reported(0, &wire.Control{Kind: wire.Died, Offset: dead, Seq: uint64(witness + 1)}); err != nil {
		t.Fatal(err)
	}
}

func TestLinkLostBeforeHelloIsAnExitUnlessADeathWasReported(t *testing.T) {
	for _, reported := range []bool{false, true} {
		w := newWorld()
		w.linked[2] = true
		if reported {
			w.hear(t, 2, secondHand)
		}
		w.LinkLost(2, "tcp", io.EOF)
		w.now += deathGrace - 1
		w.Tick()
		early := w.departed[2] != nil
		w.now++
		w.Tick()
		if how := w.departed[2]; how == nil || how.Exited == reported || early != reported {
			t.Errorf("reported %t: it departed as %+v, and within the grace period: %t", reported, how, early)
		}
	}
}

func TestNewNeighbourHearsOfEarlierDeaths(t *testing.T) {
	w := newWorld()
	w.hear(t, 5, 4)
	w.Greeted(2)
	if want := []wire.Control{{Kind: wire.Died, Offset: 5}}; !slices.Equal(w.posted[2], want) || w.Death(5) == nil {
		t.Errorf("it was told %+v", w.posted[2])
	}
}

func TestOnlyTheHigherEndOfACutLinkIsExcluded(t *testing.T) {
	for witness, excluded := range map[int]bool{0: true, secondHand: true, 6: false} {
		w := newWorld()
		w.hear(t, 1, witness)
		if w.Excluded(1) != excluded || (w.Death(6) == nil) != excluded {
			t.Errorf("with witness %d: excluded is %t, and the deaths are %v", witness, w.Excluded(1), w.Deaths())
		}
	}
}

// Close connects to further ranks to pass on a revocation. One that had departed with no
// death on record would be dialled, and then suspected for ever.
func TestADeathThatIsReportedAfterCloseIsRememberedAndNotPassedOn(t *testing.T) {
	w := newWorld()
	w.Greeted(2)
	w.Close()
	w.hear(t, 6, secondHand)
	if w.departed[6] == nil || w.Death(6) != w.departed[6] || len(w.posted[2]) > 0 {
		t.Errorf("rank 6 departed as %v with the death %v, and rank 2 was told %v", w.departed[6], w.Death(6), w.posted[2])
	}
}
