package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/launch"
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

func TestHelpNeedsACommand(t *testing.T) {
	for _, args := range [][]string{{"help", "nope"}, {"help", "bench", "nope"}} {
		if _, err := printed(args...); err == nil || !strings.Contains(err.Error(), `unknown command "nope"`) {
			t.Errorf("%q gives %v", args, err)
		}
	}
	if out, err := printed("help", "tune", "report"); err != nil || !strings.Contains(out, "tryst tune report [DIR]") {
		t.Errorf("help tune report printed %q, %v", out, err)
	}
}
