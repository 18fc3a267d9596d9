package main

import (
	"errors"
	"fmt"
	"testing"

	"github.com/tryst/tryst/internal/tool/launch"
)

func TestExitStatus(t *testing.T) {
	for want, err := range map[int]error{
		1: errors.New("anything else"), 3: errUnsound, 7: &launch.ExitError{Status: 7}, 124: launch.ErrTimeout, 127: launch.ErrProgram,
	} {
		if got := exitStatus(fmt.Errorf("wrapped: %w", err)); got != want {
			t.Errorf("%v gives %d, want %d", err, got, want)
		}
	}
}
