package vet

import (
	"path/filepath"
	"testing"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/analysistest"
)

// The analyzers run as one, so that each must keep quiet on the other's cases, and the engine is loaded once.
func TestReportsAndFixes(t *testing.T) {
	if testing.Short() {
		t.Skip("type-checks the engine from source, and has no goroutines for the race pass to watch")
	}
	both := &analysis.Analyzer{Name: "both", Doc: "both", Run: func(pass *analysis.Pass) (any, error) {
		if _, err := Requests.Run(pass); err != nil {
			return nil, err
		}
		return Overlap.Run(pass)
	}}
	module, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	analysistest.RunWithSuggestedFixes(t, module, both, "./internal/tool/vet/testdata/cases", "./examples/stencil/...")
}
