package vet

import (
	"path/filepath"
	"testing"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/analysistest"
)

// The analyzers run as one, so that each must keep quiet on the others' cases, and the engine is loaded once.
func TestReportsAndFixes(t *testing.T) {
	if testing.Short() {
		t.Skip("type-checks the engine from source, and has no goroutines for the race pass to watch")
	}
	all := &analysis.Analyzer{Name: "all", Doc: "all", Requires: Ranks.Requires, Run: func(pass *analysis.Pass) (any, error) {
		for _, analyzer := range All {
			if _, err := analyzer.Run(pass); err != nil {
				return nil, err
			}
		}
		return nil, nil
	}}
	module, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	analysistest.RunWithSuggestedFixes(t, module, all,
		"./internal/tool/vet/testdata/cases", "./internal/tool/vet/testdata/ranks", "./internal/tool/vet/testdata/library", "./internal/tool/vet/testdata/grid", "./examples/...")
}
