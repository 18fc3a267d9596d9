package vet

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"maps"
	"slices"

	"golang.org/x/tools/go/analysis"
)

// jobSizes are the sizes at which a function is replayed. A program may be meant for only one
// size, so a mistake is reported only if it shows at every size that the program accepts.
var jobSizes = []int{2, 3, 4, 8}

// maxSubjects bounds the communicators that are examined in one entry.
const maxSubjects = 4

// A job has the events of every rank of one communicator.
type job struct {
	*program
	entry
	ranks [][]event
	// symmetric says that the entry computes valid peers among three ranks. Code that is one side of
	// a conversation, which another program completes, has one fixed peer or is meant for two ranks.
	symmetric bool
	findings  map[token.Pos]analysis.Diagnostic
}

func checkRanks(u *unit) {
	p := newProgram(u)
	reported := map[token.Pos]bool{}
	for _, e := range p.entries() {
		subjects := p.replay(e, symbolOf("no communicator"), 0, 0).comms
		for _, subject := range subjects[:min(len(subjects), maxSubjects)] {
			findings := p.examine(e, subject)
			for _, pos := range slices.Sorted(maps.Keys(findings)) {
				if !reported[pos] {
					reported[pos] = true
					u.Report(findings[pos])
				}
			}
		}
	}
}

func (p *program) replay(e entry, subject symbol, rank, size int) *replay {
	r := &replay{program: p, subject: subject, rank: rank, size: size, globals: map[*types.Var]value{}, frames: []frame{{closure: &closure{}}}}
	var args []value
	for v := range e.signature.Params().Variables() {
		args = append(args, value{symbol: symbolOf(v), shared: true})
	}
	f := *e.closure
	if receiver := f.signature.Recv(); receiver != nil {
		f.variables = map[*types.Var]value{receiver: {symbol: symbolOf(receiver), shared: true}}
	}
	r.enter(&state{}, &f, 0, args, true)
	return r
}

func (p *program) examine(e entry, subject symbol) (common map[token.Pos]analysis.Diagnostic) {
	var jobs []*job
	for _, size := range jobSizes {
		if j := p.newJob(e, subject, size); j != nil {
			jobs = append(jobs, j)
		}
	}
	symmetric := slices.ContainsFunc(jobs, func(j *job) bool { return len(j.ranks) == 3 })
	for _, j := range jobs {
		j.symmetric = symmetric
		j.checkCollectives()
		j.checkMatching()
		j.checkSendCycles()
		if common == nil {
			common = j.findings
		}
		maps.DeleteFunc(common, func(pos token.Pos, _ analysis.Diagnostic) bool { return j.findings[pos].Message == "" })
	}
	return common
}

// newJob returns nil if the program is not for that size, or if a rank cannot be followed.
func (p *program) newJob(e entry, subject symbol, size int) *job {
	j := &job{program: p, entry: e, findings: map[token.Pos]analysis.Diagnostic{}}
	noRank, anySource := p.engineConstant("NoRank"), p.engineConstant("AnySource")
	for rank := range size {
		r := p.replay(e, subject, rank, size)
		if r.lost {
			return nil
		}
		var events []event
		for _, e := range r.events {
			peer, known := e.peer.integer()
			switch {
			case known && peer == noRank:
				continue
			case e.foreign, known && peer == anySource && e.kind == receives:
				e.peer = value{}
			case known && (peer < 0 || peer >= size) && e.guard == 0, known && peer < 0:
				return nil
			}
			if tag, known := e.tag.integer(); known && tag < 0 {
				e.tag = value{} // AnyTag
			}
			events = append(events, e)
		}
		j.ranks = append(j.ranks, events)
	}
	if len(slices.Concat(j.ranks...)) == 0 {
		return nil
	}
	return j
}

func (p *program) engineConstant(name string) int {
	for _, pkg := range p.Pkg.Imports() {
		if c, ok := pkg.Scope().Lookup(name).(*types.Const); ok && pkg.Path() == enginePath {
			n, _ := constant.Int64Val(c.Val())
			return int(n)
		}
	}
	return -1
}

func (j *job) report(e event, message string) {
	if _, ok := j.findings[e.Pos()]; !ok {
		j.findings[e.Pos()] = analysis.Diagnostic{Pos: e.Pos(), End: e.End(), Message: message}
	}
}

// elsewhere reports whether the entry is open, and the package has a call outside it that could be
// the missing one.
func (j *job) elsewhere(match func(call) bool) bool {
	return j.open && slices.ContainsFunc(j.Files, func(file *ast.File) bool {
		return slices.ContainsFunc(j.engineCalls(file), func(c call) bool {
			return match(c) && !slices.ContainsFunc(j.ranks, func(events []event) bool { return makes(events, c) })
		})
	})
}

func makes(events []event, c call) bool {
	return slices.ContainsFunc(events, func(e event) bool { return e.CallExpr == c.CallExpr })
}

// pairs yields every ordered pair of two ranks.
func (j *job) pairs(yield func(a, b int) bool) {
	for a := range j.ranks {
		for b := range j.ranks {
			if a != b && !yield(a, b) {
				return
			}
		}
	}
}
