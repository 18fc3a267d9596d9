package main

import (
	"runtime/debug"
	"strings"
	"testing"
)

// printed runs the command in this process, and returns its standard output.
func printed(args ...string) (string, error) {
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(new(strings.Builder))
	err := root.Execute()
	return out.String(), err
}

func TestVersionCommandAndFlagAgree(t *testing.T) {
	command, err := printed("version")
	if err != nil || !strings.HasPrefix(command, "tryst ") {
		t.Fatalf("version printed %q, %v", command, err)
	}
	if flag, err := printed("--version"); err != nil || flag != command {
		t.Errorf("--version printed %q, %v; want %q", flag, err, command)
	}
}

func TestVersionDescribesTheBuild(t *testing.T) {
	for _, c := range []struct{ version, cgo, first, last string }{
		{"v1.2.3", "1", "tryst v1.2.3\n", " built in\n"},
		{"", "0", "tryst (devel)\n", " not built in (no cgo)\n"},
	} {
		got := describeBuild(&debug.BuildInfo{
			Main: debug.Module{Version: c.version}, Settings: []debug.BuildSetting{{Key: "CGO_ENABLED", Value: c.cgo}},
		})
		if !strings.HasPrefix(got, c.first) || !strings.HasSuffix(got, c.last) {
			t.Errorf("%+v gives:\n%s", c, got)
		}
	}
}
