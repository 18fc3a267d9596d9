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
		if !doubtful && (u.succeeds(n) || ok && len(ret.Results) == 0) && !u.afterSuccess(n) {
			reported = true
			u.ReportRangef(n, "this returns before %s is closed, so %s", world.Name(), advice)
		}
		return reported
	}}.after(statement)
}

// afterSuccess reports whether n follows a branch on an error other than the usual check, and so
// may run only if Init has failed.
func (u *unit) afterSuccess(n ast.Node) bool {
	before, _, _ := u.neighbours(n)
	return slices.ContainsFunc(before, func(s ast.Stmt) bool {
		check, ok := s.(*ast.IfStmt)
		return ok && u.aboutFailure(check.Cond) && !u.givesUp(check)
	})
}

// closers returns the mentions of a communicator that close it, or that hand it to code which may.
func (u *unit) closers(v *types.Var, following map[*types.Var]bool) []*ast.Ident {
	if following[v] {
		return nil
	}
	following[v] = true
	defer delete(following, v)
	return slices.DeleteFunc(slices.Clone(u.mentions[v]), func(id *ast.Ident) bool {
		switch parent := u.parent[id].(type) {
		case *ast.SelectorExpr:
			return parent.Sel.Name != "Close"
		case *ast.Field, *ast.BinaryExpr:
			return true
		case *ast.CallExpr:
			f := typeutil.StaticCallee(u.TypesInfo, parent)
			i := slices.Index(parent.Args, ast.Expr(id))
			if f == nil || u.bodies[f] == nil || i >= f.Signature().Params().Len() || !isComm(f.Signature().Params().At(i).Type()) {
				return f != nil && inEngine(f)
			}
			return len(u.closers(f.Signature().Params().At(i), following)) == 0
		case *ast.KeyValueExpr, *ast.CompositeLit:
			return u.Pkg.Name() == "main" && !u.mayCloseField()
		}
		return u.isTarget(id)
	})
}

// mayCloseField reports whether a communicator that the package has stored could be closed: some
// code names a Close that takes a context, or uses another package that works with communicators.
func (u *unit) mayCloseField() bool {
	for _, o := range u.TypesInfo.Uses {
		if f, ok := o.(*types.Func); ok && f.Name() == "Close" && f.Signature().Params().Len() == 1 {
			return true
		}
	}
	return slices.ContainsFunc(u.Pkg.Imports(), func(p *types.Package) bool { return p.Path() != enginePath && !u.standard(p.Path()) })
}
