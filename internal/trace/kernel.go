package trace

import "time"

// Kernel is what the scheduler and TCP did to one rank.
type Kernel struct {
	Host string
	PID  int
	// Stalls has, for each Interval from Start on, the time for which some thread of the rank was
	// runnable but not running. Start is on the host's CLOCK_MONOTONIC.
	Start, Interval time.Duration
	Stalls          []time.Duration
	Retransmissions int
}
