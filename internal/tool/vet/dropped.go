package vet

import (
	"fmt"
	"go/ast"
	"go/types"
	"slices"
)

// checkDropped reports a request that nothing ends.
func (u *unit) checkDropped(start call) {
	switch how := u.dropped(start); {
	case how == "":
	case len(start.buffers()) == 0:
		u.ReportRangef(start, "the request of %s %s; end it with Wait or WaitAll, or its error is lost", start.name, how)
	default:
		u.ReportRangef(start, "the request of %s on %s %s; end it with Wait or WaitAll, or its error is lost and the buffer stays the engine's",
			start.name, types.ExprString(start.buffer()), how)
	}
}

func (u *unit) dropped(start call) string {
	parent := u.parent[start.CallExpr]
	target, statement := u.destination(start)
	if is[*ast.ExprStmt](parent) || is[*ast.GoStmt](parent) || is[*ast.DeferStmt](parent) || target != nil && isBlank(target) {
		return "is dropped"
	}
	if target == nil {
		return ""
	}
	holder := u.holder(target)
	if holder == nil {
		return ""
	}
	if !u.usedAfter(statement, holder) {
		return fmt.Sprintf("is dropped: nothing waits for %s", holder.Name())
	}

	var how string
	moved := false // the target may by now mean another element
	walk{
		unit: u,
		// Giving up on a failure is no mistake: Close ends what is pending.
		unsure: func(condition ast.Node) bool { return u.aboutFailure(condition) || u.aboutPeer(condition, start) },
		visit: func(n ast.Node, doubtful bool) bool {
			switch {
			case how != "" || u.mayEnd(n, holder):
				return true
			case u.discards(n, holder), !moved && is[*ast.IndexExpr](target) && u.overwrites(n, target), u.refills(n, statement):
				if !doubtful {
					how = fmt.Sprintf("is dropped: line %d overwrites %s before its Wait", u.line(n.Pos()), types.ExprString(target))
				}
				return true
			case slices.ContainsFunc(u.variables(target), func(v *types.Var) bool { return u.assigns(n, v) || v != holder && u.volatile(v) }):
				moved = true
			case !doubtful && u.succeeds(n):
				how = fmt.Sprintf("is dropped: line %d returns before its Wait", u.line(n.Pos()))
			}
			return false
		},
	}.after(statement)
	return how
}

// discards reports whether n gives holder a value that has none of its requests.
func (u *unit) discards(n ast.Node, holder *types.Var) bool {
	return slices.ContainsFunc(u.mentions[holder], func(id *ast.Ident) bool {
		if !within(id, n) || !u.isTarget(id) {
			return false
		}
		value := u.valueOf(id)
		for u.builtin(value) == "append" {
			value = value.(*ast.CallExpr).Args[0]
		}
		part, sliced := value.(*ast.SliceExpr)
		return isRequest(holder.Type()) || sliced && u.empty(region{hi: part.High}) || !sliced && u.root(value) != holder
	})
}

func (u *unit) overwrites(n ast.Node, element ast.Expr) bool {
	targets, _ := assignment(n)
	return slices.ContainsFunc(targets, func(target ast.Expr) bool { return u.same(target, element) }) &&
		!contains(element.(*ast.IndexExpr).Index, is[*ast.IndexExpr])
}

// refills reports whether two statements store at the key of two loops over the same operand, in one slice.
func (u *unit) refills(later, first ast.Node) bool {
	filled := func(n ast.Node) (slice, operand ast.Expr) {
		targets, _ := assignment(n)
		loop, ok := u.parent[u.parent[n]].(*ast.RangeStmt)
		if !ok || len(targets) != 1 || isBlank(loop.Key) || u.assigns(loop.Body, u.variable(loop.Key)) || contains(loop.Body, is[*ast.BranchStmt]) {
			return nil, nil
		}
		if element, ok := targets[0].(*ast.IndexExpr); ok && u.same(element.Index, loop.Key) {
			return element.X, loop.X
		}
		return nil, nil
	}
	slice, operand := filled(first)
	laterSlice, laterOperand := filled(later)
	return slice != nil && u.parent[later] != u.parent[first] && u.variable(slice) != nil && u.same(slice, laterSlice) && u.same(operand, laterOperand) &&
		!slices.ContainsFunc(u.mentions[u.variable(slice)], func(id *ast.Ident) bool { return id.Pos() > first.Pos() && u.isTarget(id) })
}

// usedAfter reports whether holder is used below statement, or in a loop around it.
func (u *unit) usedAfter(statement ast.Node, holder *types.Var) bool {
	from := statement
	for loop := u.enclosing(from, isLoop); loop != nil; loop = u.enclosing(loop, isLoop) {
		from = loop
	}
	return slices.ContainsFunc(u.mentions[holder], func(id *ast.Ident) bool { return id.Pos() >= from.Pos() && u.role(id) == uses })
}

func (u *unit) assigns(n ast.Node, v *types.Var) bool {
	return slices.ContainsFunc(u.mentions[v], func(id *ast.Ident) bool { return within(id, n) && u.isTarget(id) })
}

// succeeds reports whether n returns a nil error.
func (u *unit) succeeds(n ast.Node) bool {
	ret, ok := n.(*ast.ReturnStmt)
	if !ok || len(ret.Results) == 0 || !u.TypesInfo.Types[ret.Results[len(ret.Results)-1]].IsNil() {
		return false
	}
	var results *ast.FieldList
	switch f := u.function(n).(type) {
	case *ast.FuncDecl:
		results = f.Type.Results
	case *ast.FuncLit:
		results = f.Type.Results
	}
	return isError(u.TypesInfo.TypeOf(results.List[len(results.List)-1].Type))
}

// aboutFailure reports whether a condition looks at an error, or at a channel such as a context's.
func (u *unit) aboutFailure(condition ast.Node) bool {
	return contains(condition, func(n ast.Node) bool {
		e, ok := n.(ast.Expr)
		return ok && (isError(u.TypesInfo.TypeOf(e)) || underlying[*types.Chan](u.TypesInfo.TypeOf(e)))
	})
}

// aboutPeer reports whether a condition could tell that start names NoRank, and so does nothing.
func (u *unit) aboutPeer(condition ast.Node, start call) bool {
	if !start.startsMessage() || u.TypesInfo.Types[start.peer()].Value != nil {
		return false
	}
	return u.mentionsAny(condition, u.variables(start.peer())) || contains(condition, func(n ast.Node) bool {
		id, ok := n.(*ast.Ident)
		c, _ := u.engineCall(u.constantValue(u.variable(n)))
		return c.name == "Rank" || ok && (id.Name == "NoRank" || id.Name == "Rank") && inEngine(u.TypesInfo.Uses[id])
	})
}
