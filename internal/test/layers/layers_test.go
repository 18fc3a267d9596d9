package layers

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/tryst/tryst/"

var root = os.DirFS("../../..")

// A source is one Go file, whatever its build tags.
type source struct {
	name, pkg, doc string
	imports        []string
}

func (s source) folder() string { return path.Dir(s.name) }

func parse(t *testing.T, name string, text []byte) source {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly|parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	s := source{name: name, pkg: file.Name.Name, doc: strings.Join(strings.Fields(file.Doc.Text()), " ")}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
		s.imports = append(s.imports, imported)
	}
	return s
}

// readSources leaves out tests, and the doc.go that is all the rest of a package of tests.
func readSources(t *testing.T) (sources []source) {
	t.Helper()
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch base := path.Base(name); {
		case err != nil:
			return err
		case entry.IsDir() && (name == "build" || base == "testdata" || name != "." && base[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		s := parse(t, name, text)
		if path.Base(name) != "doc.go" || len(s.imports) > 0 || hasCodeBeside(name) {
			sources = append(sources, s)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return sources
}

func hasCodeBeside(name string) bool {
	files, _ := fs.Glob(root, path.Dir(name)+"/*.go") // the pattern is sound
	return slices.ContainsFunc(files, func(other string) bool { return other != name && !strings.HasSuffix(other, "_test.go") })
}

func among(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		top, below := strings.CutSuffix(pattern, "/...")
		return name == top || below && strings.HasPrefix(name, top+"/")
	})
}

// layerOf returns the first that takes folder in, or -1.
func layerOf(folder string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return among(layer, folder) })
}

var disowns = regexp.MustCompile(`It is a part of .*(programs import package engine instead|not API)\.`)

// offences lists where the sources break the rules.
func offences(sources []source) (found []string) {
	docs := map[string]string{} // of the packages that users can import, and should not
	for _, s := range sources {
		if layerOf(s.folder()) < 0 {
			found = append(found, fmt.Sprintf("%s is in no layer: add it to the table", s.folder()))
			continue
		}
		if s.pkg != "main" && !among(offered, s.folder()) && !strings.HasPrefix(s.name, "internal/") {
			docs[s.folder()] += s.doc
		}
		for _, imported := range s.imports {
			if why := objection(s, imported); why != "" {
				found = append(found, fmt.Sprintf("%s imports %s: %s", s.name, strings.TrimPrefix(imported, module), why))
			}
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(docs)) {
		if !disowns.MatchString(docs[folder]) {
			found = append(found, fmt.Sprintf("the package comment of %s does not say that it is not for users", folder))
		}
	}
	return slices.Compact(found)
}

// objection says why s may not have an import, if that is so.
func objection(s source, imported string) string {
	imported, ours := strings.CutPrefix(imported, module)
	domain, _, _ := strings.Cut(imported, "/")
	layer := layerOf(s.folder())
	switch files, confined := onlyIn[imported]; {
	case confined && !among(files, s.name):
		return "only the files in the table may"
	case ours && layerOf(imported) >= layer:
		return "that is not in a lower layer"
	case !ours && layer <= layerOf("engine") && (among(commandOnly, imported) || strings.Contains(domain, ".") && !among(libraryModules, imported)):
		return "every user's program would link it"
	}
	for _, ban := range bans {
		if among(ban.who, s.folder()) && among(ban.what, imported) {
			return ban.why
		}
	}
	return ""
}

func TestImportsKeepTheRules(t *testing.T) {
	for _, offence := range offences(readSources(t)) {
		t.Error(offence)
	}
}

func TestRulesNameOnlyWhatExists(t *testing.T) {
	sources := readSources(t)
	folders := slices.Concat(layers...)
	for _, ban := range bans {
		folders = append(folders, ban.who...)
	}
	for _, folder := range folders {
		if !slices.ContainsFunc(sources, func(s source) bool { return among([]string{folder}, s.folder()) }) {
			t.Errorf("there is no package %s", folder)
		}
	}
	for imported, files := range onlyIn {
		for _, file := range files {
			if !slices.ContainsFunc(sources, func(s source) bool { return among([]string{file}, s.name) && slices.Contains(s.imports, imported) }) {
				t.Errorf("%s does not import %s: take it out of the table", file, imported)
			}
		}
	}
}

func TestNoToolIsInALayerOfTheLibrary(t *testing.T) {
	for _, folder := range slices.Concat(layers[:layerOf("engine")]...) {
		if among([]string{"internal/tool/...", "internal/test/..."}, folder) {
			t.Errorf("%s is in a layer that engine may import", folder)
		}
	}
}

func TestPlantedOffencesAreFound(t *testing.T) {
	sources := readSources(t)
	known := offences(sources)
	for _, plant := range []struct{ file, imported, want string }{
		{"internal/fresh/x.go", "fmt", "is in no layer"},
		{"internal/core/x.go", module + "engine", "not in a lower layer"},
		{"shm/x.go", module + "tcp", "not in a lower layer"},
		{"engine/x.go", module + "internal/tool/launch", "not in a lower layer"},
		{"internal/trace/x.go", module + "internal/tool/jsonlimit", "not in a lower layer"},
		{"engine/x.go", "github.com/spf13/cobra", "would link it"},
		{"internal/trace/x.go", "github.com/cilium/ebpf", "would link it"},
		{"internal/startup/boot/x.go", "os/exec", "would link it"},
		{"rdma/x.go", "C", "only the files in the table"},
		{"tcp/x.go", "unsafe", "only the files in the table"},
		{"rendezvous/x.go", "os", "no I/O"},
		{"selector/x.go", "net/netip", "no I/O"},
		{"internal/core/match/x.go", "syscall", "no I/O"},
		{"tcp/x.go", module + "rendezvous", "knows nothing of tags"},
		{"internal/core/x.go", module + "shm", "as arguments"},
		{"examples/hello/x.go", module + "internal/wire", "only what a user has"},
		{"examples/fresh/x.go", "fmt", "not for users"},
	} {
		name := "x"
		if path.Dir(plant.file) == "examples/hello" {
			name = "main"
		}
		planted := parse(t, plant.file, fmt.Appendf(nil, "//go:build never\n\npackage %s\nimport %q", name, plant.imported))
		found := slices.DeleteFunc(offences(append(slices.Clone(sources), planted)), func(o string) bool { return slices.Contains(known, o) })
		if len(found) != 1 || !strings.Contains(found[0], plant.want) {
			t.Errorf("with %s importing %s, found %q, want one with %q", plant.file, plant.imported, found, plant.want)
		}
	}
}
