package cases

import "github.com/tryst/tryst/engine"

func droppedCollectives(buf []float64) {
	c.Ibarrier()                          // want `^the request of Ibarrier is dropped; end it with Wait or WaitAll, or its error is lost$`
	engine.Ibcast(c, 0, buf)              // want `the request of Ibcast on buf is dropped`
	engine.Iallreduce(c, buf, engine.Sum) // want `the request of Iallreduce on buf is dropped`
}

func collectiveBuffers(buf, other []float64) (total float64) {
	r := engine.Iallreduce(c, buf, engine.Sum)
	total += buf[0] // want `buf is read before the Wait of the Iallreduce`
	r.Wait(ctx)
	r = engine.Ibcast(c, 0, buf)
	total += buf[0] // The root may read it.
	buf[1] = 0      // want `buf is written before the Wait of the Ibcast`
	r.Wait(ctx)
	r = engine.Isend(c, 1, 0, buf)
	engine.Scan(ctx, c, buf, engine.Sum) // want `buf is written`
	r.Wait(ctx)
	r = c.Ibarrier()
	r.Wait(ctx)
	relax(other)
	return total
}
