package callsite

import (
	"fmt"
	"path"
	"reflect"
	"regexp"
	"runtime"
	"strings"

	"github.com/tryst/tryst/internal/trace"
)

// A Stack reaches from inside the core to the program, even by way of Dup and both Splits.
type Stack [8]uintptr

// Here returns the stack above its caller.
func Here() (s Stack) {
	runtime.Callers(3, s[:])
	return s
}

// library matches the functions of package engine, and those of the core and its parts.
var library = func() *regexp.Regexp {
	module, _, _ := strings.Cut(reflect.TypeFor[Stack]().PkgPath(), "/internal/")
	return regexp.MustCompile("^" + regexp.QuoteMeta(module) + `/(engine\.|internal/core[./])`)
}()

// Site returns the program's frame, and names the call after the function that it called.
func (s Stack) Site() trace.Site {
	frames, call := runtime.CallersFrames(s[:]), ""
	for {
		frame, more := frames.Next()
		if !more || !library.MatchString(frame.Function) {
			return trace.Site{Call: call, Function: frame.Function, File: shortFile(frame.File), Line: frame.Line}
		}
		call = strings.TrimSuffix(frame.Function, "[...]")
		call = call[strings.LastIndexByte(call, '.')+1:]
	}
}

// Line spells the program's place in the source.
func (s Stack) Line() string {
	site := s.Site()
	return Line(site.File, site.Line)
}

// Line spells a place in the source, briefly.
func Line(file string, line int) string { return fmt.Sprintf("%s:%d", shortFile(file), line) }

func shortFile(file string) string { return path.Base(path.Dir(file)) + "/" + path.Base(file) }
