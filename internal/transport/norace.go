//go:build !race

package transport

// RaceSync does nothing without the race detector.
func RaceSync() {}
