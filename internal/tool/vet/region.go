package vet

import (
	"go/ast"
	"go/constant"
	"go/types"
	"math"
	"slices"
)

// A region is some of the elements of base[lo:hi]. Its zero value is unknown, and overlaps nothing.
type region struct {
	base, lo, hi ast.Expr
	extent       extent
}

// An extent says which of the elements a region surely has.
type extent int

const (
	all extent = iota
	first
	some
)

func (r region) whole() bool { return r.extent == all && r.lo == nil && r.hi == nil }

func (r region) only(e extent) region {
	r.extent = max(r.extent, e)
	return r
}

// region returns the elements of e, a slice or an array.
func (u *unit) region(e ast.Expr) region {
	e = ast.Unparen(e)
	if c, _ := u.engineCall(e); c.name == "Bytes" {
		return u.region(c.Args[0])
	}
	if s, ok := e.(*ast.SliceExpr); ok {
		return u.slice(s.X, s.Low, s.High)
	}
	if u.root(e) == nil || !u.repeatable(e) {
		return region{}
	}
	return region{base: e}
}

func (u *unit) slice(e, lo, hi ast.Expr) region {
	if n, ok := u.bound(lo, 0); ok && n == 0 {
		lo = nil
	}
	switch r := u.region(e); {
	case u.measures(lo): // buf[len(buf):] is beyond buf
		return region{}
	case r.whole() && !is[*ast.CallExpr](ast.Unparen(e)): // Bytes has its own indices
		return region{base: r.base, lo: lo, hi: hi}
	case lo == nil && hi == nil:
		return r
	case lo == nil:
		return r.only(first)
	}
	return region{}
}

// repeatable reports whether e has the same value for as long as its variables do.
func (u *unit) repeatable(e ast.Expr) bool {
	return !contains(e, func(n ast.Node) bool { return is[*ast.CallExpr](n) && !u.measures(n) || isReceive(n) })
}

// bound returns the value of a constant index, or that of an absent one.
func (u *unit) bound(e ast.Expr, absent int64) (int64, bool) {
	if e == nil {
		return absent, true
	}
	if value := u.TypesInfo.Types[e].Value; value != nil {
		return constant.Int64Val(constant.ToInt(value))
	}
	return 0, false
}

func (u *unit) same(a, b ast.Expr) bool {
	if a == nil || b == nil {
		return a == b
	}
	return types.ExprString(a) == types.ExprString(b) && slices.Equal(u.variables(a), u.variables(b)) && u.repeatable(a)
}

// origin restates r in terms of the variable that r's base is a slice of, as after `head := buf[:4]`.
func (u *unit) origin(r region) region {
	v := u.variable(r.base)
	value := u.constantValue(v)
	if value == nil || !underlying[*types.Slice](v.Type()) {
		return r
	}
	o := u.region(value)
	if !u.settled(u.variable(o.base)) || is[*ast.CallExpr](value) {
		return r
	}
	_, loKnown := u.bound(o.lo, 0)
	_, hiKnown := u.bound(o.hi, 0)
	switch {
	case o.whole():
		r.base = o.base
		return u.origin(r)
	case r.whole() && loKnown && hiKnown:
		return u.origin(o)
	case loKnown && hiKnown:
		return u.origin(o.only(some))
	}
	return u.origin(region{base: o.base, extent: some})
}

// overlap reports whether two regions surely share an element, unless one turns out empty.
func (u *unit) overlap(a, b region) bool {
	if a.base == nil || b.base == nil || u.empty(a) || u.empty(b) {
		return false
	}
	if !u.same(a.base, b.base) {
		a, b = u.origin(a), u.origin(b)
	}
	return u.same(a.base, b.base) && (u.reaches(a, b) || u.reaches(b, a))
}

func (u *unit) empty(r region) bool {
	if r.hi != nil {
		hi, ok := u.bound(r.hi, 0)
		return ok && hi == 0 || u.same(r.lo, r.hi)
	}
	v := u.variable(r.base)
	if !u.settled(v) || !underlying[*types.Slice](v.Type()) {
		return false
	}
	switch value := u.constantValue(v).(type) {
	case nil:
		return is[*ast.ValueSpec](u.parent[u.mentions[v][0]])
	case *ast.CompositeLit:
		return len(value.Elts) == 0
	case *ast.CallExpr:
		return u.builtin(value) == "make" && u.empty(region{hi: value.Args[1]})
	case *ast.SliceExpr:
		return u.empty(region{lo: value.Low, hi: value.High})
	}
	return false
}

// reaches reports whether a has the first of b's elements.
func (u *unit) reaches(a, b region) bool {
	switch {
	case a.whole():
		return true
	case a.extent == some:
		return false
	case b.extent == some:
		return a.extent == all && u.same(a.lo, b.lo) && u.same(a.hi, b.hi)
	case u.same(a.lo, b.lo):
		return true
	}
	lo, loKnown := u.bound(a.lo, 0)
	hi, hiKnown := u.bound(a.hi, math.MaxInt64)
	at, atKnown := u.bound(b.lo, 0)
	return a.extent == all && loKnown && hiKnown && atKnown && lo <= at && at < hi
}
