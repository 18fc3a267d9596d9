package vet

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

// checkBuffer reports the first use of start's buffer that comes while it is the engine's.
func (u *unit) checkBuffer(start call) {
	if len(start.buffers()) == 0 {
		return
	}
	target, statement := u.destination(start)
	buffer := u.region(start.buffer())
	if target == nil || isBlank(target) || buffer.base == nil {
		return
	}
	holder := u.holder(target)
	names := append(u.variables(start.buffer()), u.variables(u.origin(buffer).base)...)
	if u.mayEnd(statement, holder) || u.rebinds(statement, buffer, names) {
		return
	}

	// Once its bounds have changed, as in the next round of a loop, the buffer is still somewhere in its base.
	somewhere := region{base: buffer.base, extent: some}
	baseNames := append(u.variables(buffer.base), u.variables(u.origin(buffer).base)...)

	reported := false
	walk{
		unit:   u,
		unsure: func(condition ast.Node) bool { return u.aboutPeer(condition, start) },
		visit: func(n ast.Node, doubtful bool) bool {
			if is[*ast.DeferStmt](n) {
				return false
			}
			if reported || u.mayEnd(n, holder) {
				return true
			}
			if !doubtful && !is[*ast.GoStmt](n) {
				reported = u.reportAccess(n, start, buffer)
			}
			if reported || !u.rebinds(n, buffer, names) {
				return reported
			}
			empty := u.empty(buffer)
			buffer, names = somewhere, baseNames
			return empty || u.rebinds(n, buffer, names)
		},
	}.after(statement)
}

func (u *unit) reportAccess(step ast.Node, start call, buffer region) bool {
	for _, a := range u.accesses(step) {
		// A buffer being sent may be read.
		if !a.writes && !start.fills() || !u.overlap(buffer, a.region) {
			continue
		}
		verb, round := "read", ""
		if a.writes {
			verb = "written"
		}
		if a.Pos() <= start.Pos() {
			round = ", in the loop's previous round"
		}
		u.ReportRangef(a, "%s is %s before the Wait of the %s on line %d%s; wait first, or use another buffer",
			types.ExprString(start.buffer()), verb, start.name, u.line(start.Pos()), round)
		return true
	}
	return false
}

// rebinds reports whether, after step, the words that named the buffer may mean other memory.
// Names are the variables among those words.
func (u *unit) rebinds(step ast.Node, buffer region, names []*types.Var) bool {
	// A field or an element can change without a mention of it.
	indirect := !is[*ast.Ident](buffer.base) || slices.ContainsFunc(names, u.volatile)
	return contains(step, func(n ast.Node) bool {
		e, ok := n.(ast.Expr)
		switch {
		case !ok:
			return false
		case is[*ast.CallExpr](e):
			return indirect && u.mayAssign(e.(*ast.CallExpr))
		case !u.isTarget(e):
			return false
		case is[*ast.Ident](e):
			return slices.Contains(names, u.variable(e))
		}
		element, ok := e.(*ast.IndexExpr)
		scalar := ok && underlying[*types.Basic](u.TypesInfo.TypeOf(element))
		return indirect && !isRequest(u.TypesInfo.TypeOf(e)) && (!scalar || u.indexedBy(buffer, element.X))
	})
}

// indexedBy reports whether elements of e say where buffer is, as in buffers[turn[0]].
func (u *unit) indexedBy(buffer region, e ast.Expr) bool {
	return slices.ContainsFunc([]ast.Expr{buffer.base, buffer.lo, buffer.hi}, func(part ast.Expr) bool {
		return part != nil && contains(part, func(n ast.Node) bool {
			index, ok := n.(*ast.IndexExpr)
			return ok && u.same(index.X, e)
		})
	})
}

// mayAssign reports whether a call could change a slice or an index that the caller holds.
func (u *unit) mayAssign(e *ast.CallExpr) bool {
	if _, ok := u.engineCall(e); ok || u.TypesInfo.Types[e.Fun].IsType() {
		return false
	}
	if name := u.builtin(e); name != "" && name != "copy" && name != "clear" {
		return false
	}
	f := typeutil.Callee(u.TypesInfo, e)
	return f == nil || f.Pkg() == nil || !hasPrefix(f.Pkg().Path()+"/", "math/", "time/", "fmt/", "log/")
}
