package shm

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/eager"
)

// trimDelay is the time from a shortage of cells to the return of what it took. A
// rank that is short all the time pays for new pages no more often than this.
const trimDelay = 200 * time.Millisecond

// A trimmer is the timer that gives the overflow of cells back to the kernel. It is
// a descriptor, so that it also fires in a rank that sleeps.
type trimmer struct {
	timer         int
	made, ticking bool
}

// trimLater does nothing if it gets no descriptor; the next shortage asks again.
func (t *shm) trimLater() {
	r := &t.trimmer
	if r.ticking || !r.made && !t.makeTimer() {
		return
	}
	r.ticking = unix.TimerfdSettime(r.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(trimDelay))}, nil) == nil
}

func (t *shm) makeTimer() bool {
	timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return false
	}
	if t.host.Watch(timer, unix.EPOLLIN, t.trim) != nil {
		_ = unix.Close(timer)
		return false
	}
	t.trimmer = trimmer{timer: timer, made: true}
	return true
}

func (t *shm) trim() {
	var expirations [8]byte
	_, _ = unix.Read(t.trimmer.timer, expirations[:]) // only to make it unready
	t.trimmer.ticking = false

	before := t.cells.Overflow()
	t.cells.Trim()
	if t.cells.Overflow() < before {
		unused := cellsAt(t.own.slots) + eager.PoolSize + t.cells.Overflow()
		// Were this refused, the pages would merely stay.
		_ = unix.Fallocate(t.file, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(unused), int64(laneAt(t.own.slots, 0)-unused))
	}
	if t.cells.Overflow() > 0 {
		t.trimLater()
	}
}

func (t *shm) closeTimer() error {
	if !t.trimmer.made {
		return nil
	}
	t.host.Unwatch(t.trimmer.timer)
	return unix.Close(t.trimmer.timer)
}

// Count gives as channel_bytes the pages of this rank's segment that are spoken for.
// The kernel has allocated only those of them that were touched.
func (t *shm) Count(counters map[string]uint64) {
	peers, lent := 0, 0
	for _, l := range t.links {
		if l != nil && !l.broken {
			peers++
		}
	}
	bytes := pagesOf(0, slotsAt+len(t.links)*slotSize) + pagesOf(cellsAt(t.own.slots), eager.PoolSize+t.cells.Overflow())
	for i, lane := range t.lanes {
		if lane.link != nil {
			lent++
		}
		if lane.touched {
			bytes += pagesOf(laneAt(t.own.slots, i), len(t.own.lane(i)))
		}
	}

	counters["shm.peers"] = uint64(peers)
	counters["shm.channels"] = uint64(1 + lent) // the inbox too
	counters["shm.channel_bytes"] = uint64(bytes)
	counters["shm.overflow_bytes"] = uint64(t.cells.Overflow())
	counters["shm.inbox_records"] = t.clock
}

// pagesOf returns the bytes of the pages that a range touches.
func pagesOf(start, length int) int {
	page := os.Getpagesize()
	return (start%page + length + page - 1) / page * page
}
