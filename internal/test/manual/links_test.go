package manual

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeSpan = regexp.MustCompile("`[^`\n]*`")
	link     = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// GitHub makes an anchor of a heading by dropping these characters, and turning spaces into hyphens.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func anchors(text string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
		name := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}

// localLinks returns the targets of a page's links, other than those on the web. Code has no
// links, though a call of a generic function looks like one.
func localLinks(text string) (targets []string) {
	prose := codeSpan.ReplaceAllString(fenced.ReplaceAllString(text, ""), "")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		if !strings.Contains(match[1], "://") {
			targets = append(targets, match[1])
		}
	}
	return targets
}

func brokenLinks(t *testing.T, files fs.FS, page string) (broken []string) {
	t.Helper()
	for _, target := range localLinks(read(t, files, page)) {
		relative, anchor, _ := strings.Cut(target, "#")
		file := page
		if relative != "" {
			file = path.Join(path.Dir(page), relative)
		}
		_, err := fs.Stat(files, file)
		if err != nil || anchor != "" && !slices.Contains(anchors(read(t, files, file)), anchor) {
			broken = append(broken, target)
		}
	}
	return broken
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	pages, err := fs.Glob(root, pattern)
	if len(pages) == 0 {
		t.Fatalf("no page matches %s: %v", pattern, err)
	}
	return pages
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range slices.Concat(glob(t, "*.md"), glob(t, "docs/*.md"), glob(t, "examples/*.md")) {
		for _, target := range brokenLinks(t, root, page) {
			t.Errorf("%s links to %s, which does not exist", page, target)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	files := fstest.MapFS{
		"b.md": {Data: []byte("## `Run`, and more\n```sh\n# comment\n```\n")},
		"docs/a.md": {Data: []byte("# Top\n[a](#top) [b](../b.md#run-and-more) [c](https://example.invalid) `Alloc[T](c)`\n" +
			"[`d`](b.md) [e](#bottom) [f](../b.md#comment)\n")},
	}
	got, want := brokenLinks(t, files, "docs/a.md"), []string{"b.md", "#bottom", "../b.md#comment"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	listed := localLinks(read(t, root, "README.md"))
	for _, page := range glob(t, "docs/*.md") {
		if !slices.Contains(listed, page) {
			t.Errorf("README.md does not link to %s", page)
		}
	}
}
