package main

import (
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestTuneKeepsAProfileThatHasEntries(t *testing.T) {
	const edited, empty = "tryst profile 1\r\n  send a.go:1 1MiB all 0 hybrid 0s 0s 0s\r\nend\r\n", "tryst profile 1\nend\n"
	path := filepath.Join(t.TempDir(), profileName)
	for _, text := range []string{edited, empty, "# another\n" + empty} {
		if err := replaceProfile(io.Discard, path, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	if old, err := os.ReadFile(path + ".old"); string(old) != edited {
		t.Errorf("kept %q, %v", old, err)
	}
}
