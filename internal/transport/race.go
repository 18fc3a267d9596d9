//go:build race

package transport

import "sync/atomic"

var recordsInFlight atomic.Uint64

// RaceSync tells the race detector that a record is received after it was sent. The detector
// cannot see that through a link, and ranks in one test may rely on it.
func RaceSync() { recordsInFlight.Add(1) }
