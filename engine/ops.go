package engine

import (
	"reflect"
	"runtime"
	"strings"

	"github.com/tryst/tryst/internal/core/callsite"
	"github.com/tryst/tryst/internal/core/collective"
	"github.com/tryst/tryst/internal/sys/cpu"
)

// Sum adds in to acc, element by element. It is an op for [Reduce] and [Allreduce], as
// are [Prod], [Min] and [Max].
func Sum[T Number](acc, in []T) {
	const worthVectors = 32
	if len(in) >= worthVectors && len(acc) >= len(in) && !overlap(acc, in) {
		done := cpu.Add(kindOf[T](), bytesOf(acc), bytesOf(in)) / sizeOf[T]()
		acc, in = acc[done:], in[done:]
	}
	for i, x := range in {
		acc[i] += x
	}
}

// Prod multiplies acc by in, element by element.
func Prod[T Number](acc, in []T) {
	for i, x := range in {
		acc[i] *= x
	}
}

// Min keeps the lesser of each pair of elements in acc. A NaN wins, as in the built-in min.
func Min[T Ordered](acc, in []T) {
	for i, x := range in {
		acc[i] = min(acc[i], x)
	}
}

// Max keeps the greater of each pair of elements in acc. A NaN wins, as in the built-in max.
func Max[T Ordered](acc, in []T) {
	for i, x := range in {
		acc[i] = max(acc[i], x)
	}
}

// describeOp returns op for the algorithms; combine is op on bytes. They may give one of our ops any
// whole elements, but finding out whether it is ours pays only for a long buffer.
func describeOp[T Element](combine func(acc, in []byte), buf []T, op func(acc, in []T)) collective.Op {
	described := collective.Op{Combine: combine}
	if len(buf)*sizeOf[T]() >= collective.Long {
		switch nameOf(op) {
		case "Sum":
			described.Unit, described.Adds = sizeOf[T](), kindOf[T]()
		case "Prod", "Min", "Max":
			described.Unit = sizeOf[T]()
		}
	}
	return described
}

// nameOf tells functions apart, which Go cannot compare. It returns "" for a closure in
// generic code, since that is also what Sum[T] compiles to there.
func nameOf[T Element](op func(acc, in []T)) string {
	f := runtime.FuncForPC(reflect.ValueOf(op).Pointer())
	name := f.Name()
	switch ours, isOurs := strings.CutPrefix(name, reflect.TypeFor[Comm]().PkgPath()+"."); {
	case strings.Contains(name, "[...].") && strings.Contains(name, ".func"):
		return ""
	case isOurs:
		return strings.TrimSuffix(ours, "[...]")
	case strings.Contains(name, ".func"):
		return "the function at " + callsite.Line(f.FileLine(f.Entry())) // its name depends on inlining
	}
	return name
}
