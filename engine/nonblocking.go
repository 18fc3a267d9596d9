package engine

import "github.com/tryst/tryst/internal/core/collective"

// Ibarrier starts a [Comm.Barrier]. Its request succeeds once every rank has called it.
//
// A collective that does not block takes its place in the communicator's order when it is called, and
// advances while the caller computes. Any number may be pending, beside blocking ones. Cancelling
// one breaks the communicator's collectives. Its [Status] is zero.
func (c *Comm) Ibarrier() Request {
	return Request{c.core().StartCollective(nil, collective.Named("Ibarrier"), collective.Barrier)}
}

// Ibcast starts a [Bcast], in the way of [Comm.Ibarrier]. The buffer is the engine's until the request ends.
func Ibcast[T Element](c *Comm, root int, buf []T) Request {
	var invalid error
	if c != nil {
		invalid = c.checkRoot(root)
	}
	return Request{c.core().StartCollective(invalid,
		func() collective.Signature { return signature[T]("Ibcast", len(buf), root) },
		func(g collective.Group) error { return collective.Bcast(g, root, bytesOf(buf)) })}
}

// Iallreduce starts an [Allreduce], in the way of [Comm.Ibarrier]. The buffer is the engine's until the
// request ends. The function op runs on another goroutine, perhaps beside that of another pending call.
func Iallreduce[T Element](c *Comm, buf []T, op func(acc, in []T)) Request {
	return Request{c.core().StartCollective(checkOp(op),
		func() collective.Signature { return reduction("Iallreduce", buf, op, NoRank) },
		func(g collective.Group) error {
			combine := func(acc, in []byte) { op(elements[T](acc), elements[T](in)) }
			return collective.Allreduce(g, bytesOf(buf), describeOp(combine, buf, op))
		})}
}
