package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/tool/launch"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "-kill" && boot.Launched(os.Environ()) {
		main()
		return
	}
	m.Run()
}

// Training stops short of convergence, so a step that was lost or taken twice would show.
func TestSurvivorsReachTheSerialResult(t *testing.T) {
	var serial model
	for serial.Step < *steps {
		serial.descend(serial.gradient(0, 1))
	}
	want := fmt.Sprintf("step 100: going on with 5 ranks\nstep 200: going on with 4 ranks\n"+
		"step 300: going on with 3 ranks\nafter 400 steps: %.6f\n", serial.Weights)
	for _, transport := range []string{"shm", "tcp"} {
		var output, notices strings.Builder
		err := launch.Run(t.Context(), launch.Job{
			Ranks: 6, Argv: []string{os.Args[0], "-kill", "3"}, Env: []string{"TRYST_TRANSPORT=" + transport},
			KeepGoing: true, Stdout: &output, Stderr: &notices,
		})
		exit, _ := errors.AsType[*launch.ExitError](err)
		if exit == nil || exit.Status != 128+int(syscall.SIGKILL) || output.String() != want {
			t.Errorf("%s: %v\n%s%s\nwant\n%s", transport, err, &output, &notices, want)
		}
	}
}
