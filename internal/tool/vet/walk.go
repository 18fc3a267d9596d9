package vet

import (
	"go/ast"
	"go/token"
	"slices"
)

// A walk visits what runs after a statement, in order, until its visitor stops it. It knows
// no values, so it marks as doubtful a step that a condition might keep from following that statement:
// `if root { start }` is often followed by `if !root { ... }`.
type walk struct {
	*unit
	// visit gets simple statements, conditions, and the operands and variables of range loops.
	visit func(n ast.Node, doubtful bool) (stop bool)
	// unsure, unless nil, picks conditions whose branches are always doubtful.
	unsure func(condition ast.Node) bool
}

// A trust says which steps are not doubtful.
type trust int

const (
	nothing       trust = iota
	unconditional       // those outside branches, up to the first jump
	everything
)

// after walks from the end of s to the end of its function.
func (w walk) after(s ast.Node) {
	t, always := everything, true // always: s runs in every round of the next loop out
	for n := s; !is[*ast.FuncDecl](n) && !is[*ast.FuncLit](n); n = w.parent[n] {
		_, rest, listed := w.neighbours(n)
		switch {
		case n == s && !listed:
			return
		case is[*ast.CaseClause](n), is[*ast.CommClause](n), is[*ast.IfStmt](n):
			t, always = unconditional, false
		case isLoop(n) && n != s:
			t = unconditional
			again := nothing
			if before, _, _ := w.neighbours(s); always && !slices.ContainsFunc(before, w.diverts) {
				again = unconditional
			}
			if w.round(n, again) {
				return
			}
			always = false
		}
		if !is[*ast.CaseClause](n) && !is[*ast.CommClause](n) && w.list(rest, t) {
			return
		}
	}
}

// list, like the methods below, reports whether the walk has stopped.
func (w walk) list(list []ast.Stmt, t trust) bool {
	return slices.ContainsFunc(list, func(s ast.Stmt) bool {
		return w.statement(s, t) || t == unconditional && w.diverts(s)
	})
}

func (w walk) steps(t trust, nodes ...ast.Node) bool {
	return slices.ContainsFunc(nodes, func(n ast.Node) bool { return n != nil && w.visit(n, t == nothing) })
}

func (w walk) statement(s ast.Stmt, t trust) bool {
	switch s := s.(type) {
	case *ast.BlockStmt:
		return w.list(s.List, t)
	case *ast.LabeledStmt:
		return w.statement(s.Stmt, t)
	case *ast.IfStmt:
		if w.steps(t, s.Init, s.Cond) {
			return true
		}
		t = w.inBranch(t, s.Cond)
		stopped := w.branch(s.Body.List, t)
		return s.Else != nil && w.branch([]ast.Stmt{s.Else}, t) || stopped
	case *ast.SwitchStmt:
		return w.steps(t, s.Init, s.Tag) || w.clauses(s.Body, t, s.Tag)
	case *ast.TypeSwitchStmt:
		return w.steps(t, s.Init, s.Assign) || w.clauses(s.Body, t, nil)
	case *ast.SelectStmt:
		return w.clauses(s.Body, t, nil)
	case *ast.ForStmt:
		return w.steps(t, s.Init) || w.loop(s, t)
	case *ast.RangeStmt:
		return w.steps(t, s.X) || w.loop(s, t)
	case *ast.BranchStmt:
		return true
	}
	return w.steps(t, s) || w.returns(s)
}

func (w walk) inBranch(t trust, conditions ...ast.Node) trust {
	if t != everything || w.unsure != nil && slices.ContainsFunc(conditions, func(n ast.Node) bool { return n != nil && w.unsure(n) }) {
		return nothing
	}
	return everything
}

// branch keeps a stop to itself if the branch leaves the function.
func (w walk) branch(list []ast.Stmt, t trust) bool {
	if len(list) == 0 {
		return false
	}
	last := list[len(list)-1]
	if is[*ast.BranchStmt](last) {
		list = list[:len(list)-1]
	}
	return w.list(list, t) && (!w.returns(last) || contains(w.parent[last], is[*ast.BranchStmt]))
}

func (w walk) clauses(body *ast.BlockStmt, t trust, tag ast.Node) (stopped bool) {
	var cases []ast.Node
	for _, clause := range body.List {
		switch clause := clause.(type) {
		case *ast.CaseClause:
			for _, e := range clause.List {
				cases = append(cases, e)
			}
		case *ast.CommClause:
			cases = append(cases, clause.Comm)
		}
	}
	if w.steps(nothing, cases...) {
		return true
	}
	t = w.inBranch(t, append(cases, tag)...)
	for _, clause := range body.List {
		stopped = w.branch(statements(clause), t) || stopped
		if stopped && contains(clause, is[*ast.BranchStmt]) {
			return true // it may fall through
		}
	}
	return stopped
}

func (w walk) loop(loop ast.Stmt, t trust) bool {
	// What stops the walk late in one round comes before the branches of the next.
	if t == everything && w.round(loop, nothing) {
		t = unconditional
	}
	if loop, ok := loop.(*ast.ForStmt); ok {
		return w.steps(t, loop.Cond) || w.list(loop.Body.List, t) || w.steps(t, loop.Post)
	}
	return w.round(loop, t)
}

// round walks one more round of a loop.
func (w walk) round(loop ast.Node, t trust) bool {
	if loop, ok := loop.(*ast.ForStmt); ok {
		return w.steps(t, loop.Post, loop.Cond) || w.list(loop.Body.List, t)
	}
	r := loop.(*ast.RangeStmt)
	// Ranging over a function or a channel runs other code in every round.
	return w.iterates(r) && w.steps(nothing, r.X) || w.steps(t, r.Key, r.Value) || w.list(r.Body.List, t)
}

// returns reports whether s itself ends the function.
func (u *unit) returns(s ast.Node) bool {
	e, ok := s.(*ast.ExprStmt)
	return is[*ast.ReturnStmt](s) || ok && u.builtin(e.X) == "panic"
}

// diverts is leaves, on a run without errors.
func (u *unit) diverts(s ast.Stmt) bool {
	check, ok := s.(*ast.IfStmt)
	return u.leaves(s) && (!ok || check.Else != nil || !u.givesUp(check))
}

// givesUp reports whether n has the form `if err != nil { ...; return ... }`.
func (u *unit) givesUp(n *ast.IfStmt) bool {
	test, ok := n.Cond.(*ast.BinaryExpr)
	if !ok || test.Op != token.NEQ || !isError(u.TypesInfo.TypeOf(test.X)) || !u.TypesInfo.Types[test.Y].IsNil() || len(n.Body.List) == 0 {
		return false
	}
	last := n.Body.List[len(n.Body.List)-1]
	e, ok := last.(*ast.ExprStmt)
	return (is[*ast.ReturnStmt](last) || ok && u.aborts(e.X)) && !contains(n.Body, is[*ast.BranchStmt])
}

// leaves reports whether s may end anywhere but at the next statement.
func (u *unit) leaves(s ast.Stmt) bool {
	return contains(s, func(n ast.Node) bool {
		if branch, ok := n.(*ast.BranchStmt); ok {
			target := u.target(branch)
			return target == nil || !within(target, s)
		}
		return u.returns(n) && u.function(n) == u.function(s)
	})
}

// target returns the statement that a break, continue or fallthrough refers to.
func (u *unit) target(branch *ast.BranchStmt) ast.Node {
	return u.enclosing(branch, func(n ast.Node) bool {
		if branch.Label != nil {
			labeled, ok := n.(*ast.LabeledStmt)
			return ok && labeled.Label.Name == branch.Label.Name
		}
		return isLoop(n) || branch.Tok != token.CONTINUE &&
			(is[*ast.SwitchStmt](n) || is[*ast.TypeSwitchStmt](n) || is[*ast.SelectStmt](n))
	})
}
