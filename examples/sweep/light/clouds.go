package light

const (
	bands    = 32 // of wavelength
	sunlight = 1.0

	cloudRows, cloudCols = 80, 48
)

// thickness makes up the same sky on every rank. Half of it is clear, which is 1, and
// the rest is clouds from 2 to 9.
func thickness(row, col int) int {
	hash := uint64(row/cloudRows<<16+col/cloudCols+1) * 0x9e3779b97f4a7c15
	hash = (hash ^ hash>>32) * 0x9e3779b97f4a7c15
	return max(int(hash>>60)-6, 1)
}

// cross replaces the light that enters a cell with what leaves it, and returns what is
// absorbed. Absorption saturates, so a thick cell has to be crossed in several steps.
//
// Inlined into Sweep, its loops would run out of registers.
//
//go:noinline
func cross(steps int, above, beside []float64) (absorbed float64) {
	above, beside = above[:bands], beside[:bands]
	for band := range bands {
		in := 0.5 * (above[band] + beside[band])
		out, opacity := in, 1e-4*float64(band+1)
		for range steps {
			out -= opacity * out / (1 + out)
		}
		above[band], beside[band] = out, out
		absorbed += in - out
	}
	return absorbed
}
