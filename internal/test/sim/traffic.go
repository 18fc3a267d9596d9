package sim

import (
	"slices"
	"time"
)

// A step is one thing that a thread does. It is skipped if the rank has not got its group.
type step struct {
	group *group
	run   func(*actor)
}

// A planner writes random programs. It adds each message to the programs of both its
// ends at once, so that most find their receives. Every run has a character of its own,
// since much of one thing hides others: wildcards suppress RTRs, and deaths end it all.
type planner struct {
	*job
	scripts [][][]step // by rank and thread
	talkers []int

	// Percentages.
	wildcards, cancels, blockings, syncs, strays, shorts, allocs, pauses int

	sizes []int
	tags  int
}

func (j *job) runTraffic() {
	s := j.scheduler
	p := &planner{
		job: j, talkers: j.world().members,
		wildcards: oneOf(s, 0, 0, 10, 40), cancels: oneOf(s, 0, 10, 40), blockings: oneOf(s, 0, 20, 50, 90),
		syncs: oneOf(s, 0, 10, 40), strays: oneOf(s, 0, 0, 15), shorts: oneOf(s, 0, 15), allocs: oneOf(s, 0, 0, 50),
		pauses: oneOf(s, 0, 15, 40), tags: oneOf(s, 1, 1, 2, 3),
		sizes: oneOf(s,
			[]int{0, 40, 3000, smallLimit - 500, smallLimit},
			[]int{smallLimit + 1, 11 << 10, 24 << 10, 42 << 10},
			[]int{0, 40, smallLimit - 500, smallLimit + 1, 11 << 10, 24 << 10},
			[]int{40, smallLimit, 9 << 10, 9 << 10, 9 << 10, 18 << 10, 70 << 10},
		),
	}
	if j.window > 0 && j.chance(50) {
		p.sizes, p.syncs = []int{smallLimit - 2000, smallLimit - 500, smallLimit - 500, 11 << 10}, 5
	}
	if j.size > 4 {
		p.talkers = []int{0, 3, 1 + j.random.IntN(j.size-1)} // the first two connect only when they must
	}
	for range j.size {
		p.scripts = append(p.scripts, make([][]step, oneOf(s, 1, 1, 2, 3)))
	}
	var child *group
	if j.chance(30) {
		members := j.random.Perm(j.size)
		child = j.newGroup("the child", members[:max(1, j.size-j.random.IntN(2))])
	}
	p.plan()
	if j.chance(2) {
		j.light(8*j.size, func() { oneOf(s, j.ranks...).die(false) })
	}
	j.start(func(r *rank) {
		if child != nil {
			r.split(child)
		}
		for _, script := range p.scripts[r.id] {
			r.process.spawn(j.upTo(20*time.Microsecond), func() { (&actor{rank: r}).perform(script) })
		}
	})
}

func (a *actor) perform(script []step) {
	for _, s := range script {
		if a.alive() && s.group.seats[a.id].comm != nil {
			s.run(a)
			a.process.pause(a.about(handOver))
		}
	}
	a.attendAll()
}

func (p *planner) plan() {
	length := 2 + p.random.IntN(16)
	faults, collectives := oneOf(p.scheduler, 0, 0, 1, 1, 2), 0
	if p.conditions.envelopes == 0 {
		collectives = oneOf(p.scheduler, 0, 0, 0, 25)
	}
	for left := length; left > 0; left-- {
		g := oneOf(p.scheduler, p.groups...)
		if p.chance(collectives) {
			p.addCollective(g)
		} else {
			p.addMessages(g)
		}
		if p.random.IntN(left) < faults {
			faults--
			p.addFault(g)
		}
	}
}

// add puts a step near the end of one of a rank's scripts.
func (p *planner) add(id int, g *group, run func(*actor)) {
	script := &p.scripts[id][p.random.IntN(len(p.scripts[id]))]
	if p.chance(p.pauses) {
		d := p.upTo(3 * time.Millisecond)
		*script = append(*script, step{g, func(a *actor) { a.process.pause(d) }})
	}
	*script = slices.Insert(*script, max(0, len(*script)-oneOf(p.scheduler, 0, 0, 0, 0, 1, 3)), step{g, run})
	if p.chance(25) {
		patience := p.patience()
		*script = append(*script, step{g, func(a *actor) { a.attend(patience) }})
	}
}

// patience is an argument for withContext.
func (p *planner) patience() time.Duration {
	if !p.chance(p.cancels) {
		return 0
	}
	return p.upTo(time.Millisecond) - 20
}

func (p *planner) pick(g *group) int {
	if id := oneOf(p.scheduler, p.talkers...); g.seats[id] != nil {
		return id
	}
	return oneOf(p.scheduler, g.members...)
}

func (p *planner) addMessages(g *group) {
	from, to := p.pick(g), p.pick(g)
	for range 3 {
		if from == to {
			to = p.pick(g)
		}
	}
	if p.chance(10) {
		there, here := p.message(g, from, to)
		back, home := p.message(g, to, from)
		patience := p.patience()
		p.add(from, g, func(a *actor) { _ = a.sendrecv(there, home, patience) })
		p.add(to, g, func(a *actor) { _ = a.sendrecv(back, here, 0) })
		return
	}
	for range oneOf(p.scheduler, 1, 1, 1, 2, 4) {
		out, in := p.message(g, from, to)
		if !p.chance(p.strays) {
			p.addSend(from, out)
		}
		if !p.chance(p.strays) {
			p.addReceive(to, in)
		}
	}
}

func (p *planner) message(g *group, from, to int) (out, in half) {
	out = half{group: g, peer: to, tag: p.random.IntN(p.tags), size: oneOf(p.scheduler, p.sizes...), shared: p.chance(p.allocs)}
	in = half{group: g, peer: from, tag: out.tag, size: slices.Max(p.sizes) + 512, shared: p.chance(p.allocs)}
	if p.chance(25) {
		in.size = out.size + 64
	}
	if p.chance(p.shorts) {
		in.size, in.shift = oneOf(p.scheduler, 0, out.size/2, out.size), oneOf[uint8](p.scheduler, 0, 0, 3)
		in.size = in.size >> in.shift << in.shift
	}
	if p.chance(p.wildcards) {
		in.peer = anySource
	}
	if p.chance(p.wildcards) {
		in.tag = anyTag
	}
	return out, in
}

func (p *planner) addSend(id int, h half) {
	sync, patience := p.chance(p.syncs), p.patience()
	if p.chance(p.blockings) {
		p.add(id, h.group, func(a *actor) { _ = a.send(h, sync, patience) })
	} else {
		p.add(id, h.group, func(a *actor) { a.cancelAfter(a.isend(h, sync), patience) })
	}
}

func (p *planner) addReceive(id int, h half) {
	patience, blocks, form := p.patience(), p.chance(p.blockings), p.random.IntN(10)
	p.add(id, h.group, func(a *actor) {
		switch {
		case form == 0 && blocks:
			a.probe(h, patience)
		case form == 1:
			a.iprobe(h)
		}
		switch {
		case !blocks:
			a.cancelAfter(a.irecv(h), patience)
		case form == 2:
			a.recvGrow(h, patience)
		default:
			_ = a.recv(h, patience)
		}
	})
}

func (a *actor) cancelAfter(p *pending, patience time.Duration) {
	if patience < 0 {
		a.cancel(p)
	} else if patience > 0 {
		a.process.spawn(patience, func() { a.cancel(p) })
	}
}

// addCollective adds to each rank's first script, at the end, which keeps them in one order.
func (p *planner) addCollective(g *group) {
	newJoint := func() joint { return joint{oneOf(p.scheduler, forms...), g, p.pick(g), oneOf(p.scheduler, p.sizes...)} }
	first, second, both, quitter := newJoint(), newJoint(), p.chance(20), p.pick(g)
	var started []joint
	for !both && p.chance(40) {
		started = append(started, newJoint())
	}
	for _, id := range g.members {
		var patience time.Duration
		if id == quitter {
			patience = p.patience()
		}
		run := func(a *actor) { a.beside(started, first, patience) }
		if both {
			run = func(a *actor) { a.overlapping(first, second, patience) }
		}
		p.scripts[id][0] = append(p.scripts[id][0], step{g, run})
	}
}

func (p *planner) addFault(g *group) {
	id, delay := p.pick(g), p.upTo(200*time.Microsecond)
	r := p.ranks[id]
	// Beside the thread that asks for it, or in its turn.
	beside := func(f func()) func(*actor) {
		if p.chance(50) {
			return func(*actor) { f() }
		}
		return func(*actor) { r.process.spawn(delay, f) }
	}
	switch p.random.IntN(12) {
	case 0, 1, 2:
		inProcess := p.chance(20)
		p.add(p.pick(g), g, func(*actor) { p.light(12, func() { r.die(inProcess) }) })
	case 3, 4:
		d := oneOf(p.scheduler, delay, 10*delay, 3*time.Millisecond, 40*time.Millisecond)
		p.add(p.pick(g), g, func(*actor) { p.light(12, func() { r.process.stop(d) }) })
	case 5, 6:
		p.add(id, g, beside(func() { r.close(p.world(), 0) }))
	case 7:
		p.add(id, g, beside(func() { r.close(p.world(), delay-20) }))
	case 8, 9:
		p.add(id, g, beside(func() { r.close(g, 0) }))
	case 10:
		p.add(id, g, beside(func() { r.revoke(g) }))
	default:
		p.add(id, g, func(*actor) { p.light(12, r.process.cutLink) })
	}
}

func (p *process) cutLink() {
	if len(p.links) > 0 {
		p.cut(oneOf(p.scheduler, p.links...).other.rank)
	}
}

func (p *process) cut(rank int) {
	p.note("the link between ranks %d and %d breaks", p.rank, rank)
	p.part(p.rank, rank)
	p.links[slices.IndexFunc(p.links, func(l *link) bool { return l.other.rank == rank })].sever()
}
