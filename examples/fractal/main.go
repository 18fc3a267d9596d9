// Fractal zooms in on the edge of the Mandelbrot set. Each rank draws a band of every frame, and
// rank 0 gathers the bands. Points inside the set take longest, so the bands are uneven work. With
// -interleave the ranks take the rows in turn, which is the change that tryst tune leads to.
//
//	go build ./examples/fractal
//	tryst tune -n 2 ./fractal
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"

	"github.com/tryst/tryst/engine"
)

const (
	centre        = complex(-0.1, 0.85)
	zoomPerFrame  = 0.98
	maxIterations = 255
)

var (
	frames     = flag.Int("frames", 40, "the number of frames")
	size       = flag.Int("size", 256, "the pixels along a side of a frame")
	interleave = flag.Bool("interleave", false, "give the ranks the rows in turn, and not in bands")
)

func main() {
	flag.Parse()
	if *frames < 1 || *size < 1 {
		log.Fatal("-frames and -size must be at least 1")
	}
	if err := engine.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *engine.Comm) error {
	inside := 0
	for frame := range *frames {
		image, err := draw(ctx, world, frame, *size, *interleave)
		if err != nil {
			return err
		}
		for _, pixel := range image {
			if pixel == maxIterations {
				inside++
			}
		}
	}
	if world.Rank() == 0 {
		fmt.Printf("%d pixels of %d frames are inside the set\n", inside, *frames)
	}
	return nil
}

// draw returns a frame on rank 0, row by row, and nothing on the other ranks.
func draw(ctx context.Context, c *engine.Comm, frame, size int, interleave bool) ([]byte, error) {
	var own []byte
	for _, row := range rowsOf(c.Rank(), c.Size(), size, interleave) {
		for column := range size {
			own = append(own, pixel(frame, size, row, column))
		}
	}
	gathered, err := engine.Gather(ctx, c, 0, own, nil, nil)
	if err != nil || c.Rank() != 0 {
		return nil, err
	}
	image := make([]byte, size*size)
	for rank := range c.Size() {
		for _, row := range rowsOf(rank, c.Size(), size, interleave) {
			copy(image[row*size:], gathered[:size])
			gathered = gathered[size:]
		}
	}
	return image, nil
}

// rowsOf returns the rows that a rank draws.
func rowsOf(rank, ranks, size int, interleave bool) (rows []int) {
	for row := range size {
		owner := row * ranks / size
		if interleave {
			owner = row % ranks
		}
		if owner == rank {
			rows = append(rows, row)
		}
	}
	return rows
}

// pixel returns the number of iterations after which a point escapes.
func pixel(frame, size, row, column int) (iterations byte) {
	step := math.Pow(zoomPerFrame, float64(frame)) / float64(size)
	point := centre + complex(step*float64(column-size/2), step*float64(size/2-row))
	for z := point; iterations < maxIterations && real(z)*real(z)+imag(z)*imag(z) <= 4; z = z*z + point {
		iterations++
	}
	return iterations
}
