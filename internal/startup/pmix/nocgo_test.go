//go:build !cgo

package pmix

import (
	"fmt"
	"strings"
	"testing"
)

func TestBuildWithoutCgoSaysWhatIsMissing(t *testing.T) {
	if _, err := Connect(t.Context(), 0); !strings.Contains(fmt.Sprint(err), "CGO_ENABLED=1") {
		t.Errorf("got %v", err)
	}
}
