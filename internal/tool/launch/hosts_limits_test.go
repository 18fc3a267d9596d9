package launch

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/settings"
)

func TestOddHostfilesTakeLittleMemory(t *testing.T) {
	const length = 1 << 18
	for text, want := range map[string]string{
		strings.Repeat("\n", length) + "a b":     fmt.Sprintf("line %d: ", length+1),
		strings.Repeat("a ", length/2):           "over 1024 bytes long",
		strings.Repeat("a", length):              "over 1024 bytes long",
		"a" + strings.Repeat(" ", length) + ":x": "whole number",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := ReadHosts(strings.NewReader(text))
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; !strings.Contains(fmt.Sprint(err), want) || took > 12*length {
			t.Errorf("%.20q: got %.200v in %d bytes of memory; want %q", text, err, took, want)
		}
	}
}

func TestHostsAreNamedNoMoreOftenThanAJobHasRanks(t *testing.T) {
	_, err := ReadHosts(strings.NewReader(strings.Repeat("a,", settings.MaxSize+1)))
	if !strings.Contains(fmt.Sprint(err), "more than 1048576 hosts") {
		t.Errorf("got %v", err)
	}
}
