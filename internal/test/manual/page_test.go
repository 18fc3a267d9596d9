package manual

import (
	"io/fs"
	"os"
	"regexp"
	"testing"
)

var root = os.DirFS("../../..")

// A fenced block has a language and a text.
var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, files fs.FS, name string) string {
	t.Helper()
	text, err := fs.ReadFile(files, name)
	ok(t, err)
	return string(text)
}
