package vet

import (
	"go/ast"
	"go/types"
	"slices"
)

// maxUnrolled is the most rounds of a loop that are followed one by one.
const maxUnrolled = 16

func (r *replay) forLoop(s *state, n *ast.ForStmt) *state {
	if s == nil {
		return nil
	}
	if rounds, ok := r.count(s, n); ok {
		return r.unroll(s, n, n.Body, rounds, func(s *state, i int) *state {
			if i == 0 {
				return s
			}
			return r.statement(s, n.Post)
		})
	}
	return r.repeat(s, n, n.Body, n.Post, func(s *state) symbol {
		if n.Cond == nil {
			return symbolOf(n.Pos())
		}
		return r.evaluate(s, n.Cond).symbol
	})
}

// count returns the number of rounds of a loop whose header alone decides it, if they are few.
func (r *replay) count(s *state, n *ast.ForStmt) (int, bool) {
	if n.Init == nil || n.Cond == nil || n.Post == nil || r.talks(n.Cond) || r.talks(n.Post) {
		return 0, false
	}
	// The counter must not outlive the loop, since unroll leaves out the last Post.
	counters, _ := assignment(n.Post)
	if slices.ContainsFunc(counters, func(e ast.Expr) bool { v := r.variable(e); return v == nil || v.Pos() < n.Pos() }) ||
		slices.ContainsFunc(slices.Concat(r.variables(n.Cond), r.variables(n.Post)), func(v *types.Var) bool { return r.assigns(n.Body, v) }) {
		return 0, false
	}
	s = s.under(0)
	for rounds := 0; rounds <= maxUnrolled && s != nil; rounds++ {
		if goesOn := r.evaluate(s, n.Cond); !goesOn.is(true) || !r.talks(n.Body) {
			return rounds, goesOn.is(false)
		}
		s = r.statement(s, n.Post)
	}
	return 0, false
}

func (r *replay) rangeLoop(s *state, n *ast.RangeStmt) *state {
	over := r.evaluate(s, n.X)
	if over.function != nil {
		r.callBack(s, n, over)
	}
	length := over.len()
	if underlying[*types.Basic](r.TypesInfo.TypeOf(n.X)) {
		length = over
	}
	if rounds, ok := length.integer(); ok && rounds <= maxUnrolled && r.talks(n.Body) {
		return r.unroll(s, n, n.Body, rounds, func(s *state, i int) *state {
			r.write(s, n.Key, number(i))
			r.write(s, n.Value, element(over, number(i)))
			return s
		})
	}
	return r.repeat(s, n, n.Body, nil, func(s *state) symbol {
		index := value{symbol: length.with(symbolOf("index"))}
		r.write(s, n.Key, index)
		r.write(s, n.Value, element(over, index))
		return length.symbol
	})
}

func (r *replay) unroll(s *state, loop ast.Stmt, body *ast.BlockStmt, rounds int, begin func(s *state, round int) *state) *state {
	return r.scope(s, loop, false, func() *state {
		for i := 0; i < rounds && s != nil; i++ {
			if s = begin(s, i); s != nil {
				s = r.scope(s, loop, true, func() *state { return r.statement(s, body) })
			}
		}
		return s
	})
}

// repeat follows one round that stands for all. Header gives what decides whether there is another.
func (r *replay) repeat(s *state, loop ast.Stmt, body *ast.BlockStmt, post ast.Stmt, header func(*state) symbol) *state {
	r.forget(s, body)
	if post != nil {
		r.forget(s, post)
	}
	return r.scope(s, loop, false, func() *state {
		events, jumps := len(r.events), len(r.jumps)
		round := s.under(symbolOf("loop"))
		round.guard = round.guard.with(header(round))
		round = r.statement(r.scope(round, loop, true, func() *state { return r.statement(round, body) }), post)

		// How often a call is made depends on all that ends the loop, even on what comes after the call.
		var ends symbol
		if round != nil {
			ends = header(round)
		}
		for _, j := range r.jumps[jumps:] {
			ends = ends.with(j.guard)
		}
		for i := events; i < len(r.events); i++ {
			r.events[i].guard = r.events[i].guard.with(ends)
		}
		return merge(s, round)
	})
}

// forget makes the variables that n assigns unknown. Shrink gives a communicator that the same code goes on with.
func (r *replay) forget(s *state, n ast.Node) {
	for v, old := range s.variables {
		if r.changes[v] > 0 && slices.ContainsFunc(r.mentions[v], func(id *ast.Ident) bool {
			c, _ := r.engineCall(r.valueOf(id))
			return within(id, n) && r.isTarget(id) && c.name != "Shrink"
		}) {
			s.variables[v] = value{symbol: old.with(symbolOf("varying"))}
		}
	}
}
