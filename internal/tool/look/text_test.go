package look

import (
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/inspect"
)

func TestTextSaysWhatCannotBeSeen(t *testing.T) {
	wait := func(needs ...[]int) inspect.Wait { return inspect.Wait{Needs: needs} }
	var out strings.Builder
	err := Report{Jobs: []JobReport{{ID: "a", Size: 9, Ranks: []Rank{
		{Rank: 0, Snapshot: &inspect.Snapshot{
			Waits:   []inspect.Wait{wait([]int{5}, []int{1, 2, 3, 7}, []int{4}), wait(), wait(), {Agreement: true}},
			Peers:   []inspect.Peer{{Rank: 8, State: "failed", Cause: "EOF"}},
			Revoked: []int{2}, Omitted: inspect.Omitted{Requests: 5, Waits: 1},
		}},
		{Rank: 1, Snapshot: &inspect.Snapshot{Closing: true}},
	}}}}.WriteText(&out)
	for _, want := range []string{
		"waits for 4-5 and any of 1-3,7; for a transfer or a link; for an agreement; for more than is shown", "in Close",
		"other hosts, or ended: 7", "and 5 more requests", "peers 8: failed, EOF", "communicator #2 is revoked",
	} {
		if err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("no %q in (%v)\n%s", want, err, &out)
		}
	}
}
