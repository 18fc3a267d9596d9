package poller

import (
	"errors"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func watchedEvent(t *testing.T) (p *Poller, signal func()) {
	p, err := New()
	event, eventErr := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err := errors.Join(err, eventErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = p.Close(), unix.Close(event) })
	if err := p.Watch(event, unix.EPOLLIN, func() { _, _ = unix.Read(event, make([]byte, 8)) }); err != nil {
		t.Fatal(err)
	}
	return p, func() { _, _ = unix.Write(event, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }
}

const never = 10 * time.Second

func TestEventBeforeOrDuringSleepEndsIt(t *testing.T) {
	p, signal := watchedEvent(t)
	for round := range 300 {
		if round%3 == 0 {
			go signal()
		} else {
			signal()
		}
		start := time.Now()
		for ready := false; !ready; ready = p.Check() {
			p.Limit(never)
			if p.Sleep(true); time.Since(start) >= never {
				t.Fatalf("round %d: the event did not end the sleep", round)
			}
		}
	}
}

func TestInterruptEndsTheNextSleep(t *testing.T) {
	p, _ := watchedEvent(t)
	p.Limit(never)
	p.Interrupt()
	start := time.Now()
	if p.Sleep(true); time.Since(start) >= never {
		t.Error("the interrupt was lost")
	}
}
