package vet

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"maps"
	"slices"
)

// ownValue is that of something unknown, which may differ from rank to rank.
func (r *replay) ownValue(n interface{ Pos() token.Pos }) value {
	return value{symbol: symbolOf(n.Pos()).with(symbolOf(r.rank))}
}

func (r *replay) read(s *state, v *types.Var) value {
	x, bound := s.variables[v]
	if v.Kind() == types.PackageVar {
		x, bound = r.globals[v]
	}
	switch {
	case isError(v.Type()) && v.Kind() == types.PackageVar && r.changes[v] == 0:
		return value{symbol: symbolOf(v), failed: true}
	case isError(v.Type()) && (!bound || !r.followed(v)):
		return anyError
	case !r.followed(v) && v.Kind() == types.PackageVar && r.changes[v] == 0:
		return value{symbol: symbolOf(v)} // such as a variable that flag.IntVar sets
	case !r.followed(v):
		return r.ownValue(v)
	case bound:
		return x
	case v.Kind() == types.PackageVar && r.initial(v) != nil && !r.talks(r.initial(v)):
		r.globals[v] = r.evaluate(&state{variables: map[*types.Var]value{}}, r.initial(v))
		return r.globals[v]
	case v.Kind() == types.PackageVar:
		return r.ownValue(v)
	}
	return value{symbol: symbolOf(v)} // It belongs to a function around the entry.
}

func (r *replay) write(s *state, target ast.Expr, x value) {
	switch v := r.variable(target); {
	case v == nil:
		if element, ok := target.(*ast.IndexExpr); ok {
			r.refill(s, element.X, func(old symbol) symbol { return old.with(symbolOf(target.Pos()), x.symbol) })
		}
	case v.Kind() == types.PackageVar:
		if s.guard == 0 {
			r.globals[v] = x
		}
	default:
		r.bind(s.variables, v, x)
	}
}

// refill gives a slice or an array a new symbol, since its elements have changed.
func (r *replay) refill(s *state, buffer ast.Expr, change func(old symbol) symbol) {
	v := r.root(buffer)
	if x, ok := s.variables[v]; ok && (underlying[*types.Slice](v.Type()) || underlying[*types.Array](v.Type())) {
		x.symbol = change(x.symbol)
		s.variables[v] = x
	}
}

// bind keeps a slice's elements only if the variable is never indexed or passed on, and so they cannot change.
func (r *replay) bind(variables map[*types.Var]value, v *types.Var, x value) {
	if x.elements != nil && slices.ContainsFunc(r.mentions[v], func(id *ast.Ident) bool {
		return id.Pos() != v.Pos() && !is[*ast.RangeStmt](r.parent[id]) && !r.measures(r.parent[id])
	}) {
		x.elements = nil
	}
	variables[v] = x
}

func (r *replay) assign(s *state, n ast.Node) {
	targets, sources := assignment(n)
	values := r.evaluateAll(s, sources, len(targets))
	for i, target := range targets {
		switch n := n.(type) {
		case *ast.IncDecStmt:
			values[i] = r.fit(operate(r.evaluate(s, target), token.ADD+n.Tok-token.INC, number(1)), r.TypesInfo.TypeOf(target))
		case *ast.AssignStmt:
			if n.Tok != token.ASSIGN && n.Tok != token.DEFINE {
				values[i] = r.fit(operate(r.evaluate(s, target), token.ADD+n.Tok-token.ADD_ASSIGN, values[i]), r.TypesInfo.TypeOf(target))
			}
		case *ast.ValueSpec:
			if v := r.variable(target); v != nil && len(sources) == 0 {
				values[i] = zero(v.Type())
			}
		}
		r.write(s, target, values[i])
	}
}

func zero(t types.Type) value {
	switch t := t.Underlying().(type) {
	case *types.Basic:
		if t.Info()&types.IsInteger != 0 {
			return number(0)
		}
		if t.Info()&types.IsBoolean != 0 {
			return known(constant.MakeBool(false))
		}
	case *types.Slice:
		return value{length: new(number(0))}
	}
	return value{}
}

// evaluateAll returns n values, from as many expressions or from one with n results.
func (r *replay) evaluateAll(s *state, list []ast.Expr, n int) []value {
	values := make([]value, n)
	if len(list) == 1 && n > 1 {
		if e, ok := ast.Unparen(list[0]).(*ast.CallExpr); ok {
			copy(values, r.call(s, e))
		} else {
			values[0] = r.evaluate(s, list[0])
			values[1].symbol = values[0].with(symbolOf("ok"))
		}
		return values
	}
	for i, e := range list {
		values[i] = r.evaluate(s, e)
	}
	return values
}

func (r *replay) evaluate(s *state, e ast.Expr) value {
	if c := r.TypesInfo.Types[e].Value; c != nil {
		return known(c)
	}
	v := r.compute(s, e)
	if t := r.TypesInfo.TypeOf(e); underlying[*types.Array](t) {
		v.length = new(number(int(t.Underlying().(*types.Array).Len())))
	}
	return v
}

func (r *replay) compute(s *state, e ast.Expr) value {
	switch e := e.(type) {
	case *ast.ParenExpr:
		return r.evaluate(s, e.X)
	case *ast.Ident:
		return r.name(s, e)
	case *ast.SelectorExpr:
		return r.selector(s, e)
	case *ast.FuncLit:
		return value{symbol: r.frame().site.with(symbolOf(e.Pos())), function: r.literal(e, maps.Clone(s.variables))}
	case *ast.CompositeLit:
		return r.composite(s, e)
	case *ast.CallExpr:
		return append(r.call(s, e), value{})[0]
	case *ast.StarExpr:
		return r.evaluate(s, e.X) // Only pointers to structs and to flags carry anything.
	case *ast.TypeAssertExpr:
		return value{symbol: r.evaluate(s, e.X).with(symbolOf(e.Pos()))}
	case *ast.UnaryExpr:
		return r.unary(s, e)
	case *ast.BinaryExpr:
		return r.binary(s, e)
	case *ast.IndexListExpr:
		return r.evaluate(s, e.X)
	case *ast.IndexExpr:
		if r.TypesInfo.Types[e.Index].IsType() {
			return r.evaluate(s, e.X)
		}
		return element(r.evaluate(s, e.X), r.evaluate(s, e.Index))
	case *ast.SliceExpr:
		whole := r.evaluate(s, e.X)
		lo, hi := number(0), whole.len()
		if e.Low != nil {
			lo = r.evaluate(s, e.Low)
		}
		if e.High != nil {
			hi = r.evaluate(s, e.High)
		}
		return value{symbol: whole.with(lo.symbol, hi.symbol), length: new(operate(hi, token.SUB, lo))}
	}
	return r.ownValue(e)
}

func (r *replay) name(s *state, id *ast.Ident) value {
	switch o := r.TypesInfo.ObjectOf(id).(type) {
	case *types.Var:
		return r.read(s, o)
	case *types.Func:
		return value{symbol: symbolOf(o), function: r.declared(o)}
	}
	return value{length: new(number(0))} // nil
}

func (r *replay) selector(s *state, e *ast.SelectorExpr) value {
	selection := r.TypesInfo.Selections[e]
	if selection == nil {
		return r.name(s, e.Sel)
	}
	if selection.Kind() == types.MethodExpr {
		return r.ownValue(e)
	}
	x, t, path := r.evaluate(s, e.X), selection.Recv(), selection.Index()
	method, isMethod := selection.Obj().(*types.Func)
	if isMethod {
		path = path[:len(path)-1]
	}
	for _, i := range path {
		if pointer, ok := t.Underlying().(*types.Pointer); ok {
			t = pointer.Elem()
		}
		fields, ok := t.Underlying().(*types.Struct)
		if !ok {
			return r.ownValue(e)
		}
		x, t = r.field(x, fields.Field(i).Origin()), fields.Field(i).Type()
	}
	if !isMethod {
		return x
	}
	bound := value{symbol: x.with(symbolOf(method)), function: r.declared(method), elements: []value{x}}
	if bound.function != nil {
		bound.function.variables[bound.function.signature.Recv()] = x
	}
	return bound
}

func (r *replay) field(of value, f *types.Var) value {
	if !r.followed(f) {
		return value{symbol: of.with(r.ownValue(f).symbol)}
	}
	if x, ok := of.fields[f]; ok {
		return x
	}
	return value{symbol: of.with(symbolOf(f)), shared: of.shared}
}

func element(of, index value) value {
	if i, ok := index.integer(); ok && i >= 0 && i < len(of.elements) {
		return of.elements[i]
	}
	return value{symbol: of.with(index.symbol)}
}

func (r *replay) composite(s *state, e *ast.CompositeLit) value {
	v := value{symbol: symbolOf(e.Pos()), fields: map[*types.Var]value{}}
	t := r.TypesInfo.TypeOf(e)
	fields, isStruct := t.Underlying().(*types.Struct)
	listed := underlying[*types.Slice](t) || underlying[*types.Array](t)
	for i, part := range e.Elts {
		var field *types.Var
		if pair, keyed := part.(*ast.KeyValueExpr); keyed {
			if id, ok := pair.Key.(*ast.Ident); ok && isStruct {
				field, _ = r.TypesInfo.Uses[id].(*types.Var)
			}
			part, listed = pair.Value, false
		} else if isStruct {
			field = fields.Field(i)
		}
		x := r.evaluate(s, part)
		x.elements = nil
		if v.symbol, v.elements = v.with(x.symbol), append(v.elements, x); field != nil {
			v.fields[field.Origin()] = x
		}
	}
	if listed {
		v.length = new(number(len(e.Elts)))
	} else {
		v.elements = nil
	}
	return v
}

func (r *replay) unary(s *state, e *ast.UnaryExpr) value {
	x := r.evaluate(s, e.X)
	switch {
	case e.Op == token.AND && is[*ast.CompositeLit](e.X), e.Op == token.ADD:
		return x
	case e.Op == token.NOT:
		return operate(x, token.EQL, known(constant.MakeBool(false)))
	case e.Op == token.SUB:
		return r.fit(operate(number(0), token.SUB, x), r.TypesInfo.TypeOf(e))
	}
	return r.ownValue(e)
}

func (r *replay) binary(s *state, e *ast.BinaryExpr) value {
	x := r.evaluate(s, e.X)
	if !isShortCircuit(e) {
		y := r.evaluate(s, e.Y)
		if x.failed && r.TypesInfo.Types[e.Y].IsNil() {
			return known(constant.MakeBool(e.Op == token.NEQ))
		}
		return r.fit(operate(x, e.Op, y), r.TypesInfo.TypeOf(e))
	}
	decisive := e.Op == token.LOR
	if x.is(decisive) {
		return x
	}
	if !x.is(!decisive) {
		s = s.under(x.symbol)
	}
	return logical(x, decisive, r.evaluate(s, e.Y))
}

// logical is x || y if the decisive value is true, and x && y if it is false.
func logical(x value, decisive bool, y value) value {
	switch {
	case x.is(decisive), y.is(!decisive):
		return x
	case y.is(decisive), x.is(!decisive):
		return y
	}
	return value{symbol: x.with(symbolOf(decisive), y.symbol)}
}
