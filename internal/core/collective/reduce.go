package collective

import "reflect"

// Long is the length from which the bytes that a call moves matter more than its steps.
const Long = 32 << 10

// cachedBlock is the most that a rank combines at a time in an Allreduce. A longer buffer goes piece by
// piece, so that a block is still in the cache when it is combined, and when it is sent on.
const cachedBlock = 256 << 10

// An Op combines buffers.
type Op struct {
	// Combine folds in into acc.
	Combine func(acc, in []byte)
	// Unit is the size of an element if Combine treats each by itself, and else 0.
	Unit int
	// Adds is the kind of the elements if Combine is their sum, and else reflect.Invalid.
	Adds reflect.Kind
}

// apply does nothing for a barrier, which has no op.
func (op *Op) apply(acc, in []byte) {
	if len(acc) > 0 {
		op.Combine(acc, in)
	}
}

// Barrier returns once every rank has called it.
func Barrier(g Group) error {
	switch n := g.call.nodes; {
	case g.size == 2:
		return g.Exchange(1-g.rank, nil, nil)
	case n.known || n.barriers > 0:
		return Allreduce(g, nil, Op{})
	default: // many jobs make just one, and learning the nodes would double its cost
		n.barriers++
		return g.double(nil, nil, &Op{})
	}
}

// Bcast copies root's buf to every rank's.
func Bcast(g Group, root int, buf []byte) error {
	if g.size == 2 {
		return g.pass(root, buf)
	}
	if err := g.learnNodes(); err != nil {
		return err
	}
	if len(buf) == headerSize {
		g.call.startEscaping()
		defer g.call.stopEscaping()
	}
	node, leaders := g.levels(root)
	if err := leaders.announceAndBcast(buf); err != nil {
		return err
	}
	return node.announceAndBcast(node.post(buf))
}

// announceAndBcast is bcast for ranks that have not compared their lengths. A buffer that
// travels whole shows its own, and one that is cut follows a header.
func (l *level) announceAndBcast(buf []byte) error {
	if l.cuts(buf) {
		l.call.startChecking(len(buf))
		err := l.bcast(l.call.newHeader(len(buf), 0))
		l.call.stopChecking()
		if err != nil {
			return err
		}
	}
	return l.bcast(buf)
}

// post returns buf or, on a root that several ranks are about to read it from, a copy that
// they can map. They reach the program's own memory only through the kernel, which is slower.
func (l *level) post(buf []byte) []byte {
	const longest = 16 << 20
	if len(buf) <= Long || len(buf) > longest || l.size <= 2 || l.size > wide || l.rank != l.root || l.call.link.Mappable(buf) {
		return buf
	}
	posted := l.call.link.Scratch(len(buf))
	copy(posted, buf)
	return posted
}

// pass is Bcast between two ranks.
func (g Group) pass(root int, buf []byte) error {
	if g.rank == root {
		return g.sendTo(1-root, buf)
	}
	return g.recvFrom(root, buf)
}

func (l *level) treeFor(buf []byte) tree {
	if l.local && len(buf) < Long {
		return l.tree(l.root, wide)
	}
	return l.tree(l.root, narrow)
}

// cuts reports whether bcast sends buf in blocks.
func (l *level) cuts(buf []byte) bool {
	return len(buf) >= Long && l.size > 2 && (!l.local || l.size > wide)
}

func (l *level) bcast(buf []byte) error {
	switch {
	case l.size < 2:
		return nil
	case l.size == 2:
		return l.pass(l.root, buf)
	case l.cuts(buf):
		return l.bcastBlocks(buf)
	case l.local:
		return l.tree(l.root, wide).spread(buf)
	}
	return l.tree(l.root, narrow).spread(buf)
}

func (l *level) bcastBlocks(buf []byte) error {
	b := evenBlocks(buf, l.size, 1)
	if err := l.tree(l.root, narrow).scatterBlocks(b); err != nil {
		return err
	}
	return l.shareBlocks(b, l.root)
}

// Reduce combines every rank's buf into root's, and changes no other.
func Reduce(g Group, root int, buf []byte, op Op) error {
	if len(buf) == headerSize {
		g.call.startEscaping()
		defer g.call.stopEscaping()
	}
	if err := g.prepare(root, buf, &op); err != nil {
		return err
	}
	acc, in := buf, []byte(nil)
	if g.rank == root {
		in = g.call.link.Scratch(len(buf))
	} else {
		both := g.call.link.Scratch(2 * len(buf))
		acc, in = both[:len(buf):len(buf)], both[len(buf):]
		copy(acc, buf)
	}
	node, leaders := g.levels(root)
	if err := node.reduce(acc, in, &op); err != nil {
		return err
	}
	return leaders.reduce(acc, in, &op)
}

// prepare leaves op.Unit set only if the buffer is worth cutting, and every rank's op allows
// it. Ranks may differ in that without being wrong, as one can wrap an op that another does not.
// The votes are headers, so they also prove that the lengths agree. Allreduce's root is Nobody.
func (g Group) prepare(root int, buf []byte, op *Op) (err error) {
	if err := g.learnNodes(); err != nil {
		return err
	}
	if len(buf) < Long {
		op.Unit = 0
		return nil
	}
	vote, in, count := g.call.newHeader(len(buf), op.Unit), g.call.take(headerSize), &Op{Combine: countVote}
	g.call.startChecking(len(buf))
	if root == Nobody {
		err = g.allreduce(vote, in, count)
	} else {
		err = g.allreduceThrough(root, vote, in, count)
	}
	g.call.stopChecking()
	if vote[unitAt] == 0 {
		op.Unit = 0
	}
	return err
}

// countVote keeps a unit only if both headers have it.
func countVote(acc, in []byte) {
	if acc[unitAt] != in[unitAt] {
		acc[unitAt] = 0
	}
}

// allreduceThrough is a short allreduce that starts with the messages of a short Reduce. Until
// root has heard from all, a rank sends nothing else: any other rank may have a short buffer, and
// then takes no more messages, and may have left.
func (g Group) allreduceThrough(root int, buf, scratch []byte, op *Op) error {
	node, leaders := g.levels(root)
	if err := node.reduce(buf, scratch, op); err != nil {
		return err
	}
	if err := leaders.reduce(buf, scratch, op); err != nil {
		return err
	}
	// The way back starts only if the lengths agree, so it is free to take the fewest steps.
	if leaders.size > 1 {
		if err := leaders.tree(leaders.root, wide).spread(buf); err != nil {
			return err
		}
	}
	return node.bcast(buf)
}

func (l *level) reduce(acc, in []byte, op *Op) error {
	switch {
	case l.size < 2:
		return nil
	case op.Unit == 0:
		return l.treeFor(acc).fold(acc, in, op)
	}
	b := evenBlocks(acc, l.size, op.Unit)
	if err := l.reduceBlocks(b, in, op); err != nil {
		return err
	}
	return l.tree(l.root, narrow).gatherBlocks(b)
}

// Allreduce combines every rank's buf into each, with the same bits in all.
func Allreduce(g Group, buf []byte, op Op) error {
	if len(buf) == headerSize {
		g.call.startEscaping()
		defer g.call.stopEscaping()
	}
	if g.size == 2 && len(buf) < Long {
		return g.double(buf, g.call.link.Scratch(len(buf)), &op)
	}
	if err := g.prepare(Nobody, buf, &op); err != nil {
		return err
	}
	if op.Unit == 0 {
		return g.allreduce(buf, g.call.link.Scratch(len(buf)), &op)
	}
	piece := min(len(buf), g.size*cachedBlock)
	scratch := g.call.link.Scratch(piece)
	for ; len(buf) > 0; buf = buf[piece:] {
		piece = min(piece, len(buf))
		if err := g.allreduce(buf[:piece], scratch[:piece], &op); err != nil {
			return err
		}
	}
	return nil
}

func (g Group) allreduce(buf, scratch []byte, op *Op) error {
	if g.size <= 2 || op.Unit > 0 && len(g.call.nodes.members) == 1 {
		return g.combineAll(buf, scratch, op)
	}
	node, leaders := g.levels(0)
	if err := node.reduce(buf, scratch, op); err != nil {
		return err
	}
	if err := leaders.combineAll(buf, scratch, op); err != nil {
		return err
	}
	return node.bcast(buf)
}

// combineAll is allreduce without regard to nodes.
func (g Group) combineAll(buf, scratch []byte, op *Op) error {
	switch {
	case g.size < 2:
		return nil
	case op.Unit == 0:
		return g.double(buf, scratch, op)
	}
	b := evenBlocks(buf, g.size, op.Unit)
	if err := g.reduceBlocks(b, scratch, op); err != nil {
		return err
	}
	return g.shareBlocks(b, Nobody)
}
