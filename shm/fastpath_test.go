package shm

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

// The sender uses Put and Send at random, from before there is a lane until
// it has been round several times.
func TestFastPathKeepsTheOrderOfRecords(t *testing.T) {
	s := newStar(t, 1)
	from, to := s.spokes[0], s.inner[0]
	records := transporttest.Records(1, 1500, 16, 24, 56, 57, 144, 1040, 40, 40, eager.MaxBody+16)
	random, unsent := rand.New(rand.NewPCG(1, 2)), records
	send := func(record []byte) bool {
		if random.IntN(2) == 0 {
			defer from.Link.Flush()
			return from.TrySend(record)
		}
		return from.Link.(transport.FastPath).Put(binary.LittleEndian.Uint64(record), binary.LittleEndian.Uint64(record[8:]), record[16:])
	}
	from.Node.Task = func() (worked bool) {
		for n := 1 + random.IntN(400); n > 0 && len(unsent) > 0 && send(unsent[0]); n-- {
			unsent, worked = unsent[1:], true
		}
		return worked
	}
	s.Expect(to, records)
}
