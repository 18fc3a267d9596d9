package vet

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

// A program is a unit with what every replay of it needs to know.
type program struct {
	*unit
	changes   map[*types.Var]int // how often each variable or field is assigned after its declaration
	addressed map[*types.Var]bool
	used      map[*types.Func]bool
	talking   map[ast.Node]bool
	converts  bool // it turns other data into bytes, or back
}

func newProgram(u *unit) *program {
	p := &program{u, map[*types.Var]int{}, map[*types.Var]bool{}, map[*types.Func]bool{}, map[ast.Node]bool{}, false}
	for _, file := range u.Files {
		for n := range ast.Preorder(file) {
			p.index(n)
		}
	}
	return p
}

func (p *program) index(n ast.Node) {
	if star, ok := n.(*ast.StarExpr); ok && p.isTarget(star) {
		p.changeFields(p.TypesInfo.TypeOf(star))
	}
	id, ok := n.(*ast.Ident)
	if !ok {
		return
	}
	switch o := p.TypesInfo.Uses[id].(type) {
	case *types.Func:
		p.used[o.Origin()] = true
		p.converts = p.converts || inEngine(o) && (o.Name() == "Bytes" || o.Name() == "View")
	case *types.PkgName:
		p.converts = p.converts || o.Imported().Path() == "unsafe" || o.Imported().Path() == "encoding/binary"
	case *types.Var:
		var e ast.Expr = id
		if selector, ok := p.parent[id].(*ast.SelectorExpr); ok && selector.Sel == id {
			e = selector
		}
		if p.isTarget(e) {
			p.changes[o.Origin()]++
		}
		// A method of a number or a slice may take its address.
		_, selected := p.parent[e].(*ast.SelectorExpr)
		if isAddress(p.parent[e]) || selected && (underlying[*types.Basic](o.Type()) || underlying[*types.Slice](o.Type())) {
			p.addressed[o.Origin()] = true
		}
	}
}

func (p *program) changeFields(t types.Type) {
	if s, ok := t.Underlying().(*types.Struct); ok {
		for field := range s.Fields() {
			p.changes[field.Origin()]++
			p.changeFields(field.Type())
		}
	}
}

// followed reports whether a replay sees every change of a variable or a field.
func (p *program) followed(v *types.Var) bool {
	switch {
	case p.addressed[v], v.Pkg() != p.Pkg:
		return false
	case v.IsField():
		// Decoders write exported fields by reflection, but they make no communicators.
		return p.changes[v] == 0 && (!v.Exported() || isComm(v.Type()))
	case v.Kind() == types.PackageVar:
		return p.changes[v] == 0 && (!v.Exported() || p.Pkg.Name() == "main") || p.changes[v] == 1 && p.initial(v) == nil
	}
	ids := p.mentions[v]
	return p.changes[v] == 0 || !slices.ContainsFunc(ids, func(id *ast.Ident) bool { return p.function(id) != p.function(ids[0]) })
}

// initial returns what a variable of the package is declared with, if anything.
func (p *program) initial(v *types.Var) ast.Expr {
	for _, id := range p.mentions[v] {
		if id.Pos() == v.Pos() {
			return p.valueOf(id)
		}
	}
	return nil
}

// talks reports whether running n may communicate.
func (p *program) talks(n ast.Node) bool {
	if talks, ok := p.talking[n]; ok {
		return talks
	}
	p.talking[n] = true // for a cycle of calls
	p.talking[n] = contains(n, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.Ident:
			f, ok := p.TypesInfo.Uses[n].(*types.Func)
			return ok && p.bodies[f.Origin()] != nil && p.talks(p.bodies[f.Origin()].Body)
		case *ast.CallExpr:
			if c, ok := p.engineCall(n); ok {
				return c.effects()&talks != 0
			}
			return p.bodies[typeutil.StaticCallee(p.TypesInfo, n)] == nil && p.hides(n)
		}
		return false
	})
	return p.talking[n]
}

// hides reports whether a call whose function a replay cannot enter may communicate.
func (p *program) hides(e *ast.CallExpr) bool {
	if p.builtin(e) != "" || p.TypesInfo.Types[e.Fun].IsType() {
		return false
	}
	f, ok := typeutil.Callee(p.TypesInfo, e).(*types.Func)
	switch {
	case !ok:
		return p.TypesInfo.TypeOf(e.Fun).String() != "context.CancelFunc"
	case f.Pkg() == nil || p.standard(f.Pkg().Path()):
		return false
	}
	return typeutil.StaticCallee(p.TypesInfo, e) == nil || inEngine(f) || p.imports.talkers[f.Pkg()] || f.Pkg() == p.Pkg
}

// An entry is a function that all ranks are taken to run.
type entry struct {
	*closure
	// open says that other packages call it, which may have the other side of its messages.
	open bool
}

// entries returns the functions that are given to Run, and those that nothing in the package
// refers to, such as main. A function with callers is judged as a part of them.
func (p *program) entries() (found []entry) {
	for _, file := range p.Files {
		for n := range ast.Preorder(file) {
			switch n := n.(type) {
			case *ast.FuncDecl:
				if f, ok := p.TypesInfo.Defs[n.Name].(*types.Func); ok && n.Body != nil && !p.used[f] {
					found = append(found, entry{p.declared(f), n.Recv != nil || f.Exported() && p.Pkg.Name() != "main"})
				}
			case *ast.CallExpr:
				if body := p.jobOf(n); body != nil {
					found = append(found, entry{closure: body})
				}
			}
		}
	}
	return slices.DeleteFunc(found, func(e entry) bool { return !p.talks(e.body) })
}

// startsJob reports whether e calls engine.Run or enginetest.Run.
func (p *program) startsJob(e *ast.CallExpr) bool {
	f := typeutil.StaticCallee(p.TypesInfo, e)
	return f != nil && f.Name() == "Run" && (inEngine(f) || f.Pkg().Path() == enginePath+"/enginetest")
}

// jobOf returns the function that e has every rank run, if it is known.
func (p *program) jobOf(e *ast.CallExpr) *closure {
	if !p.startsJob(e) {
		return nil
	}
	for _, arg := range e.Args {
		switch arg := arg.(type) {
		case *ast.FuncLit:
			return p.literal(arg, nil)
		case *ast.Ident:
			if f, ok := p.TypesInfo.Uses[arg].(*types.Func); ok {
				return p.declared(f)
			}
		}
	}
	return nil
}

func (p *program) declared(f *types.Func) *closure {
	decl := p.bodies[f.Origin()]
	if decl == nil {
		return nil
	}
	return &closure{decl, f.Origin().Signature(), decl.Body, map[*types.Var]value{}}
}

func (p *program) literal(f *ast.FuncLit, variables map[*types.Var]value) *closure {
	signature, _ := p.TypesInfo.TypeOf(f).(*types.Signature)
	return &closure{f, signature, f.Body, variables}
}
