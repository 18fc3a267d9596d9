//go:build race

package core

import "sync/atomic"

var messagesInFlight atomic.Uint64

// raceSync tells the race detector that a receive comes after its send. It
// cannot see that in shared memory, and ranks in one test may rely on it.
func raceSync() { messagesInFlight.Add(1) }
