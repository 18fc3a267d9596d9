package selector

// SetCopyRate replaces the first guess at a plain copy with a measurement, in bytes per nanosecond.
func (c *Costs) SetCopyRate(rate float64) { c.copy.rate = rate }
