package rdma

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/cgo"
)

// watch registers the device's descriptors, when the first link starts.
func (a *adapter) watch() error {
	if a.watching {
		return nil
	}
	a.tending.Lock()
	defer a.tending.Unlock()
	if err := a.alarm.open(); err != nil {
		return err
	}
	err := errors.Join(
		a.host.Watch(a.queues.CQEventFD(), unix.EPOLLIN, a.onCQEvent),
		a.host.Watch(a.device.EventFD(), unix.EPOLLIN, a.readEvents),
		a.host.Watch(a.alarm.fd, unix.EPOLLIN, a.onAlarm))
	if a.watching = err == nil; err != nil {
		a.unwatch()
	}
	a.alarm.set(quietPatience) // Links may have been abandoned before there was an alarm.
	return err
}

func (a *adapter) unwatch() {
	a.host.Unwatch(a.queues.CQEventFD())
	a.host.Unwatch(a.device.EventFD())
	a.host.Unwatch(a.alarm.fd)
	a.alarm.close()
}

func (a *adapter) onCQEvent() {
	a.queues.ClearCQEvents()
	a.armed = false
	a.host.Wake()
}

// onAlarm does what no completion prompts. Waking leads to a look at the rings, and to another Arm.
func (a *adapter) onAlarm() {
	a.alarm.clear()
	a.registry.dropCollected()
	a.reapAbandoned()
	a.probeTails()
	a.host.Wake()
}

// readEvents handles the device's asynchronous events. A port that goes down is
// left to the queue pairs' retries, since it may come back.
func (a *adapter) readEvents() {
	for {
		event, ok := a.device.NextEvent()
		if !ok {
			return
		}
		switch l := a.links[event.Pair]; {
		case event.Kind == cgo.DeviceFailed:
			// A removed device's descriptors stay readable for ever.
			if a.watching {
				a.host.Unwatch(a.queues.CQEventFD())
				a.host.Unwatch(a.device.EventFD())
			}
			a.failAll(errors.New(event.Text))
		case event.Kind == cgo.PairFailed && l != nil:
			l.fail(fmt.Errorf("%s: %s", a.port.device, event.Text))
		case event.Kind == cgo.PairQuiet && l != nil:
			l.quiet = true
			a.harvestAll() // a failed completion names the cause
			l.fail(fmt.Errorf("%s: the device broke the queue pair", a.port.device))
		case event.Kind == cgo.PairQuiet:
			a.onUnstartedQuiet(event.Pair)
		case event.Kind == cgo.PortDown && event.Port == a.port.number:
			a.host.Logger().Warn("an RDMA port is down: its peers will count as dead unless it returns",
				"device", a.port.device, "port", event.Port, "peer_timeout", a.peerTimeout)
		case event.Kind == cgo.PortUp && event.Port == a.port.number:
			a.host.Logger().Warn("an RDMA port is up again", "device", a.port.device, "port", event.Port)
		}
	}
}

// failAll breaks every link, present and future.
func (a *adapter) failAll(err error) {
	err = fmt.Errorf("%s has failed: %w", a.port.device, err)
	a.mu.Lock()
	a.broken = err
	a.mu.Unlock()
	for _, l := range a.links {
		l.fail(err)
	}
}
