package sched

import "time"

// These are all the constants of waiting. A name in brackets is the row of make compare, or the
// benchmark, that suffers without the constant.

// Spinning.
const (
	// shortSpin is how long an idle driver spins: a few times the cost of being woken.
	shortSpin = 100 * time.Microsecond
	// longSpin replaces it during a transfer, or if the last sleep turned out to be shorter. Besides
	// the wake-up, a sleep costs whatever the core had in its caches. [shm/pingpong/4MiB]
	longSpin = 2 * time.Millisecond
	// briefLooks is the number of looks at shared memory, which take a few microseconds, that a call makes
	// before it becomes a Waiter. [shm/pingpong/8B]
	briefLooks = 1024
	// glanceSpin is how long Done polls before it leaves its request to another goroutine. It outlasts
	// the reply of a peer that has had to wake a thread. [also/select]
	glanceSpin = 10 * time.Microsecond
	// maxSkippedGlances bounds the calls of Done that do not poll, after polling has been in vain.
	maxSkippedGlances = 63
	// roundsPerReading is the number of idle polls between readings of the clock, each of which
	// costs as much as several polls. [shm/pingpong/8B]
	roundsPerReading = 128
)

// Yielding the CPU to other threads.
const (
	// threadYieldEvery is the spinning between two offers of the CPU.
	threadYieldEvery = 5 * time.Microsecond
	// contendedYield is the least that a sched_yield takes if another thread has run.
	contendedYield = 2 * time.Microsecond
	// contendedWeight is the number of quick yields that make up for a slow one. Until then the driver
	// yields without spinning first. [shm/ring-of-8]
	contendedWeight = 8
	// othersDiscount divides the time lost to other threads before it counts as spinning, since it
	// costs this rank no CPU. [shm/barrier-of-8]
	othersDiscount = 32
)

// Yielding the processor to other goroutines.
const (
	// A driver first yields after this much spinning, and again each time that has doubled. With
	// several processors a yield is seldom needed, and wakes a thread.
	onlyProcessorYield = 25 * time.Microsecond
	anyProcessorYield  = 400 * time.Microsecond
	// maxWaiterYields is the number of times that a waiter yields to others before it drives or
	// parks, and that it is woken only to drive. [tryst bench latency-mt]
	maxWaiterYields = 4
	// streamTurn is how long a stream that never waits may keep its processor from a rival. Go
	// would preempt it only after 10 ms. [tryst bench planned]
	streamTurn = 50 * time.Microsecond
	// longTurn is the length of a turn that has gone to a goroutine that computes, as the next would.
	longTurn = time.Millisecond
)

// Sleeping. While calls keep coming, the background goroutine only looks in after a nap, and peers
// need not ring. Naps lengthen, since each look takes the CPU from someone.
const (
	// ShortestNap is the first nap, and every nap while a goroutine is parked.
	ShortestNap = time.Millisecond
	// LongestNap is the last.
	LongestNap = 4 * time.Millisecond
	// oversubscribedNap replaces it where a look costs several switches, and a rank waits that long
	// for a CPU anyway. [shm/start-of-256]
	oversubscribedNap = 32 * time.Millisecond
	// After steadyStandIns calls in one nap have watched for the parked goroutines, the background goroutine
	// leaves that to them. It would deliver a stream's messages early, at a copy each. [beside-idle/stream/1MiB]
	steadyStandIns = 8
	// conditionNap bounds a sleep while a condition is awaited, since that may depend on the time.
	// Hundreds of starting ranks may share a CPU.
	conditionNap = 250 * time.Millisecond
)
