package launch

import (
	"io"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/pmi"
)

// FuzzPMIServer checks that each line from a rank gets one reply, of one line.
func FuzzPMIServer(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=put key=a value=b\ncmd=barrier_in\ncmd=get key=a\ncmd=finalize\n")
	f.Add("cmd=abort exitcode=-256\n\n\r\ncmd=get_maxes\n")
	f.Add("cmd=put key=a value=" + strings.Repeat("b", pmi.MaxLine) + "\ncmd=get key=a\n")
	f.Fuzz(func(t *testing.T, commands string) {
		due := 0
		for line := range strings.Lines(commands + "\n") {
			if len(line) > pmi.MaxLine {
				break
			}
			due++
		}
		s := newPMIServer(1)
		var replies strings.Builder
		s.serve(0, struct {
			io.ReadCloser
			io.Writer
		}{io.NopCloser(strings.NewReader(commands + "\n")), &replies})

		for line := range strings.Lines(replies.String()) {
			if due--; !strings.HasPrefix(line, "cmd=") || pmi.Parse(line)["rc"] == "" {
				t.Errorf("the reply %q", line)
			}
		}
		if due != 0 {
			t.Errorf("%d commands more than replies", due)
		}
		if len(s.store) > maxKeysPerRank+1 {
			t.Errorf("the store has %d keys", len(s.store))
		}
		if len(s.aborts) > 0 {
			if status := (<-s.aborts).Status; status < 1 || status > 255 {
				t.Errorf("an abort with status %d", status)
			}
		}
	})
}
