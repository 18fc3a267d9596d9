package planned

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/core/errs"
)

// A declaration is what one end tells the other of a channel.
type declaration struct {
	Src, Dst, Tag                            int64
	Len, Buffers, Priority, Period, Deadline int64
	DropOldest                               bool
	Element                                  uint8
	ID                                       uint32
}

func (ch *Channel) declaration() declaration {
	p := ch.plan
	return declaration{
		int64(p.Src), int64(p.Dst), int64(p.Tag), int64(p.Len), int64(p.Buffers), int64(p.Priority),
		int64(p.Period), int64(p.Deadline), p.DropOldest, uint8(ch.element), ch.id,
	}
}

// compare orders declarations by the channel's name.
func (d declaration) compare(other declaration) int {
	return cmp.Or(cmp.Compare(d.Src, other.Src), cmp.Compare(d.Dst, other.Dst), cmp.Compare(d.Tag, other.Tag))
}

// terms spells what the two ends must agree on.
func (d declaration) terms() []string {
	return []string{
		fmt.Sprint("elements of ", reflect.Kind(d.Element)), fmt.Sprint("Len ", d.Len), fmt.Sprint("Buffers ", d.Buffers),
		fmt.Sprint("Priority ", d.Priority), fmt.Sprint("Period ", time.Duration(d.Period)),
		fmt.Sprint("Deadline ", time.Duration(d.Deadline)), fmt.Sprint("DropOldest ", d.DropOldest),
	}
}

// compare pairs each end with the peer's, and weighs their memory.
func (t *commit) compare() error {
	told, err := tellPeers(t, (*Channel).declaration)
	if err != nil {
		return err
	}
	t.locked(func() {
		for _, ch := range t.ends {
			t.pair(ch, told[ch.peerRank()])
		}
	})
	return t.weigh()
}

// pair objects unless the peer declares ch alike. A channel that only the peer declares is its to object to.
func (t *commit) pair(ch *Channel, theirs []declaration) {
	own := ch.declaration()
	i, found := slices.BinarySearchFunc(theirs, own, declaration.compare)
	if !found {
		t.object(errs.ErrMismatch, "rank %d declares %v, and rank %d does not", t.comm.Rank(), ch, ch.peerRank())
		return
	}
	ch.peerID = theirs[i].ID
	others := theirs[i].terms()
	for j, term := range own.terms() {
		if term != others[j] {
			t.object(errs.ErrMismatch, "%v has %s on rank %d, and %s on rank %d", ch, term, t.comm.Rank(), others[j], ch.peerRank())
		}
	}
}
