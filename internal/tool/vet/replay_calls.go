package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

type eventKind int

const (
	sends eventKind = iota
	receives
	joins // a collective
	// hidden is a call that the replay could not enter, and that may do any of those.
	hidden
)

// An event is a call that a rank may make. A Sendrecv is two.
type event struct {
	call
	kind  eventKind
	site  symbol // the call, and those that led to it
	guard symbol
	// failing says that the rank makes it only on its way to an error. It may match a call, but is never blamed.
	failing bool
	// foreign says that its communicator is not known to be the subject, though it may be.
	foreign   bool
	peer, tag value
	element   *types.Basic // nil if it agrees with every type
	blocks    bool         // it is a send that waits for its receive
}

var collectives = []string{
	"Barrier", "Bcast", "Reduce", "Allreduce", "Gather", "Allgather", "Scatter", "Alltoall", "AlltoallInto", "Scan", "Exscan",
	"ReduceScatter", "Ibarrier", "Ibcast", "Iallreduce", "Split", "Dup", "Shrink", "Agree", "Commit",
}

// A half is where a call has the peer of a message among its arguments. The tag and the buffer follow.
type half struct {
	kind eventKind
	peer int
}

var halves = map[string][]half{
	"Send": {{sends, 2}}, "Ssend": {{sends, 2}}, "Isend": {{sends, 1}}, "Issend": {{sends, 1}},
	"Recv": {{receives, 2}}, "RecvGrow": {{receives, 2}}, "Irecv": {{receives, 1}},
	"Sendrecv": {{sends, 2}, {receives, 5}},
}

// call returns the results of e, which may be fewer than it has.
func (r *replay) call(s *state, e *ast.CallExpr) []value {
	if t := r.TypesInfo.Types[e.Fun]; t.IsType() {
		return []value{r.fit(r.evaluate(s, e.Args[0]), t.Type)}
	}
	function := r.evaluate(s, e.Fun)
	count := len(e.Args)
	if count == 1 {
		if tuple, ok := r.TypesInfo.TypeOf(e.Args[0]).(*types.Tuple); ok {
			count = tuple.Len()
		}
	}
	args := r.evaluateAll(s, e.Args, count)
	site := r.frame().site.with(symbolOf(e.Lparen))
	if name := r.builtin(e); name != "" {
		return []value{builtinResult(name, site, args)}
	}
	if function.function != nil && !slices.ContainsFunc(r.frames, func(f frame) bool { return f.node == function.function.node }) {
		return r.enter(s, function.function, site, args, e.Ellipsis.IsValid())
	}

	outcome := site.with(function.symbol)
	for _, arg := range args {
		outcome = outcome.with(arg.symbol)
	}
	results := r.unknownResults(e, outcome)
	if r.startsJob(e) {
		return results // The job is an entry of its own.
	}
	if c, ok := r.engineCall(e); ok {
		r.communicate(s, c, site, append(args, function.elements...), results)
		return results
	}
	if function.function != nil && r.talks(function.function.body) || function.function == nil && r.hides(e) {
		r.events = append(r.events, event{call: call{CallExpr: e}, kind: hidden, site: outcome, guard: s.guard})
		r.summarized(s, e, site, append(slices.Clone(args), function.elements...), results)
	}
	for _, arg := range args {
		if arg.function != nil {
			r.callBack(s, e, arg)
		}
	}
	r.library(e, args, results)
	return results
}

// summarized notes what is known of a function of another package. A method's receiver is the last of args.
func (r *replay) summarized(s *state, e *ast.CallExpr, site symbol, args, results []value) {
	known := r.imports.summaries[typeutil.StaticCallee(r.TypesInfo, e)]
	var comms []value
	for i, arg := range args {
		switch {
		case i < len(e.Args) && isComm(r.TypesInfo.TypeOf(e.Args[i])):
			comms = append(comms, arg)
		case arg.wraps != 0:
			comms = append(comms, value{symbol: arg.wraps})
		case i >= len(e.Args) || !isData(r.TypesInfo.TypeOf(e.Args[i]), map[types.Type]bool{}) && r.TypesInfo.TypeOf(e.Args[i]).String() != "context.Context":
			return // It may hold another communicator.
		}
	}
	if !known.Plain || len(comms) != 1 {
		return
	}
	if len(results) > 0 {
		results[0].wraps = comms[0].symbol
	}
	if known.Collective != "" {
		r.events = append(r.events, event{call: call{e, known.Collective}, kind: joins, site: site, guard: s.guard, foreign: comms[0].symbol != r.subject})
	}
}

func (r *replay) unknownResults(e *ast.CallExpr, outcome symbol) (results []value) {
	kinds := []types.Type{r.TypesInfo.TypeOf(e)}
	if tuple, ok := kinds[0].(*types.Tuple); ok {
		kinds = nil
		for v := range tuple.Variables() {
			kinds = append(kinds, v.Type())
		}
	}
	for i, t := range kinds {
		if results = append(results, value{symbol: outcome.with(symbolOf(i))}); isError(t) {
			results[i] = anyError
		}
	}
	return results
}

func builtinResult(name string, site symbol, args []value) value {
	switch {
	case name == "len":
		return args[0].len()
	case name == "make" && len(args) > 1:
		return value{symbol: site.with(args[1].symbol), length: &args[1]}
	case (name == "min" || name == "max") && len(args) == 2:
		if less := operate(args[0], token.LSS, args[1]); less.is(name == "min") {
			return args[0]
		} else if less.is(name == "max") {
			return args[1]
		}
	}
	for _, arg := range args {
		site = site.with(arg.symbol)
	}
	return value{symbol: site}
}

// library fills in what is known of the results of the standard library's functions.
func (r *replay) library(e *ast.CallExpr, args, results []value) {
	f := typeutil.StaticCallee(r.TypesInfo, e)
	if f == nil {
		return
	}
	switch f.FullName() {
	case "errors.New", "fmt.Errorf":
		results[0] = value{symbol: symbolOf("failure"), failed: true}
	case "flag.Int", "flag.Int64", "flag.Uint":
		results[0].constant, results[0].usual = args[1].constant, true
	case "slices.Clone":
		results[0].length = args[0].length
	case "slices.Repeat", "bytes.Repeat":
		results[0].length = new(operate(args[0].len(), token.MUL, args[1]))
	}
}

// aborts reports whether e ends the process or the test.
func (u *unit) aborts(e ast.Expr) bool {
	c, ok := e.(*ast.CallExpr)
	if !ok {
		return false
	}
	f, ok := typeutil.Callee(u.TypesInfo, c).(*types.Func)
	return u.builtin(e) == "panic" ||
		ok && f.Pkg() != nil && slices.Contains([]string{"os", "log", "testing"}, f.Pkg().Path()) && hasPrefix(f.Name(), "Fatal", "Panic", "FailNow") ||
		ok && f.FullName() == "os.Exit"
}

// callBack follows a function that is handed to code which the replay cannot enter.
func (r *replay) callBack(s *state, at ast.Node, f value) {
	if slices.ContainsFunc(r.frames, func(active frame) bool { return active.node == f.function.node }) || !r.talks(f.function.body) {
		return
	}
	r.setAside(s, at, func(s *state) {
		s.guard = s.guard.with(symbolOf(r.rank)) // It may be called any number of times.
		r.enter(s, f.function, r.frame().site.with(symbolOf(at.Pos())), nil, false)
	})
}

// enter follows a call of a function of this package. If that can only fail, so does its last result.
func (r *replay) enter(s *state, f *closure, site symbol, args []value, spread bool) []value {
	inner := &state{map[*types.Var]value{}, s.guard}
	maps.Copy(inner.variables, f.variables)
	parameters, declared := f.signature.Params(), f.signature.Results()
	for i := range parameters.Len() {
		arg := r.ownValue(parameters.At(i))
		if i < len(args) && (spread || !f.signature.Variadic() || i < parameters.Len()-1) {
			arg = args[i]
		}
		r.bind(inner.variables, parameters.At(i), arg)
	}
	for v := range declared.Variables() {
		inner.variables[v] = zero(v.Type())
	}

	r.frames = append(r.frames, frame{closure: f, site: site})
	end := r.statement(inner, f.body)
	failed, returns := r.frame().failed, r.land(f.node, false)
	r.frames = r.frames[:len(r.frames)-1]

	results := make([]value, declared.Len())
	for i := range results {
		results[i] = r.ownValue(declared.At(i))
		for n, j := range returns {
			if n == 0 {
				results[i] = j.results[i]
			}
			results[i] = either(j.guard, results[i], j.results[i])
		}
		// A deferred call may change a named result.
		if !r.followed(declared.At(i)) {
			results[i] = r.ownValue(declared.At(i))
		}
		if isError(declared.At(i).Type()) {
			results[i] = anyError
			results[i].failed = failed && len(returns) == 0
		}
	}
	if len(r.frames) == 1 && end == nil && len(returns) == 0 {
		r.lost = true // The rank cannot get through the entry, so the program is not for this size.
	}
	return results
}

// communicate notes a call of the engine, and fills in its results. A method's receiver is the last of args.
func (r *replay) communicate(s *state, c call, site symbol, args, results []value) {
	var comm value
	if i := slices.IndexFunc(c.Args, func(arg ast.Expr) bool { return isComm(r.TypesInfo.TypeOf(arg)) }); i >= 0 {
		comm = args[i]
	} else if len(args) > 0 {
		comm = args[len(args)-1]
	}
	own := comm.symbol == r.subject
	e := event{call: c, site: site, guard: s.guard, foreign: !own}

	switch c.name {
	case "Init", "Split":
		results[0] = value{symbol: site, shared: true}
	case "Dup", "Shrink":
		results[0] = comm // Taking two communicators for one can only hide a mistake.
	case "Alloc":
		results[0].length = &args[1]
	case "Rank":
		if results[0] = r.ownValue(c); own {
			results[0] = number(r.rank)
		}
	case "Size":
		if results[0] = (value{symbol: comm.with(symbolOf("size"))}); own {
			results[0] = number(r.size)
		}
	}
	if comm.shared && (c.name == "Rank" || halves[c.name] != nil) && !slices.Contains(r.comms, comm.symbol) {
		r.comms = append(r.comms, comm.symbol)
	}

	for _, o := range operands[c.name] {
		r.refill(s, c.Args[o.index], func(old symbol) symbol {
			switch {
			case c.name == "Bcast" || c.name == "Allreduce":
				return comm.with(site) // All ranks now have the same elements.
			case o.writes:
				return old.with(r.ownValue(c).symbol)
			}
			return old
		})
	}
	if slices.Contains(collectives, c.name) {
		if e.kind = joins; len(c.buffers()) > 0 {
			e.element = r.elementOf(c.buffers()[0])
		}
		r.events = append(r.events, e)
	}
	for _, h := range halves[c.name] {
		buffer, length := c.Args[h.peer+2], args[h.peer+2].len()
		e.kind, e.peer, e.tag, e.element = h.kind, args[h.peer], args[h.peer+1], r.elementOf(buffer)
		if n, ok := length.integer(); ok && n == 0 && c.name != "RecvGrow" {
			e.element = nil
		}
		e.blocks = r.aside == 0 && (c.name == "Ssend" || c.name == "Send" && r.long(buffer, length))
		r.events = append(r.events, e)
	}
}

func (u *unit) basicElement(buffer ast.Expr) *types.Basic {
	slice, ok := u.TypesInfo.TypeOf(buffer).Underlying().(*types.Slice)
	if !ok {
		return nil
	}
	basic, _ := slice.Elem().Underlying().(*types.Basic)
	return basic
}

// elementOf leaves out bytes if other data may travel as such.
func (p *program) elementOf(buffer ast.Expr) *types.Basic {
	if basic := p.basicElement(buffer); basic != nil && (basic.Kind() != types.Byte || !p.converts) {
		return types.Typ[basic.Kind()]
	}
	return nil
}

// long reports whether a buffer is known to be longer than Send must buffer.
func (u *unit) long(buffer ast.Expr, length value) bool {
	length.usual = false
	n, ok := length.integer()
	basic := u.basicElement(buffer)
	return ok && basic != nil && int64(n) > bufferedBytes/u.TypesSizes.Sizeof(basic)
}
