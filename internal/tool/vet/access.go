package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// An access is a read or write of elements that surely happens when its node runs.
type access struct {
	ast.Node
	region
	writes bool
}

func (u *unit) accesses(step ast.Node) (found []access) {
	if loop, ok := u.parent[step].(*ast.RangeStmt); ok && step == loop.X && !isBlank(loop.Value) {
		found = append(found, access{step, u.region(loop.X).only(first), false})
	}
	ast.Inspect(step, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncLit:
			return false
		case *ast.BinaryExpr:
			if isShortCircuit(n) {
				found = append(found, u.accesses(n.X)...)
				return false
			}
		case *ast.AssignStmt:
			for _, target := range n.Lhs {
				if n.Tok == token.ASSIGN && underlying[*types.Array](u.TypesInfo.TypeOf(target)) {
					found = append(found, access{target, u.region(target), true})
				}
			}
		case *ast.IndexExpr:
			found = append(found, u.elementAccess(n)...)
		case *ast.CallExpr:
			found = append(found, u.callAccesses(n)...)
			return !u.measures(n)
		}
		return true
	})
	return found
}

func (u *unit) elementAccess(element *ast.IndexExpr) []access {
	// Elements may be structs or arrays, by way of engine.Bytes.
	e := u.widen(element)
	for is[*ast.SelectorExpr](u.parent[e]) {
		e = u.widen(u.parent[e].(ast.Expr))
	}
	if target := u.targetOf(e); isAddress(u.parent[e]) || target != nil && isBlank(target) { // _ = buf[n] checks bounds
		return nil
	}
	if t := u.TypesInfo.TypeOf(e); !u.isTarget(e) && !underlying[*types.Basic](t) && !isTypeParameter(t) {
		return nil
	}
	return []access{{element, u.slice(element.X, element.Index, nil).only(first), u.isTarget(e)}}
}

func (u *unit) callAccesses(e *ast.CallExpr) (found []access) {
	add := func(i int, x extent, writes bool) {
		if i < len(e.Args) {
			found = append(found, access{e, u.region(e.Args[i]).only(x), writes})
		}
	}
	if c, ok := u.engineCall(e); ok {
		for _, o := range operands[c.name] {
			add(o.index, all, o.writes)
		}
		return found
	}
	switch u.builtin(e) {
	case "clear":
		add(0, all, true)
	case "copy":
		add(0, first, true)
		add(1, first, false)
	case "append":
		if r := u.region(e.Args[0]); r.base != nil && r.lo == nil && u.empty(r) && len(e.Args) > 1 {
			found = append(found, access{e, region{base: r.base, extent: first}, true})
		}
		if e.Ellipsis.IsValid() {
			add(1, all, false)
		}
	}
	if t := u.TypesInfo.Types[e.Fun]; t.IsType() && underlying[*types.Basic](t.Type) {
		add(0, all, false) // string(buf)
	}
	if f := typeutil.StaticCallee(u.TypesInfo, e); f != nil {
		for i, arg := range e.Args {
			if underlying[*types.Slice](u.TypesInfo.TypeOf(arg)) {
				if reads, writes := u.parameterUse(f, i, e); reads || writes {
					add(i, u.extentOfUse(f, arg), writes)
				}
			}
		}
	}
	return found
}

// extentOfUse says which elements of arg are used by f, which surely uses some. A slice of a named type may print itself.
func (u *unit) extentOfUse(f *types.Func, arg ast.Expr) extent {
	_, plain := u.TypesInfo.TypeOf(arg).(*types.Slice)
	if path := f.Pkg().Path(); plain && (path == "fmt" || path == "log") {
		return all
	}
	return some
}

// parameterUse reports what f surely does with the elements of argument i of e.
func (u *unit) parameterUse(f *types.Func, i int, e *ast.CallExpr) (reads, writes bool) {
	decl := u.bodies[f]
	if decl == nil {
		return libraryUse(f, i)
	}
	parameters := f.Signature().Params()
	if len(e.Args) != parameters.Len() || f.Signature().Variadic() && !e.Ellipsis.IsValid() {
		return false, false
	}
	v := parameters.At(i)
	if u.following[v] || len(u.mentions[v]) == 0 {
		return false, false
	}
	u.following[v] = true
	defer delete(u.following, v)
	buffer := region{base: u.mentions[v][0]}
	walk{unit: u, visit: func(n ast.Node, doubtful bool) bool {
		if !doubtful && !is[*ast.DeferStmt](n) && !is[*ast.GoStmt](n) {
			for _, a := range u.accesses(n) {
				if u.overlap(buffer, a.region) {
					reads, writes = true, writes || a.writes
				}
			}
		}
		return u.assigns(n, v)
	}}.list(decl.Body.List, unconditional)
	return reads, writes
}

// libraryUse is parameterUse for the standard library's common functions.
func libraryUse(f *types.Func, i int) (reads, writes bool) {
	if f.Pkg() == nil {
		return false, false
	}
	switch name := f.Name(); f.Pkg().Path() {
	case "slices":
		return hasPrefix(name, "Clone", "Max", "Min", "Equal", "Contains", "Index"), name == "Sort" || name == "SortFunc" || name == "Reverse"
	case "sort":
		return false, name == "Ints" || name == "Float64s" || name == "Slice"
	case "encoding/binary":
		return hasPrefix(name, "Uint"), hasPrefix(name, "Put")
	case "io":
		return false, name == "ReadFull"
	case "os", "bufio", "bytes", "crypto/rand", "math/rand":
		return name == "Write" || name == "WriteFile" || name == "Equal", name == "Read" && i == 0
	case "fmt", "log":
		return name == "Print" || name == "Println", false // Printf may take only a type or an address
	}
	return false, false
}

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

func isTypeParameter(t types.Type) bool {
	_, ok := t.(*types.TypeParam)
	return ok
}
