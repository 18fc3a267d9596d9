package rdma

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/cgo"
)

const (
	maxWindows = 1024
	// A bind takes an adapter microseconds. Past bindSpin the caller sleeps, and past
	// bindPatience the device is given no more.
	bindSpin     = 20 * time.Microsecond
	bindPatience = 10 * time.Second
)

// A binder binds windows, and waits for each bind. It has a queue pair of its own,
// connected to itself: on a link's, a stopped peer could put off the end of a key
// for ever. That takes windows of type 1, which belong to no queue pair.
type binder struct {
	device        cgo.Device
	port          port
	usable, loose bool
	failure       error // why it became unusable, until that has been reported

	queues  cgo.Queues // made for the first window
	pair    cgo.Pair
	idle    []*cgo.Window
	windows int
	done    [1]cgo.Completion
}

func newBinder(device cgo.Device, port port) binder {
	limits := device.Limits()
	return binder{device: device, port: port, usable: limits.Windows, loose: limits.LooseWindows}
}

// bind returns a window on a part of m, or nil.
func (b *binder) bind(m *cgo.Memory, addr uint64, length int, access cgo.Access) *cgo.Window {
	if b.pair == nil {
		if err := b.connect(); err != nil {
			b.giveUp(err)
			return nil
		}
	}
	if len(b.idle) == 0 {
		w := new(cgo.Window)
		if b.windows == maxWindows {
			return nil
		}
		if err := b.device.OpenWindow(w); err != nil {
			if b.windows == 0 {
				b.giveUp(err)
			}
			return nil
		}
		b.idle, b.windows = append(b.idle, w), b.windows+1
	}
	w := b.idle[len(b.idle)-1]
	if err := b.await(b.pair.Bind(w, m, addr, length, access)); err != nil {
		b.giveUp(err)
		return nil
	}
	b.idle = b.idle[:len(b.idle)-1]
	return w
}

// unbind takes back what bind gave, and fails only if w may still be bound.
func (b *binder) unbind(w *cgo.Window, m *cgo.Memory) error {
	if b.usable {
		err := b.await(b.pair.Bind(w, m, 0, 0, 0))
		if err == nil {
			b.idle = append(b.idle, w)
			return nil
		}
		b.giveUp(err)
	}
	return b.device.CloseWindow(w)
}

func (b *binder) connect() (err error) {
	if b.queues, err = b.device.NewQueues(1, 1); err != nil {
		return err
	}
	if b.pair, err = b.queues.NewPair(b.port.number, 1); err != nil {
		return err
	}
	path := cgo.Path{
		Pair: b.pair.Number(), LID: b.port.LID, Global: b.port.NeedsGID, GID: b.port.gid.Address,
		MTU: b.port.MTU, ReadsOut: 1, ReadsIn: 1,
	}
	b.port.complete(&path)
	return b.pair.Connect(path)
}

// await waits for the request whose posting returned err.
func (b *binder) await(err error) error {
	for start, armed := time.Now(), false; err == nil; {
		var n int
		if n, err = b.queues.Poll(b.done[:]); n > 0 {
			return b.done[0].Err
		}
		switch waited := time.Since(start); {
		case err != nil || waited < bindSpin:
		case !armed:
			// A completion that was there before Notify brings no CQ event, so poll again.
			err, armed = b.queues.Notify(), true
		case waited > bindPatience:
			err = errors.New("the device did not complete a bind")
		default:
			cqEvent := [1]unix.PollFd{{Fd: int32(b.queues.CQEventFD()), Events: unix.POLLIN}}
			_, _ = unix.Poll(cqEvent[:], int(time.Second/time.Millisecond)) // any outcome means look again
			b.queues.ClearCQEvents()
			armed = false
		}
	}
	return err
}

func (b *binder) giveUp(err error) { b.failure = errors.Join(err, b.close()) }

// close frees all but the windows that are in use.
func (b *binder) close() error {
	var errs []error
	if b.pair != nil {
		errs = append(errs, b.pair.Close())
	}
	if b.queues != nil {
		errs = append(errs, b.queues.Close())
	}
	for _, w := range b.idle {
		errs = append(errs, b.device.CloseWindow(w))
	}
	b.usable, b.pair, b.queues, b.idle = false, nil, nil, nil
	return errors.Join(errs...)
}
