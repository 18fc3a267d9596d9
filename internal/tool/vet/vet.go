// Package vet holds the analyzers of tryst vet. Where the source leaves doubt they say nothing.
//
// Requests, Lifetimes and Overlap walk one function at a time (walk.go). Ranks replays a program
// once for each rank (replay.go), and compares the calls that the ranks make (ranks.go).
//
// It is a part of the command, not API.
package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
)

// All lists the analyzers.
var All = []*analysis.Analyzer{Requests, Lifetimes, Ranks, Overlap}

// Requests finds mistakes in the use of the calls that return a Request.
var Requests = &analysis.Analyzer{
	Name:     "requests",
	Doc:      "report requests that are dropped or waited for twice, and buffers that are used before their Wait",
	Requires: []*analysis.Analyzer{summaries},
	Run: eachCall(func(u *unit, c call) {
		switch {
		case c.starts():
			u.checkDropped(c)
			if c.name != "Irecv" || !u.checkSharedReceive(c) {
				u.checkBuffer(c)
			}
		case c.name == "Wait" || c.name == "WaitAll":
			u.checkTwice(c)
		}
	}),
}

// Lifetimes finds what is used too long, or never given back.
var Lifetimes = &analysis.Analyzer{
	Name:     "lifetimes",
	Doc:      "report buffers that are used after Free, and an Init without a Close",
	Requires: []*analysis.Analyzer{summaries},
	Run: eachCall(func(u *unit, c call) {
		switch c.name {
		case "Free":
			u.checkFreed(c)
		case "Init":
			u.checkClosed(c)
		}
	}),
}

// Ranks finds calls of different ranks that do not fit together.
var Ranks = &analysis.Analyzer{
	Name:     "ranks",
	Doc:      "report collectives that only some ranks reach, sends that wait for each other, and tags or element types that cannot match",
	Requires: []*analysis.Analyzer{summaries},
	Run:      eachUnit(checkRanks),
}

// Overlap finds computation that could run during a transfer.
var Overlap = &analysis.Analyzer{
	Name:     "overlap",
	Doc:      "report blocking calls and Waits that keep independent work from overlapping a transfer",
	Requires: []*analysis.Analyzer{summaries},
	Run: eachCall(func(u *unit, c call) {
		switch c.name {
		case "Send", "Ssend", "Recv", "Sendrecv":
			u.adviseBlocking(c)
		case "Wait", "WaitAll":
			u.adviseWait(c)
		}
	}),
}

// A unit is a package under analysis, indexed.
type unit struct {
	*analysis.Pass
	parent   map[ast.Node]ast.Node
	mentions map[*types.Var][]*ast.Ident // in source order, the declaration included
	bodies   map[*types.Func]*ast.FuncDecl

	imports       imports
	fieldMentions map[*types.Var][]*ast.Ident // of the fields that are communicators

	effectsOf map[*types.Func]effects
	following map[*types.Var]bool // parameters being followed, to end recursion
	fixes     map[ast.Node]int    // requests that fixes have named, by function
}

// eachUnit runs check on the packages that import the engine.
func eachUnit(check func(*unit)) func(*analysis.Pass) (any, error) {
	return func(pass *analysis.Pass) (any, error) {
		if importsEngine(pass.Pkg) {
			check(newUnit(pass, pass.ResultOf[summaries].(imports)))
		}
		return nil, nil
	}
}

// eachCall runs check on the calls of package engine.
func eachCall(check func(*unit, call)) func(*analysis.Pass) (any, error) {
	return eachUnit(func(u *unit) {
		for _, file := range u.Files {
			for _, c := range u.engineCalls(file) {
				// The checks take statements to run in the order written.
				if f := u.function(c.CallExpr); f != nil && !contains(f, isGoto) {
					check(u, c)
				}
			}
		}
	})
}

func newUnit(pass *analysis.Pass, known imports) *unit {
	u := &unit{
		Pass:          pass,
		imports:       known,
		fieldMentions: map[*types.Var][]*ast.Ident{},
		parent:        map[ast.Node]ast.Node{},
		mentions:      map[*types.Var][]*ast.Ident{},
		bodies:        map[*types.Func]*ast.FuncDecl{},
		effectsOf:     map[*types.Func]effects{},
		following:     map[*types.Var]bool{},
		fixes:         map[ast.Node]int{},
	}
	for _, file := range pass.Files {
		ast.PreorderStack(file, nil, func(n ast.Node, stack []ast.Node) bool {
			if len(stack) > 0 {
				u.parent[n] = stack[len(stack)-1]
			}
			switch n := n.(type) {
			case *ast.Ident:
				if v := u.variable(n); v != nil {
					u.mentions[v] = append(u.mentions[v], n)
				} else if field, ok := u.TypesInfo.Uses[n].(*types.Var); ok && isComm(field.Type()) {
					u.fieldMentions[field.Origin()] = append(u.fieldMentions[field.Origin()], n)
				}
			case *ast.FuncDecl:
				if f, ok := u.TypesInfo.Defs[n.Name].(*types.Func); ok && n.Body != nil {
					u.bodies[f] = n
				}
			}
			return true
		})
	}
	return u
}

// function returns the innermost function or function literal around n, if any.
func (u *unit) function(n ast.Node) ast.Node {
	return u.enclosing(n, func(n ast.Node) bool { return is[*ast.FuncDecl](n) || is[*ast.FuncLit](n) })
}

func (u *unit) enclosing(n ast.Node, match func(ast.Node) bool) ast.Node {
	for n = u.parent[n]; n != nil && !match(n); {
		n = u.parent[n]
	}
	return n
}

// neighbours returns the statements before and after n in its block or clause, and
// whether n is directly in one.
func (u *unit) neighbours(n ast.Node) (before, after []ast.Stmt, ok bool) {
	list := statements(u.parent[n])
	i := slices.IndexFunc(list, func(s ast.Stmt) bool { return s == n })
	if i < 0 {
		return nil, nil, false
	}
	return list[:i], list[i+1:], true
}

func (u *unit) line(pos token.Pos) int { return u.Fset.Position(pos).Line }

func statements(n ast.Node) []ast.Stmt {
	switch n := n.(type) {
	case *ast.BlockStmt:
		return n.List
	case *ast.CaseClause:
		return n.Body
	case *ast.CommClause:
		return n.Body
	}
	return nil
}

func contains(n ast.Node, match func(ast.Node) bool) bool {
	for n := range ast.Preorder(n) {
		if match(n) {
			return true
		}
	}
	return false
}

func within(n, outer ast.Node) bool { return outer.Pos() <= n.Pos() && n.End() <= outer.End() }

func is[T ast.Node](n ast.Node) bool {
	_, ok := n.(T)
	return ok
}

func isLoop(n ast.Node) bool { return is[*ast.ForStmt](n) || is[*ast.RangeStmt](n) }

func isGoto(n ast.Node) bool {
	branch, ok := n.(*ast.BranchStmt)
	return ok && branch.Tok == token.GOTO
}

// isBlank reports whether e is absent or _.
func isBlank(e ast.Expr) bool {
	id, ok := e.(*ast.Ident)
	return e == nil || ok && id.Name == "_"
}
