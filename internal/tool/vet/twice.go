package vet

import (
	"go/ast"
	"go/types"
	"slices"
)

// An ending is a statement that waits for some requests.
type ending struct {
	call
	statement ast.Stmt
	requests  ast.Expr // a variable, or an element or a part of one
}

// endings returns what a Wait or WaitAll ends. A loop that waits for each of a slice's requests ends the slice.
func (u *unit) endings(c call) (found []ending) {
	var requests []ast.Expr
	if method, ok := c.Fun.(*ast.SelectorExpr); ok && c.name == "Wait" {
		requests = []ast.Expr{method.X}
	} else if c.name == "WaitAll" {
		requests = c.Args[1:]
	}
	statement := u.checkedStatement(c)
	if last, ok := u.parent[c.CallExpr].(*ast.ReturnStmt); ok {
		statement = last
	}
	for _, e := range requests {
		if whole, ok := e.(*ast.SliceExpr); ok && whole.Low == nil && whole.High == nil {
			e = whole.X
		}
		at := statement
		if loop, ok := u.parent[u.parent[statement]].(*ast.RangeStmt); ok && u.visitsEach(loop, e) {
			e, at = loop.X, loop
		}
		if at != nil && u.repeatable(e) && u.holder(e) != nil {
			found = append(found, ending{c, at, e})
		}
	}
	return found
}

// visitsEach reports whether e is each element of a loop's operand in turn, with none left out or replaced.
func (u *unit) visitsEach(loop *ast.RangeStmt, e ast.Expr) bool {
	if contains(loop.Body, is[*ast.BranchStmt]) || u.stores(loop.Body, u.root(loop.X)) {
		return false
	}
	if index, ok := e.(*ast.IndexExpr); ok {
		return u.same(index.X, loop.X) && !isBlank(loop.Key) && u.same(index.Index, loop.Key)
	}
	return !isBlank(loop.Value) && u.same(e, loop.Value) && !u.assigns(loop.Body, u.variable(e))
}

// checkedStatement returns the statement that makes c and at most gives up on its error, or nil.
func (u *unit) checkedStatement(c call) ast.Stmt {
	statement := u.waitingStatement(c)
	check, ok := u.parent[statement].(*ast.IfStmt)
	if !ok {
		check, ok = statement.(*ast.IfStmt)
	}
	switch {
	case !ok:
		return statement
	case check.Else == nil && u.givesUp(check):
		return check
	}
	return nil
}

// stores reports whether n assigns to v or to an element of it.
func (u *unit) stores(n ast.Node, v *types.Var) bool {
	return slices.ContainsFunc(u.mentions[v], func(id *ast.Ident) bool { return within(id, n) && u.isTarget(u.widen(id)) })
}

// checkTwice reports a later wait for the requests that c ends.
func (u *unit) checkTwice(c call) {
	for _, first := range u.endings(c) {
		if u.returns(first.statement) {
			return
		}
		if u.accumulates(first) {
			u.ReportRangef(c, "%s still has the requests that this %s ended in the loop's previous round, and a request can be waited for only once; empty it in each round",
				types.ExprString(first.requests), c.name)
			return
		}
		reported := false
		walk{unit: u, unsure: u.aboutFailure, visit: func(n ast.Node, doubtful bool) bool {
			if reported || u.renews(n, first) {
				return true
			}
			for _, later := range u.engineCalls(n) {
				if !doubtful && !reported && later.ends() && u.function(later.CallExpr) == u.function(c.CallExpr) && u.repeats(later, first) {
					reported = true
					u.ReportRangef(later, "%s was already waited for on line %d, and a request can be waited for only once",
						types.ExprString(first.requests), u.line(c.Pos()))
				}
			}
			return reported
		}}.after(first.statement)
	}
}

// renews reports whether, after step, the requests of first may be others, or may not have ended.
func (u *unit) renews(step ast.Node, first ending) bool {
	holder := u.root(first.requests)
	if slices.ContainsFunc(u.variables(first.requests), func(v *types.Var) bool { return u.stores(step, v) && (v != holder || !u.extends(step, v)) }) {
		return true
	}
	// A Wait whose context ends leaves its request pending, so a program that looks at the error may wait again.
	check, isCondition := u.parent[step].(*ast.IfStmt)
	return first.name == "Wait" && (isCondition && u.aboutFailure(step) && !u.givesUp(check) || u.assigns(step, u.root(first.Args[0])) ||
		slices.ContainsFunc(u.engineCalls(step), func(c call) bool { return c.name == "Cancel" }))
}

// extends reports whether n is `v = append(v, ...)`.
func (u *unit) extends(n ast.Node, v *types.Var) bool {
	targets, values := assignment(n)
	return len(targets) == 1 && len(values) == 1 && u.variable(targets[0]) == v &&
		u.builtin(values[0]) == "append" && u.variable(values[0].(*ast.CallExpr).Args[0]) == v
}

func (u *unit) repeats(later call, first ending) bool {
	if first.name == "Wait" && len(later.Args) > 0 && !u.same(later.Args[0], first.Args[0]) {
		return false
	}
	covers := func(whole, e ast.Expr) bool {
		if part, ok := e.(*ast.SliceExpr); ok {
			return u.same(part.X, whole)
		}
		index, ok := e.(*ast.IndexExpr)
		return ok && u.same(index.X, whole)
	}
	return slices.ContainsFunc(u.endings(later), func(second ending) bool {
		// The same words may mean another part of a slice that has grown.
		return u.same(first.requests, second.requests) && !is[*ast.SliceExpr](first.requests) || covers(second.requests, first.requests)
	})
}

// accumulates reports whether every round of a loop adds to a slice and waits for all of it, and nothing empties it.
func (u *unit) accumulates(e ending) bool {
	v, loop := u.variable(e.requests), u.parent[u.parent[e.statement]]
	if v == nil || !isLoop(loop) || v.Pos() > loop.Pos() {
		return false
	}
	_, after, _ := u.neighbours(e.statement)
	if len(after) > 0 && (u.returns(after[len(after)-1]) || is[*ast.BranchStmt](after[len(after)-1])) {
		return false
	}
	return u.stores(loop, v) && !slices.ContainsFunc(u.mentions[v], func(id *ast.Ident) bool {
		return within(id, loop) && u.isTarget(u.widen(id)) && !u.extends(u.parent[id], v)
	})
}
