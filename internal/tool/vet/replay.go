package vet

// A replay follows a function as one rank of a job of one size would run it, and lists the
// calls that the rank may make. It computes with the rank, the size and constants. Where a
// condition depends on anything else it takes both branches, and marks what it finds there
// with a guard. This file has the statements, and the other replay files the loops,
// expressions and calls; ranks.go compares the lists.

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
)

// maxSteps bounds the statements of a replay. One that needs more proves nothing.
const maxSteps = 5000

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
		return merge(r.side(s.under(condition.symbol), then), r.side(s.under(^condition.symbol), otherwise))
	})
}

// side follows one side of an undecided branch, and marks its calls if it can only end in failure.
func (r *replay) side(s *state, run func(*state) *state) *state {
	events, jumps := len(r.events), len(r.jumps)
	s = run(s)
	for i := events; i < len(r.events) && s == nil && len(r.jumps) == jumps; i++ {
		r.events[i].failing = true
	}
	return s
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
