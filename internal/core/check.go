package core

import (
	"bytes"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"
)

// Checks reports whether the ranks check each other.
func (c *Comm) Checks() bool { return c != nil && c.engine.checker != nil }

// callerLine returns the place from which the program called the engine.
func callerLine() string {
	own := reflect.TypeFor[Comm]().PkgPath()
	public := strings.TrimSuffix(own, "internal/core") + "engine"
	var callers [12]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, own+".") && !strings.HasPrefix(frame.Function, public+".") {
			return Line(frame.File, frame.Line)
		}
	}
}

// Line spells a place in the source, briefly.
func Line(file string, line int) string { return fmt.Sprintf("%s:%d", shortFile(file), line) }

func shortFile(file string) string { return path.Base(path.Dir(file)) + "/" + path.Base(file) }

// goroutineName returns the start of a stack trace, such as "goroutine 7 ". Go has no other.
func goroutineName() string {
	var trace [40]byte
	name, _, _ := bytes.Cut(trace[:runtime.Stack(trace[:], false)], []byte("["))
	return string(name)
}
