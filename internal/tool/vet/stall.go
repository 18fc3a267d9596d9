package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// A stall is a statement that waits for a transfer, and the work below it that need not.
type stall struct {
	call
	statement ast.Stmt
	buffers   []ast.Expr
	work      []ast.Stmt
	private   bool // the buffers surely have no other names
}

func (s stall) end() token.Pos { return s.work[len(s.work)-1].End() }

// stall finds the statements that the wait in c could move past, up to the last that works.
func (u *unit) stall(c call, buffers []ast.Expr) (stall, bool) {
	s := stall{call: c, statement: u.waitingStatement(c), buffers: buffers}
	_, after, ok := u.neighbours(s.statement)
	aliases := u.aliases(buffers)
	if !ok || len(aliases) == 0 { // a message with no buffer is a signal
		return s, false
	}
	s.private = !slices.ContainsFunc(aliases, func(v *types.Var) bool { return !u.private(v) })

	var results []*types.Var
	targets, _ := assignment(u.parent[c.CallExpr])
	for _, target := range targets {
		results = append(results, u.variables(target)...)
	}
	if len(after) > 0 && !is[*ast.IfStmt](s.statement) && u.isCheck(after[0]) && u.mentionsAny(after[0].(*ast.IfStmt).Cond, results) {
		if after[0].(*ast.IfStmt).Init != nil {
			return s, false
		}
		after = after[1:]
	}
	if c.ends() {
		results = append(results, slices.DeleteFunc(u.variables(c.CallExpr), func(v *types.Var) bool { return !u.holdsRequests(v) })...)
	}

	barriers := talks | opaque
	if !s.private {
		barriers |= global
	}
	for i, next := range after {
		e := u.effects(next)
		if e&barriers != 0 || u.leaves(next) || contains(next, is[*ast.DeferStmt]) || u.mentionsAny(next, results) || u.touches(next, aliases) {
			break
		}
		if e&works != 0 {
			s.work = after[:i+1]
		}
	}
	return s, s.work != nil
}

func (u *unit) holdsRequests(v *types.Var) bool {
	list, ok := v.Type().Underlying().(interface{ Elem() types.Type })
	return isRequest(v.Type()) || ok && isRequest(list.Elem())
}

// waitingStatement returns the statement that makes c and at most checks its error, or nil.
func (u *unit) waitingStatement(c call) ast.Stmt {
	n := u.parent[c.CallExpr]
	if must, ok := n.(*ast.CallExpr); ok && len(must.Args) == 1 && u.callEffects(must)&(works|talks) == 0 {
		n = u.parent[must]
	}
	if _, values := assignment(n); !is[*ast.ExprStmt](n) && (!is[*ast.AssignStmt](n) || len(values) != 1) {
		return nil
	}
	if check, ok := u.parent[n].(*ast.IfStmt); ok && u.isCheck(check) {
		return check
	}
	return n.(ast.Stmt)
}

// isCheck reports whether s has the form `if err != nil { ... }`, and does not try again.
func (u *unit) isCheck(s ast.Stmt) bool {
	check, ok := s.(*ast.IfStmt)
	if !ok || check.Else != nil || u.effects(check.Body)&talks != 0 || contains(check.Body, is[*ast.BranchStmt]) {
		return false
	}
	test, ok := check.Cond.(*ast.BinaryExpr)
	return ok && test.Op == token.NEQ && isError(u.TypesInfo.TypeOf(test.X)) && u.TypesInfo.Types[test.Y].IsNil()
}

// touches reports whether s mentions one of the aliases, other than to take its length.
func (u *unit) touches(s ast.Stmt, aliases []*types.Var) bool {
	return contains(s, func(n ast.Node) bool {
		return slices.Contains(aliases, u.variable(n)) && !u.measures(u.parent[n])
	})
}
