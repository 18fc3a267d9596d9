package vet

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/printer"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// splitFix puts start in the place of a blocking call, and wait with the call's check after the work.
func (u *unit) splitFix(s stall, start, wait string) []analysis.SuggestedFix {
	check, ok := u.movable(s)
	if !ok {
		return nil
	}
	init := check.Init.(*ast.AssignStmt)
	head := fmt.Sprintf("if %s %s %s", u.source(init.Lhs[len(init.Lhs)-1]), init.Tok, wait)
	return u.fix(s, "Overlap the transfer with the work below", start, head, init.End())
}

// moveFix puts a Wait and its check after the work.
func (u *unit) moveFix(s stall) []analysis.SuggestedFix {
	if _, ok := u.movable(s); !ok {
		return nil
	}
	return u.fix(s, "Wait after the work below", "", "", s.statement.Pos())
}

// movable reports whether s's statement is `if err := ...; err != nil { ...; return }`, and
// means the same after the work as before it.
func (u *unit) movable(s stall) (*ast.IfStmt, bool) {
	check, ok := s.statement.(*ast.IfStmt)
	if !ok || !s.private || u.parent[s.CallExpr] != check.Init || !is[*ast.AssignStmt](check.Init) || !is[*ast.Ident](s.Args[0]) {
		return nil, false
	}
	if body := check.Body.List; len(body) == 0 || !u.returns(body[len(body)-1]) {
		return nil, false
	}
	// Names are compared, not variables, since the work may also declare one anew.
	moved := []string{u.source(s.Args[0]), strings.TrimSuffix(u.qualifier(s.call), ".")}
	for n := range ast.Preorder(check.Body) {
		if id, ok := n.(*ast.Ident); ok {
			moved = append(moved, id.Name)
		}
	}
	if ret, ok := check.Body.List[len(check.Body.List)-1].(*ast.ReturnStmt); ok && ret.Results == nil {
		for _, v := range u.variables(u.function(check)) {
			if v.Kind() == types.ResultVar {
				moved = append(moved, v.Name())
			}
		}
	}
	return check, !slices.ContainsFunc(s.work, func(w ast.Stmt) bool {
		return u.effects(w)&shows != 0 || contains(w, func(n ast.Node) bool {
			id, ok := n.(*ast.Ident)
			return ok && !isBlank(id) && (u.variable(id) != nil || u.TypesInfo.Defs[id] != nil) && slices.Contains(moved, id.Name)
		})
	})
}

// fix replaces s's statement, and adds a line after the work: head, and the statement's text from tail on.
func (u *unit) fix(s stall, message, replacement, head string, tail token.Pos) []analysis.SuggestedFix {
	file := u.Fset.File(s.Pos())
	text, err := u.ReadFile(file.Name())
	if err != nil {
		return nil
	}
	// A comment stays on its line.
	rest, _, _ := bytes.Cut(text[file.Offset(s.end()):], []byte("\n"))
	if trimmed := bytes.TrimSpace(rest); len(trimmed) > 0 && !bytes.HasPrefix(trimmed, []byte("//")) {
		return nil
	}
	from, to, after := s.statement.Pos(), s.statement.End(), s.end()+token.Pos(len(rest))
	if replacement == "" {
		to += token.Pos(len(text[file.Offset(to):]) - len(bytes.TrimLeft(text[file.Offset(to):], " \t\r\n")))
	}
	return []analysis.SuggestedFix{{Message: message, TextEdits: []analysis.TextEdit{
		{Pos: from, End: to, NewText: []byte(replacement)},
		{Pos: after, End: after, NewText: fmt.Appendf(nil, "\n%s%s", head, text[file.Offset(tail):file.Offset(s.statement.End())])},
	}}}
}

// requestName returns a name that c's function does not use, nor an earlier fix in it.
func (u *unit) requestName(c call) string {
	f := u.function(c.CallExpr)
	for {
		u.fixes[f]++
		name := "req"
		if u.fixes[f] > 1 {
			name = fmt.Sprint(name, u.fixes[f])
		}
		if !contains(f, func(n ast.Node) bool { id, ok := n.(*ast.Ident); return ok && id.Name == name }) {
			return name
		}
	}
}

// qualifier returns what c's file writes before the names of package engine.
func (u *unit) qualifier(c call) string {
	fun := ast.Unparen(c.Fun)
	if instance, ok := fun.(*ast.IndexExpr); ok {
		fun = instance.X
	}
	if qualified, ok := fun.(*ast.SelectorExpr); ok {
		return u.source(qualified.X) + "."
	}
	return ""
}

// source returns the text of e.
func (u *unit) source(e ast.Expr) string {
	var text strings.Builder
	_ = printer.Fprint(&text, token.NewFileSet(), e) // it fails only if the writer does
	return text.String()
}
