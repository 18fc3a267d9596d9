package vet

import (
	"go/ast"
	"go/types"
	"slices"
)

// refers reports whether a value of type t can point to a buffer.
func refers(t types.Type) bool {
	if t == nil || isError(t) || isRequest(t) || t.String() == "context.Context" || isComm(t) || t.String() == "time.Time" {
		return false
	}
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return t.Kind() == types.UnsafePointer
	case *types.Array:
		return refers(t.Elem())
	case *types.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(v *types.Var) bool { return refers(v.Type()) })
	case *types.Tuple:
		return slices.ContainsFunc(slices.Collect(t.Variables()), func(v *types.Var) bool { return refers(v.Type()) })
	}
	return true
}

// keeps reports whether a callee could leave a reference behind in an argument of type t.
func keeps(t types.Type) bool {
	if s, ok := t.Underlying().(*types.Slice); ok {
		return refers(s.Elem())
	}
	return refers(t)
}

// carriers returns the variables whose memory the value of e may point to.
func (u *unit) carriers(e ast.Expr) (found []*types.Var) {
	add := func(v *types.Var) {
		if v != nil {
			found = append(found, v)
		}
	}
	ast.Inspect(e, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncLit:
			found = append(found, u.variables(n)...)
			return false
		case *ast.KeyValueExpr:
			return true
		case *ast.Ident:
			if v := u.variable(n); v != nil && refers(v.Type()) {
				add(v)
			}
		case *ast.SliceExpr:
			add(u.root(n))
		case *ast.UnaryExpr:
			if isAddress(n) {
				add(u.root(n.X))
			}
		case *ast.SelectorExpr:
			if s := u.TypesInfo.Selections[n]; s != nil && s.Kind() == types.MethodVal && refers(types.NewPointer(s.Recv())) && !inEngine(s.Obj()) {
				add(u.root(n.X)) // the method may take its address
			}
		}
		e, ok := n.(ast.Expr)
		return ok && refers(u.TypesInfo.TypeOf(e))
	})
	return found
}

// aliases returns the variables that may lead to the buffers' memory, by what their
// top-level declaration does in any order. What its callers do is not known.
func (u *unit) aliases(buffers []ast.Expr) (found []*types.Var) {
	for _, buffer := range buffers {
		found = append(found, u.carriers(buffer)...)
	}
	var groups [][]*types.Var
	for n := range ast.Preorder(u.enclosing(buffers[0], func(n ast.Node) bool { return is[*ast.File](u.parent[n]) })) {
		groups = append(groups, u.joined(n)...)
	}
	for i := 0; i < len(found); i++ {
		for _, group := range groups {
			if slices.Contains(group, found[i]) {
				found = append(found, slices.DeleteFunc(slices.Clone(group), func(v *types.Var) bool { return slices.Contains(found, v) })...)
			}
		}
	}
	return found
}

// joined returns groups of variables that may share memory once n has run.
func (u *unit) joined(n ast.Node) (groups [][]*types.Var) {
	var parts []ast.Expr
	switch n := n.(type) {
	case *ast.SendStmt:
		parts = []ast.Expr{n.Chan, n.Value}
	case *ast.TypeSwitchStmt:
		group := u.variables(n.Assign)
		for _, clause := range n.Body.List {
			if v, ok := u.TypesInfo.Implicits[clause].(*types.Var); ok {
				group = append(group, v)
			}
		}
		return [][]*types.Var{group}
	case *ast.CallExpr:
		if _, ok := u.engineCall(n); ok {
			return nil
		}
		// A method or a closure has somewhere to keep its arguments.
		if len(u.carriers(n.Fun)) > 0 || slices.ContainsFunc(n.Args, func(arg ast.Expr) bool { return keeps(u.TypesInfo.TypeOf(arg)) }) {
			parts = append(slices.Clone(n.Args), n.Fun)
		}
	}
	var group []*types.Var
	for _, part := range parts {
		group = append(group, u.carriers(part)...)
	}
	if group != nil {
		groups = append(groups, group)
	}

	targets, values := assignment(n)
	for i, target := range targets {
		if len(values) > 0 && !isBlank(target) && refers(u.TypesInfo.TypeOf(target)) {
			groups = append(groups, slices.Concat(u.carriers(target), u.carriers(values[min(i, len(values)-1)])))
		}
	}
	return groups
}

// private reports whether v's elements surely have no other name: the function made them,
// and hands them only to the engine and to code that cannot keep them.
func (u *unit) private(v *types.Var) bool {
	if !u.local(v) || !underlying[*types.Array](v.Type()) && (!underlying[*types.Slice](v.Type()) || keeps(v.Type())) {
		return false
	}
	return !slices.ContainsFunc(u.mentions[v], func(id *ast.Ident) bool {
		e := u.widen(id)
		parent := u.parent[e]
		switch {
		case isAddress(parent), is[*ast.SelectorExpr](parent):
			return true
		case u.isTarget(e):
			return e == id && !u.fresh(u.valueOf(e), v)
		case !refers(u.TypesInfo.TypeOf(e)), is[*ast.RangeStmt](parent), is[*ast.ReturnStmt](parent):
			return false
		}
		c, ok := parent.(*ast.CallExpr)
		return !ok || u.mayKeep(c)
	})
}

// mayKeep reports whether a slice that is passed to e could be found elsewhere afterwards.
func (u *unit) mayKeep(e *ast.CallExpr) bool {
	if refers(u.TypesInfo.TypeOf(e)) || is[*ast.GoStmt](u.parent[e]) {
		return true
	}
	if _, ok := u.engineCall(e); ok {
		return false
	}
	return u.callEffects(e)&(opaque|global) != 0 || len(u.joined(e)) > 0 && u.callEffects(e) != shows
}
