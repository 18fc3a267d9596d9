package vet

import (
	"fmt"
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// bufferedBytes is the most that Send takes without waiting for the receiver.
const bufferedBytes = 8 << 10

// adviseBlocking suggests starting c, working, and then waiting.
func (u *unit) adviseBlocking(c call) {
	if c.name == "Send" && u.buffered(c.buffers()[0]) || u.underWay(c) {
		return
	}
	s, ok := u.stall(c, c.buffers())
	if !ok {
		return
	}
	text, pkg := u.source, u.qualifier(c)
	ctx, args := text(c.Args[0]), make([]string, len(c.Args))
	for i, arg := range c.Args {
		args[i] = text(arg)
	}
	name := u.requestName(c)
	var start, wait string
	if c.name == "Sendrecv" {
		start = fmt.Sprintf("recv, send := %sIrecv(%s, %s), %[1]sIsend(%[4]s)", pkg, args[1], strings.Join(args[5:], ", "), strings.Join(args[1:5], ", "))
		name = "recv, send"
	} else {
		// Explicit type arguments matter to the fix when the buffer's type does not give them.
		start = fmt.Sprintf("%s := %s(%s)", name, strings.Replace(text(c.Fun), pkg+c.name, pkg+"I"+strings.ToLower(c.name), 1), strings.Join(args[1:], ", "))
	}
	// Like the blocking call, and unlike Wait, WaitAll cancels the transfer if ctx ends.
	wait = fmt.Sprintf("%sWaitAll(%s, %s)", pkg, ctx, name)
	var fixes []analysis.SuggestedFix
	switch {
	case u.needsStatus(c) && c.name == "Sendrecv":
		wait = fmt.Sprintf("recv.Wait(%s) and send.Wait(%[1]s)", ctx)
	case u.needsStatus(c):
		wait = fmt.Sprintf("%s.Wait(%s)", name, ctx)
	case c.name != "Sendrecv":
		fixes = u.splitFix(s, start, wait)
	}
	u.Report(analysis.Diagnostic{
		Pos: c.Pos(), End: c.End(), SuggestedFixes: fixes,
		Message: fmt.Sprintf("%s blocks, but %s; to overlap them, write %s here and %s after line %d",
			c.name, u.describe(s), start, wait, u.line(s.end())),
	})
}

// adviseWait suggests moving c down, if nothing yet overlaps with its requests.
func (u *unit) adviseWait(c call) {
	starts := u.startsOf(c)
	// What follows a barrier relies on it in ways that no buffer shows.
	if len(starts) == 0 || slices.ContainsFunc(starts, func(start call) bool { return start.name == "Ibarrier" }) {
		return
	}
	var buffers []ast.Expr
	for _, start := range starts {
		buffers = append(buffers, start.buffers()...)
	}
	s, ok := u.stall(c, buffers)
	if !ok {
		return
	}
	before, _, _ := u.neighbours(s.statement)
	from := slices.IndexFunc(before, func(b ast.Stmt) bool { return within(starts[0], b) })
	if from < 0 || starts[len(starts)-1].Pos() > c.Pos() || slices.ContainsFunc(before[from:], u.mayWork) {
		return
	}
	u.Report(analysis.Diagnostic{
		Pos: c.Pos(), End: c.End(), SuggestedFixes: u.moveFix(s),
		Message: fmt.Sprintf("%s could come later: nothing overlaps with the %s on line %d, and %s; move %s after line %d",
			c.name, starts[0].name, u.line(starts[0].Pos()), u.describe(s), u.source(c.CallExpr), u.line(s.end())),
	})
}

// startsOf returns, in source order, the calls whose requests wait ends, if all are known.
func (u *unit) startsOf(wait call) (starts []call) {
	requests := wait.Args[1:]
	if method, ok := wait.Fun.(*ast.SelectorExpr); ok && wait.name == "Wait" {
		requests = []ast.Expr{method.X}
	}
	var holders []*types.Var
	for _, request := range requests {
		holders = append(holders, u.holder(request))
	}
	if slices.Contains(holders, nil) {
		return nil
	}
	for _, c := range u.engineCalls(u.function(wait.CallExpr)) {
		if target, _ := u.destination(c); c.starts() && target != nil && slices.Contains(holders, u.root(target)) {
			starts = append(starts, c)
		}
	}
	for _, holder := range holders {
		if slices.ContainsFunc(u.mentions[holder], u.storesUnknown) {
			return nil
		}
	}
	return starts
}

// storesUnknown reports whether a holder, at this mention, gets a request that was started elsewhere.
func (u *unit) storesUnknown(id *ast.Ident) bool {
	value := u.valueOf(u.widen(id))
	unknown := false
	if value != nil {
		ast.Inspect(value, func(n ast.Node) bool {
			e, ok := n.(ast.Expr)
			if c, _ := u.engineCall(n); !ok || c.starts() || u.TypesInfo.Types[e].IsType() {
				return false
			}
			spread, ok := e.(*ast.CallExpr)
			unknown = unknown || isRequest(u.TypesInfo.TypeOf(e)) || ok && (spread.Ellipsis.IsValid() || u.builtin(e) == "" && e == value)
			return true
		})
	}
	return unknown
}

// mayWork reports whether s may compute. Waiting for another request does not count.
func (u *unit) mayWork(s ast.Stmt) bool {
	return u.effects(s)&works != 0 || contains(s, func(n ast.Node) bool {
		e, ok := n.(*ast.CallExpr)
		_, engine := u.engineCall(n)
		return ok && !engine && u.callEffects(e)&opaque != 0 && !u.handlesFailure(e, s)
	})
}

func (u *unit) handlesFailure(n ast.Node, s ast.Stmt) bool {
	check, ok := s.(*ast.IfStmt)
	return ok && u.aboutFailure(check.Cond) && within(n, check.Body)
}

// underWay reports whether c comes after a start, or before a wait, with no other between:
// a request is pending, so the author has chosen what to overlap.
func (u *unit) underWay(c call) (pending bool) {
	for _, other := range u.engineCalls(u.function(c.CallExpr)) {
		switch {
		case !other.starts() && !other.ends():
		case other.Pos() > c.Pos():
			return pending || other.ends()
		default:
			pending = other.starts()
		}
	}
	return pending
}

// buffered reports whether buffer is part of an array that is small enough for Send not to wait.
func (u *unit) buffered(buffer ast.Expr) bool {
	base := u.region(buffer).base
	if base == nil {
		return false
	}
	if is[*ast.CompositeLit](u.constantValue(u.variable(base))) {
		return true
	}
	array, ok := u.TypesInfo.TypeOf(base).Underlying().(*types.Array)
	return ok && underlying[*types.Basic](array.Elem()) && u.TypesSizes.Sizeof(array) <= bufferedBytes
}

func (u *unit) needsStatus(c call) bool {
	targets, _ := assignment(u.parent[c.CallExpr])
	return len(targets) == 2 && !isBlank(targets[0])
}

func (u *unit) describe(s stall) string {
	var names []string
	for _, buffer := range s.buffers {
		if name := types.ExprString(buffer); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	lines := fmt.Sprintf("line %d", u.line(s.end()))
	if first := u.line(s.work[0].Pos()); first < u.line(s.end()) {
		lines = fmt.Sprintf("lines %d to %d", first, u.line(s.end()))
	}
	doubt := ""
	if !s.private {
		doubt = " (unless another variable shares that memory)"
	}
	return fmt.Sprintf("the work on %s does not touch %s%s", lines, strings.Join(names, " or "), doubt)
}
