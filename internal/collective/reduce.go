package collective

// Long is the length from which the bytes that a call moves matter more than its steps.
const Long = 32 << 10

// An Op combines buffers.
type Op struct {
	// Combine folds in into acc.
	Combine func(acc, in []byte)
	// Unit is the size of an element if Combine treats each by itself, and else 0.
	Unit int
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
	node, leaders := g.levels(root)
	if err := leaders.bcast(buf); err != nil {
		return err
	}
	return node.bcast(node.post(buf))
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

func (l *level) bcast(buf []byte) error {
	switch {
	case l.size < 2:
		return nil
	case l.size == 2:
		return l.pass(l.root, buf)
	case l.local && l.size <= wide:
		return l.tree(l.root, wide).spread(buf)
	case len(buf) < Long:
		return l.treeFor(buf).spread(buf)
	}
	b := evenBlocks(buf, l.size, 1)
	if err := l.tree(l.root, narrow).scatterBlocks(b); err != nil {
		return err
	}
	return l.shareBlocks(b, l.root, Group.step)
}

// Reduce combines every rank's buf into root's, and changes no other.
func Reduce(g Group, root int, buf []byte, op Op) error {
	if err := g.prepare(buf, &op); err != nil {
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
func (g Group) prepare(buf []byte, op *Op) error {
	if err := g.learnNodes(); err != nil {
		return err
	}
	if len(buf) < Long {
		op.Unit = 0
		return nil
	}
	vote := g.call.take(2)
	vote[0] = byte(op.Unit)
	err := g.allreduce(vote[:1], vote[1:], &Op{Combine: func(acc, in []byte) { acc[0] = min(acc[0], in[0]) }})
	if vote[0] == 0 {
		op.Unit = 0
	}
	return err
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
	if g.size == 2 && len(buf) < Long {
		return g.double(buf, g.call.link.Scratch(len(buf)), &op)
	}
	if err := g.prepare(buf, &op); err != nil {
		return err
	}
	return g.allreduce(buf, g.call.link.Scratch(len(buf)), &op)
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
	return g.shareBlocks(b, Nobody, Group.hotStep)
}
