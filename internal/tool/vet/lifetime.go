package vet

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

// checkFreed reports the first use of a buffer after c has freed it.
func (u *unit) checkFreed(c call) {
	buffer, name := u.region(c.buffer()), types.ExprString(c.buffer())
	if buffer.base == nil {
		return
	}
	if deferred, ok := u.parent[c.CallExpr].(*ast.DeferStmt); ok {
		u.checkReturned(deferred, u.variable(c.buffer()))
		return
	}
	statement := u.checkedStatement(c)
	if statement == nil {
		return
	}
	names := append(u.variables(c.buffer()), u.variables(u.origin(buffer).base)...)
	reported := false
	walk{unit: u, unsure: u.aboutFailure, visit: func(n ast.Node, doubtful bool) bool {
		if reported {
			return true
		}
		if !doubtful {
			accesses := u.accesses(n)
			if i := slices.IndexFunc(accesses, func(a access) bool { return u.overlap(buffer, a.region) }); i >= 0 {
				reported = true
				u.ReportRangef(accesses[i], "%s is used after the Free on line %d, which gave its memory back; free it after its last use", name, u.line(c.Pos()))
			}
		}
		return reported || u.rebinds(n, buffer, names)
	}}.after(statement)
}

// checkReturned reports a function that returns the buffer which it frees on its way out.
func (u *unit) checkReturned(deferred *ast.DeferStmt, v *types.Var) {
	if _, after, _ := u.neighbours(deferred); len(after) > 0 && u.settled(v) {
		last, ok := after[len(after)-1].(*ast.ReturnStmt)
		if ok && slices.ContainsFunc(last.Results, func(e ast.Expr) bool { return u.root(e) == v && underlying[*types.Slice](u.TypesInfo.TypeOf(e)) }) {
			u.ReportRangef(last, "%s is returned, but the deferred Free on line %d gives its memory back; return a copy, or let the caller free it",
				v.Name(), u.line(deferred.Pos()))
		}
	}
}

// checkClosed reports an Init whose world is not closed.
func (u *unit) checkClosed(c call) {
	const advice = "the other ranks take this one for dead, and its last messages may be lost; defer Close, or use engine.Run"
	statement := u.parent[c.CallExpr]
	targets, _ := assignment(statement)
	if len(targets) != 2 || isBlank(targets[0]) { // A caller that drops the world is testing the error.
		return
	}
	world := u.variable(targets[0])
	if world == nil || world.Kind() != types.LocalVar && (world.Kind() != types.PackageVar || u.Pkg.Name() != "main") {
		return
	}
	// The callers of a library can close what it keeps in an exported field.
	if u.Pkg.Name() != "main" && u.exportsComm() {
		return
	}
	closers := u.closers(world, map[*types.Var]bool{})
	if len(closers) == 0 {
		u.ReportRangef(c, "nothing closes %s, so %s", world.Name(), advice)
		return
	}
	if slices.ContainsFunc(closers, func(id *ast.Ident) bool { return id.Pos() < c.Pos() || !within(id, u.function(statement)) }) {
		return
	}
	reported := false
	walk{unit: u, unsure: u.aboutFailure, visit: func(n ast.Node, doubtful bool) bool {
		if reported || slices.ContainsFunc(closers, func(id *ast.Ident) bool { return within(id, n) }) {
			return true
		}
		ret, ok := n.(*ast.ReturnStmt)
		if !doubtful && (u.succeeds(n) || ok && len(ret.Results) == 0) && !u.afterFailure(n) {
			reported = true
			u.ReportRangef(n, "this returns before %s is closed, so %s", world.Name(), advice)
		}
		return reported
	}}.after(statement)
}

func (u *unit) exportsComm() bool {
	for _, o := range u.TypesInfo.Defs {
		if v, ok := o.(*types.Var); ok && v.IsField() && v.Exported() && isComm(v.Type()) {
			return true
		}
	}
	return false
}

// afterFailure reports whether n follows a branch on an error other than the usual check, and so
// may run only if Init has failed.
func (u *unit) afterFailure(n ast.Node) bool {
	before, _, _ := u.neighbours(n)
	return slices.ContainsFunc(before, func(s ast.Stmt) bool {
		check, ok := s.(*ast.IfStmt)
		return ok && u.aboutFailure(check.Cond) && !u.givesUp(check)
	})
}

// closers returns the mentions of a variable or field that close its communicator, or that hand it to code which may.
func (u *unit) closers(v *types.Var, following map[*types.Var]bool) []*ast.Ident {
	if following[v] {
		return nil
	}
	following[v] = true
	defer delete(following, v)
	return slices.DeleteFunc(slices.Concat(u.mentions[v], u.fieldMentions[v]), func(id *ast.Ident) bool {
		next, harmless := u.passedTo(id)
		if next == nil {
			return harmless
		}
		// Other packages can reach these, and a struct that embeds a communicator has its Close.
		if next.Embedded() || next.Kind() == types.ResultVar || !isComm(next.Type()) ||
			next.Kind() == types.PackageVar && u.Pkg.Name() != "main" || next.IsField() && next.Pkg() != u.Pkg {
			return false
		}
		return len(u.closers(next.Origin(), following)) == 0
	})
}

// passedTo returns the variable, field or parameter that gets the communicator at a mention. If there
// is none, it reports whether the mention surely leaves the communicator open.
func (u *unit) passedTo(id *ast.Ident) (next *types.Var, harmless bool) {
	var e ast.Expr = id
	if selector, ok := u.parent[id].(*ast.SelectorExpr); ok && selector.Sel == id {
		e = selector
	}
	named := func(e ast.Expr) *types.Var {
		if selector, ok := e.(*ast.SelectorExpr); ok {
			e = selector.Sel
		}
		id, _ := e.(*ast.Ident)
		v, _ := u.TypesInfo.ObjectOf(id).(*types.Var)
		return v
	}
	switch parent := u.parent[e].(type) {
	case *ast.SelectorExpr:
		return nil, parent.Sel.Name != "Close"
	case *ast.Field, *ast.BinaryExpr:
		return nil, true
	case *ast.CallExpr:
		f, i := typeutil.StaticCallee(u.TypesInfo, parent), slices.Index(parent.Args, e)
		if f == nil || i < 0 || i >= f.Signature().Params().Len() || u.callsMethodExpression(parent) {
			return nil, false
		}
		if u.bodies[f] != nil {
			return f.Signature().Params().At(i), false
		}
		return nil, inEngine(f) || slices.Contains(u.imports.summaries[f].LeavesOpen, i) && !u.imports.closesFields
	case *ast.KeyValueExpr:
		if parent.Key == e || !underlying[*types.Struct](u.TypesInfo.TypeOf(u.parent[parent].(ast.Expr))) {
			return nil, parent.Key == e
		}
		return named(parent.Key), false
	case *ast.CompositeLit:
		if fields, ok := u.TypesInfo.TypeOf(parent).Underlying().(*types.Struct); ok {
			return fields.Field(slices.Index(parent.Elts, e)), false
		}
	}
	if target := u.targetOf(e); target != nil {
		return named(target), isBlank(target)
	}
	return nil, u.isTarget(e)
}

// callsMethodExpression reports whether e has the form T.Method(receiver, ...).
func (u *unit) callsMethodExpression(e *ast.CallExpr) bool {
	selector, _ := ast.Unparen(e.Fun).(*ast.SelectorExpr)
	selection := u.TypesInfo.Selections[selector]
	return selection != nil && selection.Kind() == types.MethodExpr
}
