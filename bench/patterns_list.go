package bench

import "slices"

// Patterns lists the arrival orders of the scenarios.
func Patterns() []Pattern { return slices.Clone(patterns) }
