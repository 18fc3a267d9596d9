package vet

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"hash/maphash"
	"maps"
)

// A symbol names a value by how it was computed. Values that follow from the rank have
// different symbols on different ranks, even where neither is known.
type symbol uint64

var symbolSeed = maphash.MakeSeed()

func symbolOf[T comparable](x T) symbol { return symbol(maphash.Comparable(symbolSeed, x)) }

func (s symbol) with(others ...symbol) symbol {
	for _, other := range others {
		s = symbolOf([2]symbol{s, other})
	}
	return s
}

// A value is what a replay knows of an expression. Values are never changed in place.
type value struct {
	symbol
	constant constant.Value // an integer or a boolean, or nil
	// usual says that the constant follows from the default of a flag. It can show that a
	// message is long, but it decides no branch.
	usual bool

	length   *value               // of a slice
	elements []value              // of a slice literal that nothing changes
	fields   map[*types.Var]value // those of a struct that nothing changes
	function *closure

	// shared says that every rank of a communicator that is, or is found in, this value has it too.
	shared bool
	// wraps, unless 0, is the one communicator from which a function of another package made this value.
	wraps  symbol
	failed bool // it is an error, and not nil
}

// A closure is a function of this package, with the variables or the receiver that it is bound to.
type closure struct {
	node      ast.Node
	signature *types.Signature
	body      *ast.BlockStmt
	variables map[*types.Var]value
}

// anyError is every error of which nothing is known. All ranks are taken to meet the same errors.
var anyError = value{symbol: symbolOf("error")}

func known(c constant.Value) value {
	v := value{symbol: symbolOf(c.ExactString())}
	if c.Kind() == constant.Int || c.Kind() == constant.Bool {
		v.constant = c
	}
	return v
}

func number(n int) value { return known(constant.MakeInt64(int64(n))) }

func (v value) integer() (int, bool) {
	if v.constant == nil || v.constant.Kind() != constant.Int || v.usual {
		return 0, false
	}
	n, ok := constant.Int64Val(v.constant)
	return int(n), ok
}

func (v value) is(truth bool) bool {
	return v.constant != nil && !v.usual && v.constant.Kind() == constant.Bool && constant.BoolVal(v.constant) == truth
}

func (v value) len() value {
	if v.length != nil {
		return *v.length
	}
	return value{symbol: v.with(symbolOf("len"))}
}

// operate applies a binary operator other than && and ||.
func operate(a value, op token.Token, b value) value {
	unknown := value{symbol: a.with(symbolOf(op), b.symbol)}
	if a.constant == nil || b.constant == nil || a.constant.Kind() != b.constant.Kind() {
		return unknown
	}
	var c constant.Value
	switch op {
	case token.EQL, token.NEQ, token.LSS, token.LEQ, token.GTR, token.GEQ:
		c = constant.MakeBool(constant.Compare(a.constant, op, b.constant))
	case token.SHL, token.SHR:
		bits, ok := constant.Uint64Val(b.constant)
		if !ok || bits > 62 {
			return unknown
		}
		c = constant.Shift(a.constant, op, uint(bits))
	case token.QUO, token.REM:
		if constant.Sign(b.constant) == 0 {
			return unknown
		}
		if op == token.QUO {
			op = token.QUO_ASSIGN // which is how package constant spells the division of integers
		}
		fallthrough
	default:
		c = constant.BinaryOp(a.constant, op, b.constant)
	}
	if a.usual || b.usual {
		unknown.constant, unknown.usual = c, true
		return unknown
	}
	return known(c)
}

// fit forgets an integer that type t cannot hold, since the program's arithmetic wraps around.
func (u *unit) fit(v value, t types.Type) value {
	if v.constant == nil || v.constant.Kind() != constant.Int {
		return v
	}
	basic, ok := t.Underlying().(*types.Basic)
	if !ok || basic.Info()&types.IsInteger == 0 || basic.Info()&types.IsUnsigned != 0 && constant.Sign(v.constant) < 0 ||
		int64(constant.BitLen(v.constant)) >= 8*u.TypesSizes.Sizeof(types.Default(basic)) {
		return value{symbol: v.with(symbolOf("wrapped"))}
	}
	return v
}

// either returns what is known of a value that is a or b, depending on why.
func either(why symbol, a, b value) value {
	if a.symbol == b.symbol {
		return a
	}
	return value{symbol: why.with(a.symbol, b.symbol)}
}

// A state is a point that a rank may reach. The nil state is one that it cannot.
type state struct {
	variables map[*types.Var]value
	// guard stands for the conditions that the replay could not decide on the way here.
	guard symbol
}

func (s *state) under(condition symbol) *state {
	return &state{maps.Clone(s.variables), s.guard.with(condition)}
}

// merge joins two ways to one point, and may reuse either.
func merge(a, b *state) *state {
	if a == nil {
		return b
	}
	if b == nil {
		return a
	}
	a.guard = a.guard.with(b.guard)
	for v, x := range a.variables {
		if y, ok := b.variables[v]; ok {
			a.variables[v] = either(a.guard, x, y)
		}
	}
	return a
}
