package vet

import (
	"go/ast"
	"go/types"
	"reflect"
	"slices"

	"golang.org/x/tools/go/analysis"
)

// summaries tells the importers of a package what its functions do with communicators.
var summaries = &analysis.Analyzer{
	Name:       "summaries",
	Doc:        "describe what exported functions do with communicators",
	FactTypes:  []analysis.Fact{new(summary), new(talker)},
	ResultType: reflect.TypeFor[imports](),
	Run:        summarize,
}

// A summary is what is sure of an exported function.
type summary struct {
	// LeavesOpen has the indices of the parameters that are communicators which its package never closes.
	LeavesOpen []int
	// Plain says that its package has only the communicators that it is given.
	Plain bool
	// Collective, unless empty, is one that every caller makes on such a communicator.
	Collective string
}

// A talker is a package that imports the engine, itself or through others.
type talker struct {
	// ClosesFields says that it, or one that it imports, may close a communicator in another package's struct.
	ClosesFields bool
}

func (*summary) AFact() {}
func (*talker) AFact()  {}

// imports is what is known of other packages.
type imports struct {
	summaries    map[types.Object]summary
	talkers      map[*types.Package]bool
	closesFields bool // one of them does, or the package itself
}

func summarize(pass *analysis.Pass) (any, error) {
	known := imports{summaries: map[types.Object]summary{}, talkers: map[*types.Package]bool{}}
	for _, f := range pass.AllObjectFacts() {
		known.summaries[f.Object] = *f.Fact.(*summary)
	}
	for _, f := range pass.AllPackageFacts() {
		known.talkers[f.Package] = true
		known.closesFields = known.closesFields || f.Fact.(*talker).ClosesFields
	}
	if !importsEngine(pass.Pkg) {
		if len(known.talkers) > 0 {
			pass.ExportPackageFact(&talker{known.closesFields})
		}
		return known, nil
	}
	u := newUnit(pass, known)
	for field := range u.fieldMentions {
		if field.Pkg() != u.Pkg && len(u.closers(field, map[*types.Var]bool{})) > 0 {
			known.closesFields = true
		}
	}
	pass.ExportPackageFact(&talker{known.closesFields})
	plain := u.plain()
	for f, decl := range u.bodies {
		if !f.Exported() {
			continue
		}
		s := summary{Plain: plain}
		for i, v := range slices.Collect(f.Signature().Params().Variables()) {
			if isComm(v.Type()) && len(u.closers(v, map[*types.Var]bool{})) == 0 {
				s.LeavesOpen = append(s.LeavesOpen, i)
			}
		}
		if plain {
			s.Collective = u.firstCollective(decl.Body)
		}
		pass.ExportObjectFact(f, &s)
	}
	return known, nil
}

// plain reports whether the package makes no communicator, and has none that can be replaced.
func (u *unit) plain() bool {
	for _, o := range u.TypesInfo.Uses {
		switch o := o.(type) {
		case *types.Func:
			for result := range o.Signature().Results().Variables() {
				if o.Pkg() != u.Pkg && isComm(result.Type()) {
					return false
				}
			}
		case *types.Var:
			if isComm(o.Type()) && (o.Kind() == types.PackageVar || o.Pkg() != u.Pkg) {
				return false
			}
		}
	}
	for _, ids := range u.fieldMentions {
		if slices.ContainsFunc(ids, func(id *ast.Ident) bool { e, ok := u.parent[id].(*ast.SelectorExpr); return ok && u.isTarget(e) }) {
			return false
		}
	}
	return !u.exportsComm()
}

// firstCollective returns the name of the first collective that a run without errors is sure to make.
func (u *unit) firstCollective(body *ast.BlockStmt) string {
	for _, s := range body.List {
		always := s
		if check, ok := s.(*ast.IfStmt); ok && check.Init != nil {
			always = check.Init
		}
		if is[*ast.AssignStmt](always) || is[*ast.ExprStmt](always) || is[*ast.ReturnStmt](always) {
			for _, c := range u.engineCalls(always) {
				if slices.Contains(collectives, c.name) && u.function(c.CallExpr) == u.function(s) && !contains(always, isShortCircuit) {
					return c.name
				}
			}
		}
		if u.diverts(s) {
			break
		}
	}
	return ""
}
