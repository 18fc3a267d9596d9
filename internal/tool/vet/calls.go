package vet

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

const enginePath = "github.com/tryst/tryst/engine"

// A call is one of a function or method of package engine.
type call struct {
	*ast.CallExpr
	name string
}

// An operand is an argument whose elements a call reads or writes.
type operand struct {
	index  int
	writes bool
}

// operands lists the buffers that a call uses on every rank.
var operands = map[string][]operand{
	"Isend": {{3, false}}, "Issend": {{3, false}}, "Irecv": {{3, true}},
	"Send": {{4, false}}, "Ssend": {{4, false}}, "Recv": {{4, true}}, "RecvGrow": {{4, true}},
	"Sendrecv": {{4, false}, {7, true}},
	"Bcast":    {{3, false}}, "Reduce": {{3, false}}, "Allreduce": {{2, true}},
	"Gather": {{3, false}}, "Allgather": {{2, false}},
	"Ibcast": {{2, false}}, "Iallreduce": {{1, true}},
	"Scan": {{2, true}}, "Exscan": {{2, true}}, "ReduceScatter": {{2, true}},
	"Free": {{1, true}},
}

func (c call) starts() bool {
	return c.startsMessage() || c.name == "Ibarrier" || c.name == "Ibcast" || c.name == "Iallreduce"
}

func (c call) startsMessage() bool {
	return c.name == "Isend" || c.name == "Issend" || c.name == "Irecv"
}

func (c call) ends() bool {
	return slices.Contains([]string{"Wait", "Test", "Done", "WaitAll", "WaitAny"}, c.name)
}

// buffer and fills describe the operand of a call that starts a request, unless that is Ibarrier.
func (c call) buffer() ast.Expr { return c.buffers()[0] }
func (c call) fills() bool      { return operands[c.name][0].writes }

// peer is that of a call that starts a message.
func (c call) peer() ast.Expr { return c.Args[1] }

func (c call) buffers() (buffers []ast.Expr) {
	for _, o := range operands[c.name] {
		buffers = append(buffers, c.Args[o.index])
	}
	return buffers
}

func (u *unit) engineCall(n ast.Node) (call, bool) {
	e, ok := n.(*ast.CallExpr)
	if !ok {
		return call{}, false
	}
	f := typeutil.StaticCallee(u.TypesInfo, e)
	// In f(g()), the arguments cannot be told apart.
	if f == nil || !inEngine(f) || len(e.Args) < f.Signature().Params().Len() && !f.Signature().Variadic() {
		return call{}, false
	}
	return call{e, f.Name()}, true
}

func (u *unit) engineCalls(n ast.Node) (calls []call) {
	for n := range ast.Preorder(n) {
		if c, ok := u.engineCall(n); ok {
			calls = append(calls, c)
		}
	}
	return calls
}

// builtin returns the name of the built-in function that n calls, if it does.
func (u *unit) builtin(n ast.Node) string {
	if e, ok := n.(*ast.CallExpr); ok {
		if b, ok := typeutil.Callee(u.TypesInfo, e).(*types.Builtin); ok {
			return b.Name()
		}
	}
	return ""
}

// measures reports whether n is a call of len or cap, which look at no element.
func (u *unit) measures(n ast.Node) bool { return u.builtin(n) == "len" || u.builtin(n) == "cap" }

func inEngine(o types.Object) bool { return o != nil && o.Pkg() != nil && o.Pkg().Path() == enginePath }

func importsEngine(p *types.Package) bool {
	return slices.ContainsFunc(p.Imports(), func(p *types.Package) bool { return p.Path() == enginePath })
}

func isRequest(t types.Type) bool {
	return t != nil && types.Unalias(t).String() == enginePath+".Request"
}

func isComm(t types.Type) bool {
	return t != nil && types.Unalias(t).String() == "*"+enginePath+".Comm"
}

func isError(t types.Type) bool {
	return t != nil && types.Identical(t, types.Universe.Lookup("error").Type())
}

func underlying[T types.Type](t types.Type) bool {
	if t == nil {
		return false
	}
	_, ok := t.Underlying().(T)
	return ok
}
