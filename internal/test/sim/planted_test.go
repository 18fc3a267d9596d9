package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var plantAll = flag.Bool("plant", false, "plant every bug, and not only a few")

// A plant is a bug, made by replacing text in a copy of one of the engine's files.
type plant struct {
	name, file string
	right      string
	wrong      string
	always     bool
}

var plants = []plant{
	// Matching.
	{name: "a later exact receive beats a wildcard", file: "core/match/posted.go", always: true,
		right: "(r == nil || w.order < r.order)", wrong: "r == nil"},
	{name: "the newest unexpected message matches", file: "core/match/unexpected.go",
		right: "return q.First().Value", wrong: "return q.Last().Value"},
	{name: "a recent receive beats one that a message has passed", file: "core/match/posted.go",
		right: "if p.indexed > 0 {", wrong: "if p.recent.Len() == 0 {"},
	{name: "a blocking receive passes the posted ones", file: "core/take.go",
		right: " || b.posted.Len() > 0 && b.posted.Takes(got)", wrong: " || got.Tag < 0"},
	{name: "a small send passes those that wait", file: "core/send.go",
		right: "case p.waiting.Len() == 0 && p.canSend() &&", wrong: "case p.canSend() &&"},
	{name: "an RTR ignores the envelopes that it crossed", file: "core/match/rtrs.go",
		right: "ahead--", wrong: "continue"},
	{name: "an RTR is sent behind a wildcard", file: "core/match/posted.go",
		right: "p.wildcards > 0 && p.firstWildcard(r.key) != nil", wrong: "false"},

	// Buffers.
	{name: "a cancelled receive leaves its RTR out", file: "core/match/posted.go",
		right: "if r.queue == nil || r.order > r.queue.state.newest {", wrong: "if true {"},
	{name: "a buffer stays exposed", file: "core/op.go",
		right: "o.peer.unexpose(&o.region)", wrong: "o.region = wire.Region{}"},
	{name: "a staged send goes on from the program's buffer", file: "core/staging.go", always: true,
		right: "s.data, s.op, o.sending = s.staging, nil, nil", wrong: "s.op, o.sending = nil, nil"},
	{name: "a cooperative send ends with its own half", file: "../rendezvous/rendezvous.go",
		right: "if !s.theirs {\n\t\ts.port.Finish()", wrong: "if true {\n\t\ts.port.Finish()"},
	{name: "a refused read skips a byte", file: "core/move.go",
		right: "pt.move.Remote = wire.Region{}", wrong: "pt.move.Remote, m.Done = wire.Region{}, m.Done+1"},
	{name: "requests fail before the fence", file: "core/departure.go",
		right: "if !p.link.Fence() {", wrong: "if p.link.Fence(); false {"},

	// Outcomes.
	{name: "an Ssend ends unmatched", file: "core/send.go",
		right: "o.newSending(syncSending)", wrong: "o.finishSend(rendezvous.Eager)"},
	{name: "a FIN passes a write that is not ordered", file: "../rendezvous/rendezvous.go",
		right: "ordered && s.hasty", wrong: "s.hasty"},
	{name: "a send fails because a Goodbye has passed its completion", file: "core/departure.go",
		right: "s.machine.PeerExited()", wrong: "_ = s"},
	{name: "a cancelled send does not ask its receiver", file: "core/op.go",
		right: "o.sending.retract()", wrong: "o.sending.release().finish(cause)"},
	{name: "a lost message is skipped in silence", file: "core/recv.go",
		right: "m.state != lost || m.sent || key.Source != match.Any", wrong: "m.state != lost"},
	{name: "Close does not wait for staged messages", file: "core/close.go",
		right: " && p.staged == 0", wrong: ""},
	{name: "what a dead rank had staged is left unread", file: "core/departure.go",
		right: "p.salvage()", wrong: ""},
	{name: "a send completes with its record in the backlog", file: "core/survival.go",
		right: "|| p.hasSentAll() {", wrong: "|| true {"},

	// Hangs.
	{name: "credit never comes back", file: "core/credit.go",
		right: "p.owed.bytes += bytes", wrong: "_ = bytes"},
	{name: "a probe is not shown a new message", file: "core/message.go", always: true,
		right: "o.key().Accepts(m.entry.Key) {", wrong: "o.key() == m.entry.Key {"},
	{name: "a receive behind the limit waits in silence", file: "core/progress.go",
		right: "e.reviewStalls()", wrong: "e.stalls.reviewAt = 0"},
	{name: "staged messages are not pulled from a closing rank", file: "core/message.go",
		right: "if m.state != staged {", wrong: "if true {"},
	{name: "the background sleeps without arming", file: "core/progress.go",
		right: "if !s.Arm() {", wrong: "if s == nil {"},

	// Collectives.
	{name: "other ranks are not told that a collective has failed", file: "core/rounds/rounds.go",
		right: "q.breakFrom(breaks, err)", wrong: "_ = breaks"},
	{name: "a collective goes on when another overlaps it", file: "core/rounds/rounds.go",
		right: "q.Cancel(q.blocking.Tag, ErrOverlapped)", wrong: ""},
	{name: "Reduce combines into every rank's buffer", file: "core/collective/reduce.go",
		right: "if g.rank == root {\n\t\tin =", wrong: "if true {\n\t\tin ="},

	// Recovery.
	{name: "deaths are not passed on", file: "core/failure/overlay.go",
		right: "m.toldDeaths < len(d.deaths);", wrong: "false;"},
	{name: "only its users hear of a revocation", file: "core/revoke.go",
		right: "\t}\n\tc.spread()\n", wrong: "\t}\n"},
	{name: "the root of an agreement does not wait for the votes", file: "core/agreement/agreement.go",
		right: "m.lead(voted)", wrong: "m.lead(true)"},
	{name: "neither end of a cut link resigns", file: "core/failure/overlay.go",
		right: "d.reportedDead(witness)", wrong: ""},

	// Planned channels.
	{name: "a message is ready before the receiver has copied its share", file: "core/planned/recv.go", always: true,
		right: "if s.missing > 0 {", wrong: "if s.missing != 1 && ch.share < ch.size {"},
	{name: "DropOldest drops the newest message", file: "core/planned/recv.go",
		right: "ch.recycle(ch.ready.Pop())", wrong: "s.node.Remove()\n\t\tch.recycle(s)"},
	{name: "a Close that has dropped messages gives io.EOF", file: "core/planned/close.go",
		right: "ch.closed && !ch.stopped {", wrong: "ch.closed {"},
	{name: "a Commit waits for a clock after its rank has ended", file: "core/planned/close.go",
		right: "s.stopReading()", wrong: ""},
}

// overlay returns the file for go test -overlay.
func (p plant) overlay(t *testing.T) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../..", p.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(path)
	if n := strings.Count(string(source), p.right); err != nil || n != 1 {
		t.Fatalf("%s has %q %d times, so the plant needs updating (%v)", p.file, p.right, n, err)
	}
	folder := t.TempDir()
	mutant, overlay := filepath.Join(folder, "mutant.go"), filepath.Join(folder, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {path: mutant}})
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{mutant: strings.Replace(string(source), p.right, p.wrong, 1), overlay: string(replace)} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return overlay
}

var verdict = regexp.MustCompile(`seed \d+: .*`)

func TestPlantedBugsAreCaught(t *testing.T) {
	for _, p := range plants {
		t.Run(p.name, func(t *testing.T) {
			overlay := p.overlay(t)
			if !*plantAll && (!p.always || raceEnabled || testing.Short()) {
				t.Skip("each takes a build; -plant runs all")
			}
			judge := "^TestRandomSchedules$"
			if strings.HasPrefix(p.file, "core/planned/") {
				judge = "^TestRandomChannels$"
			}
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", ".",
				"-run", judge, "-seeds", "30000", "-timeout", "3m").CombinedOutput() // which should fail
			if !verdict.Match(output) {
				t.Fatalf("no run failed:\n%s", output)
			}
			t.Logf("%s", verdict.Find(output))
		})
	}
}
