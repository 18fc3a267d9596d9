package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// checkSharedReceive reports an Irecv into the buffer of another, in the two cases that checkBuffer
// cannot see: both are in one statement, or they are rounds of a loop that leaves out one peer.
func (u *unit) checkSharedReceive(c call) bool {
	buffer := u.region(c.buffer())
	if buffer.base == nil || u.empty(buffer) {
		return false
	}
	const advice = "give each pending receive a buffer of its own"
	for _, other := range u.engineCalls(u.parent[c.CallExpr]) {
		// Of two neighbours at an edge one may be NoRank, but hardly by design with one buffer.
		if other.name == "Irecv" && other.Pos() < c.Pos() && u.parent[other.CallExpr] == u.parent[c.CallExpr] && u.overlap(buffer, u.region(other.buffer())) {
			u.ReportRangef(c, "%s is already the buffer of the Irecv on line %d; %s", types.ExprString(c.buffer()), u.line(other.Pos()), advice)
			return true
		}
	}
	if u.receivesInEveryRound(c, buffer) {
		u.ReportRangef(c, "%s is still the buffer of the Irecv of the loop's previous round; %s", types.ExprString(c.buffer()), advice)
		return true
	}
	return false
}

func (u *unit) receivesInEveryRound(c call, buffer region) bool {
	target, statement := u.destination(c)
	loop := u.enclosing(c.CallExpr, isLoop)
	if target == nil || loop == nil || u.function(loop) != u.function(c.CallExpr) {
		return false
	}
	holder := u.holder(target)
	if holder == nil || u.mayEnd(loop, holder) || u.rebinds(loop, buffer, u.variables(c.buffer())) {
		return false
	}
	// skips reports whether s compares the peer, which the loop counts, with something else.
	skips := func(s ast.Node, op token.Token) bool {
		check, ok := s.(*ast.IfStmt)
		if !ok || check.Else != nil {
			return false
		}
		test, ok := check.Cond.(*ast.BinaryExpr)
		peer := u.variable(c.peer())
		return ok && test.Op == op && peer != nil && peer.Pos() > loop.Pos() && (u.variable(test.X) == peer || u.variable(test.Y) == peer) &&
			!contains(test, func(n ast.Node) bool { id, ok := n.(*ast.Ident); return ok && id.Name == "NoRank" })
	}
	if around := u.parent[u.parent[statement]]; skips(around, token.NEQ) && !u.leaves(around.(ast.Stmt)) {
		statement = around
	}
	before, after, _ := u.neighbours(statement)
	return u.parent[u.parent[statement]] == loop && !slices.ContainsFunc(slices.Concat(before, after), func(s ast.Stmt) bool {
		return u.diverts(s) && !skips(s, token.EQL)
	})
}
