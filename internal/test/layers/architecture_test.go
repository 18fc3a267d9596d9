package layers

import (
	"io/fs"
	"regexp"
	"testing"
)

// A link whose text is a `name` promises that its file declares that.
var codeLink = regexp.MustCompile("\\[(?:`(\\w+)`|[^]]*)\\]\\(\\.\\./([^)]+\\.go)\\)")

func TestArchitectureLinksToCodeThatExists(t *testing.T) {
	page, err := fs.ReadFile(root, "docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	links := codeLink.FindAllStringSubmatch(string(page), -1)
	if len(links) == 0 {
		t.Fatal("the page links to no code")
	}
	for _, link := range links {
		name, file := link[1], link[2]
		code, err := fs.ReadFile(root, file)
		if err != nil {
			t.Errorf("docs/architecture.md: %v", err)
		} else if name != "" && !regexp.MustCompile(`(?m)^(func (\(.*?\) )?|type |var |const )`+name+`\b`).Match(code) {
			t.Errorf("docs/architecture.md looks for %s in %s, which does not declare it", name, file)
		}
	}
}
