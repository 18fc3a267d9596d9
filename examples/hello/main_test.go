package main

import (
	"os"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/tool/launch"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 1 && boot.Launched(os.Environ()) {
		main()
		return
	}
	m.Run()
}

func TestEveryRankGreets(t *testing.T) {
	for _, transport := range []string{"shm", "tcp"} {
		var output strings.Builder
		err := launch.Run(t.Context(), launch.Job{
			Ranks: 3, Argv: os.Args[:1], Env: []string{"TRYST_TRANSPORT=" + transport}, Stdout: &output, Stderr: &output,
		})
		want := "hello from rank 0 of 3\n" +
			"hello from rank 1 of 3, over " + transport + "\n" +
			"hello from rank 2 of 3, over " + transport + "\n"
		if err != nil || output.String() != want {
			t.Errorf("%s: %v\n%s", transport, err, &output)
		}
	}
}
