package sched

// The rewritten copies of eager and shm call these functions. Outside a process, as while
// links are joined, a point does nothing.

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Point lets other processes run, and may bring a fault upon this one.
func Point(site string) {
	if current.running != nil {
		current.point(site)
	}
}

// At is Point within an expression: f(x) becomes At(site, f)(x).
func At[T any](site string, value T) T {
	Point(site)
	return value
}

// Syscall is At for a function that may make a descriptor ready.
func Syscall[F any](site string, f F) F {
	if current.running != nil {
		current.point(site)
		current.descriptorsChanged = true
	}
	return f
}

// Mark counts a branch that runs are meant to reach.
func Mark(name string) { current.Reached[name]++ }

// Bug names the planted bug that is switched on, if any.
var Bug string

// Map wraps the function that maps memory, so that Close can unmap what is left.
func Map(mapFile func(file, start, size int) ([]byte, error), unmap func([]byte) error) func(file, start, size int) ([]byte, error) {
	return func(file, start, size int) ([]byte, error) {
		memory, err := mapFile(file, start, size)
		if err == nil {
			current.mappings.Store(&memory[0], func() error { return unmap(memory) })
		}
		return memory, err
	}
}

// Unmap wraps the function that undoes Map.
func Unmap(unmap func([]byte) error) func([]byte) error {
	return func(memory []byte) error {
		current.mappings.Delete(&memory[0])
		return unmap(memory)
	}
}

// Since stands in for time.Since, with a time between 1 ns and 1 ms.
func Since(time.Time) time.Duration { return 1 << current.Rand.IntN(21) }

// TimerfdCreate returns a descriptor that reads like a timer's, but only FireTimers makes it ready.
func TimerfdCreate(int, int) (int, error) { return unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK) }

// TimerfdSettime sets a timer of TimerfdCreate to fire once, at a time of the scheduler's choice.
func TimerfdSettime(timer, _ int, _, _ *unix.ItimerSpec) error {
	if p := current.running; p != nil && !slices.Contains(p.timers, timer) {
		p.timers = append(p.timers, timer)
	}
	return nil
}
