package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// Effects say what running some code may do, the functions that it calls included.
type effects uint8

const (
	works  effects = 1 << iota // computes for long enough to overlap with
	talks                      // communicates through the engine
	opaque                     // may do anything, such as end a request or synchronize
	shows                      // logs, reads the clock, or runs code of which only the arguments are known
	global                     // reaches memory through a package's variables
)

// shortLoop is the most rounds that are not worth overlapping.
const shortLoop = 16

func (u *unit) effects(node ast.Node) (e effects) {
	if loop, ok := u.parent[node].(*ast.RangeStmt); ok && node == loop.X && u.iterates(loop) {
		e |= opaque
	}
	for n := range ast.Preorder(node) {
		switch n := n.(type) {
		case *ast.GoStmt, *ast.SendStmt, *ast.SelectStmt:
			e |= opaque
		case *ast.UnaryExpr:
			if isReceive(n) {
				e |= opaque
			}
		case *ast.RangeStmt:
			if u.iterates(n) {
				e |= opaque
			}
			if !u.short(n.X) && u.computes(n.Body) {
				e |= works
			}
		case *ast.ForStmt:
			limit, _ := n.Cond.(*ast.BinaryExpr)
			if (limit == nil || limit.Op != token.LSS && limit.Op != token.LEQ || !u.short(limit.Y)) && u.computes(n.Body) {
				e |= works
			}
		case *ast.CallExpr:
			e |= u.callEffects(n)
		case *ast.Ident:
			if v := u.variable(n); v != nil && v.Kind() == types.PackageVar && (refers(v.Type()) || underlying[*types.Array](v.Type())) {
				e |= global
			}
		}
	}
	return e
}

// iterates reports whether a loop ranges over a function or a channel.
func (u *unit) iterates(loop *ast.RangeStmt) bool {
	t := u.TypesInfo.TypeOf(loop.X)
	return underlying[*types.Signature](t) || underlying[*types.Chan](t)
}

// short reports whether a loop's limit or operand is known to be small.
func (u *unit) short(e ast.Expr) bool {
	if literal, ok := e.(*ast.CompositeLit); ok {
		return len(literal.Elts) <= shortLoop
	}
	if array, ok := u.TypesInfo.TypeOf(e).Underlying().(*types.Array); ok {
		return array.Len() <= shortLoop
	}
	n, ok := u.bound(e, 0)
	return ok && n <= shortLoop
}

// computes reports whether a loop's body does more than log or communicate.
func (u *unit) computes(body *ast.BlockStmt) bool {
	if slices.ContainsFunc(u.engineCalls(body), func(c call) bool { return c.effects()&talks != 0 }) {
		return false
	}
	return contains(body, func(n ast.Node) bool {
		e, ok := n.(*ast.CallExpr)
		return is[*ast.AssignStmt](n) || is[*ast.IncDecStmt](n) || ok && is[*ast.ExprStmt](u.parent[e]) && u.callEffects(e)&shows == 0
	})
}

func (c call) effects() effects {
	switch {
	case c.ends():
		return talks | opaque
	case slices.Contains([]string{"Rank", "Size", "WorldRank", "Bytes", "View"}, c.name):
		return 0
	}
	return talks
}

func (u *unit) callEffects(e *ast.CallExpr) effects {
	if c, ok := u.engineCall(e); ok {
		return c.effects()
	}
	if u.builtin(e) == "close" {
		return opaque
	}
	if u.builtin(e) != "" || u.TypesInfo.Types[e.Fun].IsType() {
		return 0
	}
	f := typeutil.StaticCallee(u.TypesInfo, e)
	if f == nil || f.Pkg() == nil {
		return opaque
	}
	decl := u.bodies[f]
	if decl == nil {
		return u.importedEffects(f, e)
	}
	if _, ok := u.effectsOf[f]; !ok {
		u.effectsOf[f] = opaque // for a cycle of calls, whose other members are not known yet
		u.effectsOf[f] = u.effects(decl.Body)
	}
	if u.function(e) == decl {
		return works // it calls itself, which adds nothing else
	}
	return u.effectsOf[f]
}

func (u *unit) importedEffects(f *types.Func, e *ast.CallExpr) effects {
	path, name := f.Pkg().Path(), f.Name()
	plain := !slices.ContainsFunc(e.Args, func(arg ast.Expr) bool {
		return !is[*ast.FuncLit](arg) && !isData(u.TypesInfo.TypeOf(arg), map[types.Type]bool{})
	})
	receiver := f.Signature().Recv()
	switch {
	case path == "errors", path == "fmt" && hasPrefix(name, "Sprint", "Errorf"):
		return 0
	case path == "fmt" && hasPrefix(name, "Print", "Fprint"), path == "log" && hasPrefix(name, "Print"), path == "log/slog",
		path == "testing" && hasPrefix(name, "Log"), path == "time" && (receiver != nil || hasPrefix(name, "Now", "Since", "Until")):
		return shows
	case !plain:
		return opaque
	case path == "sort" && !hasPrefix(name, "Search"), path == "slices" && hasPrefix(name, "Sort"), hasPrefix(path, "crypto/", "hash/") && hasPrefix(name, "Sum", "Checksum"):
		return works
	case hasPrefix(path+"/", "math/", "cmp/", "slices/", "sort/", "maps/", "bytes/", "strings/", "strconv/", "encoding/binary/"):
		return 0
	case u.standard(path), f.Pkg() == u.Pkg, inEngine(f), importsEngine(f.Pkg()), receiver != nil && !isData(receiver.Type(), map[types.Type]bool{}):
		return opaque
	case slices.ContainsFunc(e.Args, func(arg ast.Expr) bool { return refers(u.TypesInfo.TypeOf(arg)) }):
		return works | shows | global // a numerical library, by the look of it
	}
	return opaque
}

func (u *unit) standard(path string) bool {
	top, _, _ := strings.Cut(path, "/")
	own, _, _ := strings.Cut(u.Pkg.Path(), "/")
	return !strings.Contains(top, ".") && top != own
}

// isData reports whether values of type t give no means to communicate, synchronize or call back.
func isData(t types.Type, seen map[types.Type]bool) bool {
	if seen[t] {
		return true
	}
	seen[t] = true
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return t.Kind() != types.UnsafePointer
	case *types.Chan:
		return false
	case interface{ Elem() types.Type }:
		return isData(t.Elem(), seen)
	case *types.Struct:
		for field := range t.Fields() {
			if hasPrefix(field.Pkg().Path()+"/", "sync/", "os/", enginePath+"/") || !isData(field.Type(), seen) {
				return false
			}
		}
		return true
	}
	return false
}

func isReceive(n ast.Node) bool {
	e, ok := n.(*ast.UnaryExpr)
	return ok && e.Op == token.ARROW
}
