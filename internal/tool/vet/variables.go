package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// variable returns the variable that n names, if it is an identifier. Fields do not count.
func (u *unit) variable(n ast.Node) *types.Var {
	if id, ok := n.(*ast.Ident); ok && id.Name != "_" {
		if v, ok := u.TypesInfo.ObjectOf(id).(*types.Var); ok && !v.IsField() {
			return v
		}
	}
	return nil
}

func (u *unit) variables(n ast.Node) (found []*types.Var) {
	for n := range ast.Preorder(n) {
		if v := u.variable(n); v != nil {
			found = append(found, v)
		}
	}
	return found
}

func (u *unit) mentionsAny(n ast.Node, variables []*types.Var) bool {
	return contains(n, func(n ast.Node) bool { v := u.variable(n); return v != nil && slices.Contains(variables, v) })
}

// root returns the variable of which e is a field, an element or a slice.
func (u *unit) root(e ast.Expr) *types.Var {
	switch e := ast.Unparen(e).(type) {
	case *ast.SelectorExpr:
		if v := u.variable(e.Sel); v != nil {
			return v
		}
		return u.root(e.X)
	case *ast.IndexExpr:
		return u.root(e.X)
	case *ast.SliceExpr:
		return u.root(e.X)
	case *ast.StarExpr:
		return u.root(e.X)
	default:
		return u.variable(e)
	}
}

// assignment returns both sides of n, if it assigns or declares. The sides may differ in length.
func assignment(n ast.Node) (targets, values []ast.Expr) {
	switch n := n.(type) {
	case *ast.AssignStmt:
		return n.Lhs, n.Rhs
	case *ast.ValueSpec:
		for _, name := range n.Names {
			targets = append(targets, name)
		}
		return targets, n.Values
	case *ast.IncDecStmt:
		return []ast.Expr{n.X}, nil
	case *ast.RangeStmt:
		return slices.DeleteFunc([]ast.Expr{n.Key, n.Value}, isBlank), []ast.Expr{n.X}
	}
	return nil, nil
}

func (u *unit) isTarget(e ast.Expr) bool {
	targets, _ := assignment(u.parent[e])
	return slices.Contains(targets, e)
}

// valueOf returns what is assigned to target: its own value, a call with several results, or nil.
func (u *unit) valueOf(target ast.Expr) ast.Expr {
	targets, values := assignment(u.parent[target])
	switch i := slices.Index(targets, target); {
	case i < 0 || len(values) == 0 || is[*ast.RangeStmt](u.parent[target]):
		return nil
	case len(values) == len(targets):
		return ast.Unparen(values[i])
	}
	return ast.Unparen(values[0])
}

// targetOf returns what value is assigned to, if anything.
func (u *unit) targetOf(value ast.Expr) ast.Expr {
	targets, values := assignment(u.parent[value])
	if i := slices.Index(values, value); i >= 0 && len(values) == len(targets) && !is[*ast.RangeStmt](u.parent[value]) {
		return targets[i]
	}
	return nil
}

// local reports whether v is declared by a statement, and only that function mentions it.
func (u *unit) local(v *types.Var) bool {
	ids := u.mentions[v]
	if v == nil || v.Kind() != types.LocalVar || ids[0].Pos() != v.Pos() || is[*ast.RangeStmt](u.parent[ids[0]]) {
		return false
	}
	return !slices.ContainsFunc(ids, func(id *ast.Ident) bool { return u.function(id) != u.function(ids[0]) })
}

// volatile reports whether a call could assign to v.
func (u *unit) volatile(v *types.Var) bool {
	ids := u.mentions[v]
	return v.Kind() == types.PackageVar || slices.ContainsFunc(ids, func(id *ast.Ident) bool {
		return isAddress(u.parent[id]) || u.isTarget(id) && u.function(id) != u.function(ids[0]) ||
			is[*ast.SelectorExpr](u.parent[id]) // a method may take its address
	})
}

// settled reports whether v keeps the value that it was declared with.
func (u *unit) settled(v *types.Var) bool {
	return v != nil && !u.volatile(v) &&
		!slices.ContainsFunc(u.mentions[v], func(id *ast.Ident) bool { return id.Pos() != v.Pos() && u.isTarget(id) })
}

// constantValue returns what v is declared with, if it keeps that value.
func (u *unit) constantValue(v *types.Var) ast.Expr {
	if !u.settled(v) {
		return nil
	}
	return u.valueOf(u.mentions[v][0])
}

// widen returns the largest expression that only indexes or slices e.
func (u *unit) widen(e ast.Expr) ast.Expr {
	switch p := u.parent[e].(type) {
	case *ast.ParenExpr:
		return u.widen(p)
	case *ast.IndexExpr:
		if p.X == e {
			return u.widen(p)
		}
	case *ast.SliceExpr:
		if p.X == e {
			return u.widen(p)
		}
	}
	return e
}

func isAddress(n ast.Node) bool {
	e, ok := n.(*ast.UnaryExpr)
	return ok && e.Op == token.AND
}

func isShortCircuit(n ast.Node) bool {
	e, ok := n.(*ast.BinaryExpr)
	return ok && (e.Op == token.LAND || e.Op == token.LOR)
}
