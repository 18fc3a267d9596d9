package cpu

import (
	"runtime"
	"testing"
)

//go:noinline
func callerLine() int {
	frame, _ := runtime.CallersFrames([]uintptr{Caller()}).Next()
	return frame.Line
}

//go:noinline
func called[T int]() T { return T(callerLine()) }

func inlined() int { return callerLine() }

var wrapped = called[int]

func TestCallerSeesThroughInliningAndWrappers(t *testing.T) {
	here := func() int {
		_, _, line, _ := runtime.Caller(1)
		return line
	}
	for range 3 {
		for i, lines := range [][2]int{
			{called[int](), here()},
			{called[int](), here()},
			{inlined(), here()},
			{inlined(), here()},
			{wrapped(), here()},
			{wrapped(), here()},
		} {
			if lines[0] != lines[1] {
				t.Errorf("call %d is on line %d, want %d", i, lines[0], lines[1])
			}
		}
	}
}
