package vet

// A replay follows a function as one rank of a job of one size would run it, and lists the
// calls that the rank may make. It computes with the rank, the size and constants. Where a
// condition depends on anything else it takes both branches, and marks what it finds there
// with a guard. replay.go has the statements, replay_expr.go the expressions, and
// replay_calls.go the calls; ranks.go compares the lists.

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
)

const (
	// maxSteps bounds the statements of a replay. One that needs more proves nothing.
	maxSteps = 5000
	// maxUnrolled is the most rounds of a loop that are followed one by one.
	maxUnrolled = 16
)

type replay struct {
	*program
	subject    symbol // the communicator of which this is a rank
	rank, size int

	events  []event
	comms   []symbol // the shared communicators that it met, any of which can be a subject
	globals map[*types.Var]value
	frames  []frame
	jumps   []jump // those that have not reached their targets
	aside   int    // how many goroutines, callbacks and deferred calls deep it is
	steps   int
	lost    bool // it met something that it cannot follow
}

type frame struct {
	*closure
	site   symbol // the calls that led here
	failed bool   // some path returns an error
}

// A jump is a break, continue or return that the rank may take.
type jump struct {
	*state
	target    ast.Node
	continues bool
	results   []value
}

func (r *replay) frame() *frame { return &r.frames[len(r.frames)-1] }

// land takes the jumps to a target off the list.
func (r *replay) land(target ast.Node, continues bool) (landed []jump) {
	r.jumps = slices.DeleteFunc(r.jumps, func(j jump) bool {
		if j.target != target || j.continues != continues {
			return false
		}
		landed = append(landed, j)
		return true
	})
	return landed
}

// scope runs a statement that jumps may end. Unless one of them goes further, all ways
// through it meet again, and so what follows has the guard of what came before.
func (r *replay) scope(s *state, target ast.Node, continues bool, run func() *state) *state {
	guard, jumps := s.guard, len(r.jumps)
	s = run()
	for _, j := range r.land(target, continues) {
		s = merge(s, j.state)
	}
	if s != nil && len(r.jumps) == jumps {
		s.guard = guard
	}
	return s
}

func (r *replay) branch(s *state, condition value, then, otherwise func(*state) *state) *state {
	switch {
	case condition.is(true):
		return then(s)
	case condition.is(false):
		return otherwise(s)
	}
	return r.scope(s, nil, false, func() *state {
		return merge(then(s.under(condition.symbol)), otherwise(s.under(^condition.symbol)))
	})
}

func (r *replay) list(s *state, list []ast.Stmt) *state {
	for _, statement := range list {
		s = r.statement(s, statement)
	}
	return s
}

func (r *replay) statement(s *state, n ast.Stmt) *state {
	if s == nil || n == nil {
		return s
	}
	r.steps++
	if r.lost = r.lost || r.steps > maxSteps; r.lost {
		return nil
	}
	switch n := n.(type) {
	case *ast.BlockStmt:
		return r.list(s, n.List)
	case *ast.LabeledStmt:
		return r.statement(s, n.Stmt)
	case *ast.ExprStmt:
		r.evaluate(s, n.X)
		if r.aborts(n.X) {
			return nil
		}
	case *ast.SendStmt:
		r.evaluate(s, n.Value)
	case *ast.GoStmt:
		r.setAside(s, n, func(s *state) { r.evaluate(s, n.Call) })
	case *ast.DeferStmt:
		r.setAside(s, n, func(s *state) { r.evaluate(s, n.Call) })
	case *ast.AssignStmt, *ast.IncDecStmt:
		r.assign(s, n)
	case *ast.DeclStmt:
		for _, spec := range n.Decl.(*ast.GenDecl).Specs {
			r.assign(s, spec)
		}
	case *ast.IfStmt:
		return r.ifStatement(s, n)
	case *ast.SwitchStmt:
		return r.clauses(r.statement(s, n.Init), n, n.Tag, n.Body.List)
	case *ast.TypeSwitchStmt:
		return r.clauses(r.statement(r.statement(s, n.Init), n.Assign), n, nil, n.Body.List)
	case *ast.SelectStmt:
		return r.clauses(s, n, nil, n.Body.List)
	case *ast.ForStmt:
		return r.forLoop(r.statement(s, n.Init), n)
	case *ast.RangeStmt:
		return r.rangeLoop(s, n)
	case *ast.BranchStmt:
		r.jump(s, n)
		return nil
	case *ast.ReturnStmt:
		r.leave(s, n)
		return nil
	}
	return s
}

// setAside follows code that runs at some other time, or not at all.
func (r *replay) setAside(s *state, n ast.Node, run func(*state)) {
	r.aside++
	run(s.under(symbolOf(n.Pos())))
	r.aside--
}

func (r *replay) ifStatement(s *state, n *ast.IfStmt) *state {
	if s = r.statement(s, n.Init); s == nil {
		return nil
	}
	condition := r.evaluate(s, n.Cond)
	return r.branch(s, condition, func(s *state) *state {
		jumps := len(r.jumps)
		s = r.statement(s, n.Body)
		// A rank that gives up on an error takes the job with it, so no other waits for it.
		if r.givesUp(n) && !condition.is(true) {
			r.jumps, r.frame().failed = r.jumps[:jumps], true
		}
		return s
	}, func(s *state) *state { return r.statement(s, n.Else) })
}

// clauses follows a switch or a select as a chain of conditions, with the default last.
func (r *replay) clauses(s *state, n ast.Stmt, tag ast.Expr, clauses []ast.Stmt) *state {
	if s == nil {
		return nil
	}
	subject := known(constant.MakeBool(true))
	if tag != nil {
		subject = r.evaluate(s, tag)
	}
	var fallback []ast.Stmt
	var from func(s *state, i int) *state
	from = func(s *state, i int) *state {
		if i == len(clauses) {
			return r.list(s, fallback)
		}
		chosen := r.ownValue(clauses[i])
		switch clause := clauses[i].(type) {
		case *ast.CommClause:
			s = r.statement(s, clause.Comm)
		case *ast.CaseClause:
			if clause.List == nil {
				fallback = clause.Body
				return from(s, i+1)
			}
			if is[*ast.SwitchStmt](n) {
				chosen = known(constant.MakeBool(false))
				for _, e := range clause.List {
					chosen = logical(chosen, true, operate(subject, token.EQL, r.evaluate(s, e)))
				}
			}
		}
		if s == nil {
			return nil
		}
		return r.branch(s, chosen, func(s *state) *state { return r.list(s, statements(clauses[i])) }, func(s *state) *state { return from(s, i+1) })
	}
	return r.scope(s, n, false, func() *state { return from(s, 0) })
}

func (r *replay) jump(s *state, n *ast.BranchStmt) {
	if n.Tok == token.GOTO || n.Tok == token.FALLTHROUGH {
		r.lost = true
		return
	}
	target := r.target(n)
	if labeled, ok := target.(*ast.LabeledStmt); ok {
		target = labeled.Stmt
	}
	r.jumps = append(r.jumps, jump{state: s, target: target, continues: n.Tok == token.CONTINUE})
}

func (r *replay) leave(s *state, n *ast.ReturnStmt) {
	declared := r.frame().signature.Results()
	results := r.evaluateAll(s, n.Results, declared.Len())
	if len(n.Results) == 0 {
		for i := range results {
			results[i] = r.read(s, declared.At(i))
		}
	}
	if len(results) > 0 && results[len(results)-1].failed {
		r.frame().failed = true
		return
	}
	r.jumps = append(r.jumps, jump{state: s, target: r.frame().node, results: results})
}

func (r *replay) forLoop(s *state, n *ast.ForStmt) *state {
	if s == nil {
		return nil
	}
	if rounds, ok := r.count(s, n); ok {
		return r.unroll(s, n, n.Body, rounds, func(s *state, i int) *state {
			if i == 0 {
				return s
			}
			return r.statement(s, n.Post)
		})
	}
	return r.repeat(s, n, n.Body, n.Post, func(s *state) symbol {
		if n.Cond == nil {
			return symbolOf(n.Pos())
		}
		return r.evaluate(s, n.Cond).symbol
	})
}

// count returns the number of rounds of a loop whose header alone decides it, if they are few.
func (r *replay) count(s *state, n *ast.ForStmt) (int, bool) {
	if n.Init == nil || n.Cond == nil || n.Post == nil || r.talks(n.Cond) || r.talks(n.Post) {
		return 0, false
	}
	// The counter must not outlive the loop, since unroll leaves out the last Post.
	counters, _ := assignment(n.Post)
	if slices.ContainsFunc(counters, func(e ast.Expr) bool { v := r.variable(e); return v == nil || v.Pos() < n.Pos() }) ||
		slices.ContainsFunc(slices.Concat(r.variables(n.Cond), r.variables(n.Post)), func(v *types.Var) bool { return r.assigns(n.Body, v) }) {
		return 0, false
	}
	s = s.under(0)
	for rounds := 0; rounds <= maxUnrolled && s != nil; rounds++ {
		if goesOn := r.evaluate(s, n.Cond); !goesOn.is(true) || !r.talks(n.Body) {
			return rounds, goesOn.is(false)
		}
		s = r.statement(s, n.Post)
	}
	return 0, false
}

func (r *replay) rangeLoop(s *state, n *ast.RangeStmt) *state {
	over := r.evaluate(s, n.X)
	if over.function != nil {
		r.callBack(s, n, over)
	}
	length := over.len()
	if underlying[*types.Basic](r.TypesInfo.TypeOf(n.X)) {
		length = over
	}
	if rounds, ok := length.integer(); ok && rounds <= maxUnrolled && r.talks(n.Body) {
		return r.unroll(s, n, n.Body, rounds, func(s *state, i int) *state {
			r.write(s, n.Key, number(i))
			r.write(s, n.Value, element(over, number(i)))
			return s
		})
	}
	return r.repeat(s, n, n.Body, nil, func(s *state) symbol {
		index := value{symbol: length.with(symbolOf("index"))}
		r.write(s, n.Key, index)
		r.write(s, n.Value, element(over, index))
		return length.symbol
	})
}

func (r *replay) unroll(s *state, loop ast.Stmt, body *ast.BlockStmt, rounds int, begin func(s *state, round int) *state) *state {
	return r.scope(s, loop, false, func() *state {
		for i := 0; i < rounds && s != nil; i++ {
			if s = begin(s, i); s != nil {
				s = r.scope(s, loop, true, func() *state { return r.statement(s, body) })
			}
		}
		return s
	})
}

// repeat follows one round that stands for all. Header gives what decides whether there is another.
func (r *replay) repeat(s *state, loop ast.Stmt, body *ast.BlockStmt, post ast.Stmt, header func(*state) symbol) *state {
	r.forget(s, body)
	if post != nil {
		r.forget(s, post)
	}
	return r.scope(s, loop, false, func() *state {
		events, jumps := len(r.events), len(r.jumps)
		round := s.under(symbolOf("loop"))
		round.guard = round.guard.with(header(round))
		round = r.statement(r.scope(round, loop, true, func() *state { return r.statement(round, body) }), post)

		// How often a call is made depends on all that ends the loop, even on what comes after the call.
		var ends symbol
		if round != nil {
			ends = header(round)
		}
		for _, j := range r.jumps[jumps:] {
			ends = ends.with(j.guard)
		}
		for i := events; i < len(r.events); i++ {
			r.events[i].guard = r.events[i].guard.with(ends)
		}
		return merge(s, round)
	})
}

// forget makes the variables that n assigns unknown. Shrink gives a communicator that the same code goes on with.
func (r *replay) forget(s *state, n ast.Node) {
	for v, old := range s.variables {
		if r.changes[v] > 0 && slices.ContainsFunc(r.mentions[v], func(id *ast.Ident) bool {
			c, _ := r.engineCall(r.valueOf(id))
			return within(id, n) && r.isTarget(id) && c.name != "Shrink"
		}) {
			s.variables[v] = value{symbol: old.with(symbolOf("varying"))}
		}
	}
}
