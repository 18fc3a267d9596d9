package light

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"math"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

// serial returns what each cell absorbs in a sweep each way. It goes column by column.
func serial(rows, cols int) []float64 {
	absorbed := make([]float64, rows*cols)
	for _, order := range []func(int) int{func(j int) int { return j }, func(j int) int { return cols - 1 - j }} {
		beside := slices.Repeat([]float64{sunlight}, rows*bands)
		for j := range cols {
			above := slices.Repeat([]float64{sunlight}, bands)
			for i := range rows {
				absorbed[i*cols+order(j)] += cross(thickness(i, order(j)), above, beside[i*bands:])
			}
		}
	}
	return absorbed
}

// noBuffering is a log that fails the test on a notice about sends that rely on buffering.
type noBuffering struct{ *testing.T }

func (t noBuffering) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("buffering")) {
		t.Errorf("%s", line)
	}
	return len(line), nil
}

func TestStripsMatchTheSerialSky(t *testing.T) {
	defer log.SetOutput(log.Writer())
	log.SetOutput(noBuffering{t})
	const rows = 2*blockRows + 5
	for _, test := range []struct{ ranks, cols int }{{1, 53}, {2, 53}, {7, 53}, {5, 3}} {
		t.Run(fmt.Sprintf("%+v", test), func(t *testing.T) {
			want, total := serial(rows, test.cols), 0.0
			for _, energy := range want {
				total += energy
			}
			enginetest.Run(t, test.ranks, func(t *testing.T, c *engine.Comm) {
				s, err := New(c, rows, test.cols)
				if err != nil {
					t.Fatal(err)
				}
				if err := errors.Join(s.Sweep(t.Context(), Eastward), s.Sweep(t.Context(), Westward)); err != nil {
					t.Fatal(err)
				}
				for n, got := range s.absorbed {
					if i, j := n/s.cols, s.left+n%s.cols; math.Abs(got-want[i*test.cols+j]) > 1e-12 {
						t.Fatalf("cell %d, %d has %v, want %v", i, j, got, want[i*test.cols+j])
					}
				}
				if got, err := s.Absorbed(t.Context()); err != nil || math.Abs(got-total) > 1e-9 {
					t.Errorf("the sky has %v, %v; want %v", got, err, total)
				}
			})
		})
	}
}
