package compat

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const module = "github.com/tryst/tryst/"

var public = []string{module + "engine", module + "engine/enginetest", module + "engine/netconn"}

func TestAPI(t *testing.T) {
	dependOn(t, "engine", "engine/enginetest", "engine/netconn", "internal/core")
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedTypes}, public...)
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("cannot load the packages: %v", err)
	}
	var lines []string
	for _, p := range loaded {
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				lines = append(lines, describe(object)...)
			}
		}
	}
	for _, line := range lines {
		if strings.Contains(line, module) {
			t.Errorf("this offers a type of the engine's parts, which could then never change:\n%s", line)
		}
	}
	checkListing(t, "api.txt", lines)
}

// describe returns a line for each thing about object that a program can rely on.
func describe(object types.Object) []string {
	name := object.Pkg().Name() + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, spell(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{name + " var " + spell(object.Type())}
	case *types.Func:
		return []string{name + " " + spell(object.Type())}
	}

	// An alias, or a type defined as another, offers all that the other exports.
	named := types.Unalias(object.Type()).(*types.Named)
	head := name + " type" + typeParameters(named.TypeParams()) + " "
	var lines []string
	if s, ok := named.Underlying().(*types.Struct); ok {
		lines = append(fields(name, s), head+"struct")
	} else {
		lines = append(lines, head+spell(named.Underlying()))
	}
	if !types.IsInterface(named) && types.Comparable(named) {
		lines = append(lines, name+" is comparable")
	}
	onValues := types.NewMethodSet(named)
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if m := method.Obj(); m.Exported() {
			receiver := "pointer"
			if onValues.Lookup(m.Pkg(), m.Name()) != nil {
				receiver = "value"
			}
			lines = append(lines, fmt.Sprintf("%s.%s %s method %s", name, m.Name(), receiver, spell(m.Type())))
		}
	}
	return lines
}

// fields includes those that embedding promotes.
func fields(owner string, s *types.Struct) (lines []string) {
	for field := range s.Fields() {
		if field.Exported() {
			lines = append(lines, fmt.Sprintf("%s.%s field %s", owner, field.Name(), spell(field.Type())))
		}
		inner := field.Type().Underlying()
		if pointer, ok := inner.(*types.Pointer); ok {
			inner = pointer.Elem().Underlying()
		}
		if inner, ok := inner.(*types.Struct); ok && field.Embedded() {
			lines = append(lines, fields(owner, inner)...)
		}
	}
	return lines
}

// spell leaves out the names of parameters, which may change. It gives the engine's parts their whole paths.
func spell(t types.Type) string {
	f, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, func(p *types.Package) string {
			if slices.Contains(public, p.Path()) {
				return p.Name()
			}
			return p.Path()
		})
	}
	parameters, results := spellAll(f.Params()), spellAll(f.Results())
	if last := len(parameters) - 1; f.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	result := strings.Join(results, ", ")
	if len(results) > 1 {
		result = "(" + result + ")"
	}
	return strings.TrimSpace(fmt.Sprintf("func%s(%s) %s", typeParameters(f.TypeParams()), strings.Join(parameters, ", "), result))
}

func spellAll(tuple *types.Tuple) (all []string) {
	for v := range tuple.Variables() {
		all = append(all, spell(v.Type()))
	}
	return all
}

func typeParameters(list *types.TypeParamList) string {
	var all []string
	for p := range list.TypeParams() {
		all = append(all, spell(p)+" "+spell(p.Constraint()))
	}
	if all == nil {
		return ""
	}
	return "[" + strings.Join(all, ", ") + "]"
}
