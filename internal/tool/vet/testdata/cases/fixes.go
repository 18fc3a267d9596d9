package cases

import (
	"fmt"

	mp "github.com/tryst/tryst/engine"
)

func split(grid []float64) (float64, error) {
	buf, req := make([]float64, len(grid)), 1
	relax(buf)
	if err := mp.Send(ctx, c, req, 0, buf); err != nil { // want `Send blocks`
		return 0, fmt.Errorf("sending: %w", err)
	}
	relax(grid)                                           // stays here
	if _, err := mp.Recv(ctx, c, 1, 0, buf); err != nil { // want `Recv blocks`
		return 0, err
	}
	total := 0.0
	for _, x := range grid {
		total += x
	}
	return total + buf[0], nil
}

func move(grid []float64) (float64, error) {
	buf := make([]float64, len(grid))
	r := mp.Irecv(c, 1, 0, buf)
	if _, err := r.Wait(ctx); err != nil { // want `Wait could come later`
		return 0, err
	}
	relax(grid)
	return buf[0], nil
}
