package interleave

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const schedPath = "github.com/tryst/tryst/internal/test/interleave/sched"

// shrunk has smaller values for constants, by package, so that a short run of a few ranks meets every limit.
var shrunk = map[string]string{
	"eager.PoolSize":         "40 << 10",
	"eager.MaxCellsInFlight": "12",
	"eager.maxBytesInFlight": "36 << 10",
	"eager.sweepStep":        "2",
	"eager.timingPeriod":     "32 << 10",
	"shm.laneCount":          "3",
	"shm.wideLanes":          "1",
	"shm.wideLaneSize":       "128<<10 + eager.LaneOverhead",
	"shm.narrowLaneSize":     "64<<10 + eager.LaneOverhead",
	"shm.hotCells":           "4",
	"shm.reviewVolume":       "96 << 10",
	"shm.minWideLoad":        "16 << 10",
	"shm.pollBatch":          "4",
	"shm.moveStep":           "1 << 10",
}

// standIns replace the functions that would bring in real time, or leave memory behind.
var standIns = map[string]string{
	"time.Since":          "sched.Since",
	"unix.TimerfdCreate":  "sched.TimerfdCreate",
	"unix.TimerfdSettime": "sched.TimerfdSettime",
	"arena.Map":           "sched.Map(arena.Map, arena.Unmap)",
	"arena.Unmap":         "sched.Unmap(arena.Unmap)",
}

// Accesses to shared state are known by their names. A point too many does no harm.
var (
	atomicMethods = []string{"Load", "Store", "Swap", "CompareAndSwap", "Add", "And", "Or"}
	accessors     = []string{"cpu.Publish", "cpu.Copy", "crossCopy", "hungUp"}
	longCopies    = []string{"trial.Copy", "cpu.Stream"} // A checkout has one or the other.
	sharedFields  = []string{"r.first"}                  // of a lane's short record
)

// A rewriter makes the copy of one file. It adds no line, so that positions stay those of the original.
type rewriter struct {
	files *token.FileSet
	pkg   string
	edits []edit
	used  map[string]bool // the names from the tables above that it has met
}

// An edit replaces the bytes between two offsets.
type edit struct {
	from, to int
	text     string
}

// rewrite returns the source of a file, such as shm/link.go, with scheduling points.
func rewrite(name, source string, used map[string]bool) (string, error) {
	w := rewriter{files: token.NewFileSet(), used: used}
	file, err := parser.ParseFile(w.files, name, source, parser.SkipObjectResolution)
	if err != nil {
		return "", err
	}
	w.pkg = file.Name.Name
	w.insert(file.Name.End(), "; import "+strconv.Quote(schedPath))
	ast.Inspect(file, w.visit)

	slices.SortStableFunc(w.edits, func(a, b edit) int { return cmp.Compare(a.from, b.from) })
	var copied strings.Builder
	at := 0
	for _, e := range w.edits {
		copied.WriteString(source[at:e.from] + e.text)
		at = e.to
	}
	return copied.String() + source[at:] + "\nvar _ = sched.Point\n", nil
}

func (w *rewriter) visit(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.ValueSpec:
		name := w.pkg + "." + node.Names[0].Name
		if value, ok := shrunk[name]; ok && len(node.Values) == 1 {
			w.used[name] = true
			w.replace(node.Values[0], value)
			return false
		}
	case *ast.AssignStmt:
		if name := types.ExprString(node.Lhs[0]); slices.Contains(sharedFields, name) {
			w.used[name] = true
			w.insert(node.Pos(), "sched.Point("+w.site(node, name)+"); ")
		}
	case *ast.DeferStmt:
		// The point within the call is passed now. This one comes just before the call is made.
		w.insert(node.End(), "; defer sched.Point("+w.site(node, "deferred "+types.ExprString(node.Call.Fun))+")")
	case *ast.CallExpr:
		w.visitCall(node)
	}
	return true
}

func (w *rewriter) visitCall(call *ast.CallExpr) {
	name := types.ExprString(call.Fun)
	method := name[strings.LastIndex(name, ".")+1:]
	switch {
	case standIns[name] != "":
		w.used[name] = true
		w.replace(call.Fun, standIns[name])
	case name == "copy":
		w.wrap(call.Args[0], "At", name)
	case strings.HasPrefix(name, "unix."):
		w.wrap(call.Fun, "Syscall", name)
	case slices.Contains(accessors, name), slices.Contains(longCopies, name), slices.Contains(atomicMethods, method), strings.HasPrefix(name, "binary.LittleEndian."):
		w.used[name] = true
		w.wrap(call.Fun, "At", name)
	}
}

func (w *rewriter) wrap(node ast.Node, hook, what string) {
	w.insert(node.Pos(), "sched."+hook+"("+w.site(node, what)+", ")
	w.insert(node.End(), ")")
}

// site returns the literal that names a point.
func (w *rewriter) site(node ast.Node, what string) string {
	position := w.files.Position(node.Pos())
	return strconv.Quote(fmt.Sprintf("%s:%d %s", position.Filename, position.Line, what))
}

func (w *rewriter) insert(at token.Pos, text string) {
	offset := w.files.Position(at).Offset
	w.edits = append(w.edits, edit{offset, offset, text})
}

func (w *rewriter) replace(node ast.Node, text string) {
	w.edits = append(w.edits, edit{w.files.Position(node.Pos()).Offset, w.files.Position(node.End()).Offset, text})
}

func TestEveryKindOfAccessGetsAPoint(t *testing.T) {
	for source, want := range map[string]string{
		`_ = a.Load() != 0 && a.Swap(0) != 0`: `_ = sched.At("f.go:1 a.Load", a.Load)() != 0 && sched.At("f.go:1 a.Swap", a.Swap)(0) != 0`,
		`copy(b[1:], c)`:                      `copy(sched.At("f.go:1 copy", b[1:]), c)`,
		`r.first = 1`:                         `sched.Point("f.go:1 r.first"); r.first = 1`,
		`unix.Close(fd)`:                      `sched.Syscall("f.go:1 unix.Close", unix.Close)(fd)`,
		`defer a.Store(0)`:                    `defer sched.At("f.go:1 a.Store", a.Store)(0); defer sched.Point("f.go:1 deferred a.Store")`,
		`const hotCells = 16`:                 `const hotCells = 4`,
	} {
		got, err := rewrite("f.go", "package shm; func f() { "+source+" }", map[string]bool{})
		if err != nil || !strings.Contains(got, "{ "+want+" }") {
			t.Errorf("%s became\n%s\nand not\n%s (%v)", source, got, want, err)
		}
	}
}
