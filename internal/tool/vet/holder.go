package vet

import (
	"go/ast"
	"go/types"
	"slices"
)

// A role is what one mention does with a variable that holds requests.
type role int

const (
	idle    role = iota // stores, counts or cancels them
	uses                // may end them, here and now
	escapes             // lets other code end them, at any time
)

// destination returns where the request of start is stored, alone or among others, and
// the statement that does so. Both are nil if it goes anywhere else.
func (u *unit) destination(start call) (ast.Expr, ast.Node) {
	var e ast.Expr = start.CallExpr
	for p := u.parent[e]; is[*ast.ParenExpr](p) || is[*ast.CompositeLit](p) || u.builtin(p) == "append"; p = u.parent[e] {
		e = p.(ast.Expr)
	}
	target := u.targetOf(e)
	if target == nil {
		return nil, nil
	}
	return target, u.enclosing(e, is[ast.Stmt])
}

// holder returns the variable behind target, if its requests can end only where it is mentioned.
func (u *unit) holder(target ast.Expr) *types.Var {
	v := u.root(target)
	if !u.local(v) || slices.ContainsFunc(u.mentions[v], func(id *ast.Ident) bool { return u.role(id) == escapes }) {
		return nil
	}
	return v
}

func (u *unit) role(id *ast.Ident) role {
	v, e := u.variable(id), u.widen(id)
	parent := u.parent[e]
	if isRequest(u.TypesInfo.TypeOf(e)) {
		return u.roleOfOne(e)
	}
	if u.isTarget(e) {
		if e == id && u.fresh(u.valueOf(e), v) {
			return idle
		}
		return escapes
	}
	if loop, ok := parent.(*ast.RangeStmt); ok {
		if isBlank(loop.Value) {
			return idle
		}
		return uses
	}
	if c, ok := u.engineCall(parent); ok && c.ends() && !is[*ast.DeferStmt](u.parent[parent]) && !is[*ast.GoStmt](u.parent[parent]) {
		return uses
	}
	if u.builtin(parent) == "append" {
		e = parent.(ast.Expr)
	}
	if u.measures(parent) || u.variable(u.targetOf(e)) == v {
		return idle
	}
	return escapes
}

// roleOfOne is for an expression of type Request.
func (u *unit) roleOfOne(e ast.Expr) role {
	method, _ := u.parent[e].(*ast.SelectorExpr)
	switch target := u.targetOf(e); {
	case isAddress(u.parent[e]):
		return escapes
	case u.isTarget(e), target != nil && isBlank(target), method != nil && method.Sel.Name == "Cancel":
		return idle
	}
	return uses
}

// fresh reports whether value, assigned to v, shares memory with no other variable.
func (u *unit) fresh(value ast.Expr, v *types.Var) bool {
	if value == nil || is[*ast.CompositeLit](value) || u.TypesInfo.Types[value].IsNil() {
		return true
	}
	switch c, _ := u.engineCall(value); {
	case u.builtin(value) == "make", c.name == "Alloc":
		return true
	case u.builtin(value) == "append":
		return u.fresh(value.(*ast.CallExpr).Args[0], v)
	}
	return u.root(value) == v
}

// mayEnd reports whether running n could end the requests of holder or, if that is nil, any request.
func (u *unit) mayEnd(n ast.Node, holder *types.Var) bool {
	if holder == nil {
		return u.effects(n)&opaque != 0
	}
	return slices.ContainsFunc(u.mentions[holder], func(id *ast.Ident) bool { return within(id, n) && u.role(id) == uses })
}
