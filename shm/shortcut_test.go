package shm

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// Both ends use the shortcut and the usual calls at random, from before there is a lane until
// it has been round several times.
func TestShortcutKeepsTheOrderOfRecords(t *testing.T) {
	s := newStar(t, 1)
	from, to := s.spokes[0], s.inner[0]
	records := transporttest.Records(1, 1500, 16, 24, 56, 57, 144, 1040, 40, 40, eager.MaxBody+16)
	random, unsent, taken := rand.New(rand.NewPCG(1, 2)), records, 0
	send := func(record []byte) bool {
		if random.IntN(2) == 0 {
			defer from.Link.Flush()
			return from.TrySend(record)
		}
		return from.Link.(transport.Shortcut).Put(binary.LittleEndian.Uint64(record), binary.LittleEndian.Uint64(record[8:]), record[16:])
	}
	from.Node.Task = func() (worked bool) {
		for n := 1 + random.IntN(400); n > 0 && len(unsent) > 0 && send(unsent[0]); n-- {
			unsent, worked = unsent[1:], true
		}
		return worked
	}
	to.Node.Task = func() (worked bool) {
		for range random.IntN(300) {
			if record, _ := to.Link.(transport.Shortcut).Next(); record != nil {
				to.Records, taken, worked = append(to.Records, bytes.Clone(record)), taken+1, true
			}
		}
		return worked
	}
	if s.Expect(to, records); taken == 0 || taken == len(records) {
		t.Errorf("%d of %d records came by the shortcut", taken, len(records))
	}
}
