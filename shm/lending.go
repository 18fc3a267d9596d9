package shm

import (
	"encoding/binary"

	"github.com/tryst/tryst/eager"
)

const (
	// hotCells from one sender earn it a lane.
	hotCells = 16
	// reviewVolume is the traffic through all lanes after which the wide ones may change hands.
	reviewVolume = 8 << 20
	// A sender with less of that than a wide lane holds would gain nothing from one.
	minWideLoad = wideLaneSize
)

// considerLending counts a cell from l. Once l is hot it gets a free lane, or else
// the recall of the one that has been idle longest, if that is as long as this took.
func (t *shm) considerLending(l *link) {
	if l.cells++; l.cells < hotCells || l.lane != nil {
		return
	}
	since := l.hotSince
	l.cells, l.hotSince = 0, t.clock
	var idlest *lane
	for i := range t.lanes {
		if l.displaced {
			i = laneCount - 1 - i
		}
		switch lane := &t.lanes[i]; {
		case lane.link == nil:
			t.lend(i, l)
			return
		case !lane.link.broken && lane.lastUsed < since:
			idlest, since = lane, lane.lastUsed
		}
	}
	if idlest != nil {
		// Counting it as used moves on to another lane next time, in case this
		// one's borrower is stopped.
		idlest.lastUsed = t.clock
		idlest.link.signal(recallCell, nil)
	}
}

func (t *shm) lend(index int, l *link) {
	lane := &t.lanes[index]
	lane.reader, lane.touched, lane.load = eager.NewLaneReader(t.own.lane(index)), true, 0
	if l.signal(grantCell, binary.LittleEndian.AppendUint32(nil, uint32(index))) {
		lane.link, lane.lastUsed, l.lane = l, t.clock, lane
	}
}

// gaveBack follows a reader's report of the bytes that it has finished with.
func (t *shm) gaveBack(lane *lane, bytes int) {
	lane.link.offerRoom()
	lane.load += bytes
	if t.volume += bytes; t.volume >= reviewVolume {
		t.reviewWideLanes()
	}
}

// reviewWideLanes recalls the busiest narrow lane if a wide one has carried less than half
// as much, and that one too. Their borrowers then earn lanes again, each from its own end.
func (t *shm) reviewWideLanes() {
	var busiest, lightest *lane
	for i := range t.lanes {
		switch lane := &t.lanes[i]; {
		case lane.link != nil && lane.link.broken:
		case i < wideLanes && (lightest == nil || lane.load < lightest.load):
			lightest = lane
		case i >= wideLanes && lane.entered && (busiest == nil || lane.load > busiest.load):
			busiest = lane
		}
	}
	if busiest != nil && lightest != nil && busiest.load > max(2*lightest.load, minWideLoad) {
		if l := lightest.link; l != nil {
			l.displaced = true
			l.signal(recallCell, nil)
		}
		busiest.link.displaced = false
		busiest.link.signal(recallCell, nil)
	}
	for i := range t.lanes {
		t.lanes[i].load = 0
	}
	t.volume = 0
}
