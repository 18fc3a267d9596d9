package core

// progress does a bounded amount of whatever can be done, and reports whether
// there was anything.
func (e *Engine) progress() bool {
	worked := e.poll()
	if e.hasChores() {
		worked = e.chores(worked)
	}
	if len(e.dirty) > 0 {
		e.flush()
		return true // records to self have just been delivered
	}
	return worked
}

// poll delivers what has arrived.
func (e *Engine) poll() (worked bool) {
	for _, s := range e.sources {
		worked = s.Poll() || worked
	}
	return worked
}

// hasChores reports whether there is work that no arrival will prompt.
func (e *Engine) hasChores() bool {
	return e.busy.Len()|e.impatient.Len()|len(e.fencing) != 0 || e.milestone.reached != nil
}

func (e *Engine) chores(worked bool) bool {
	for n := e.busy.First(); n != nil; {
		p := n.Value
		n = n.Next()
		worked = p.advance() || worked
	}
	if e.impatient.Len() > 0 {
		worked = e.stage(worked) || worked
	}
	if len(e.fencing) > 0 {
		worked = e.reap() || worked
	}
	if m := &e.milestone; m.reached != nil {
		if e.flush(); m.reached() {
			m.reached, worked = nil, true
			e.notify(m.waiter)
		}
	}
	return worked
}

// flush sends every queued record on its way.
func (e *Engine) flush() {
	for len(e.dirty) > 0 {
		last := len(e.dirty) - 1
		p := e.dirty[last]
		e.dirty = e.dirty[:last]
		p.flush()
	}
}
