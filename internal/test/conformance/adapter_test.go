package conformance

import (
	"math"
	"os"
	"strings"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/test/skip"
	"github.com/tryst/tryst/internal/test/softverbs"
)

// sendOnly names the device on which tryst has no rings.
const sendOnly = "sendonly"

// playedDevice is what the software adapter plays for this process, if it is on one.
func playedDevice() string {
	if softverbs.Current() == nil {
		return ""
	}
	return os.Getenv("TRYST_RDMA_DEVICES")
}

// TestOnTheSoftwareAdapter runs this suite again with -verbs, a part of it on each of three devices.
func TestOnTheSoftwareAdapter(t *testing.T) {
	if *verbs || testing.Short() {
		t.Skip("needs neither -verbs nor -short")
	}
	ringless := softverbs.InfiniBand(sendOnly, 3)
	ringless.RefusesRings = true
	for _, part := range []struct {
		device softverbs.Device
		args   []string
	}{
		{softverbs.InfiniBand("plain", 1), []string{"-test.short", "-test.run=TestVerbsInFewJobs|TestOnAConnection"}},
		{softverbs.Awkward("awkward", 2), []string{"-test.run=(Rule0[1356]|PointToPoint|Stats)/././^processes"}},
		{ringless, []string{"-test.run=(Rule01|TestVerbs$)/././^processes"}},
	} {
		t.Run(part.device.Name, func(t *testing.T) {
			fabric, err := softverbs.New(part.device)
			if err != nil {
				skip.OutsideCI(t, "needs the software adapter: %v", err)
			}
			defer fabric.Close()
			cmd := fabric.Command(append(part.args, "-verbs", "-test.timeout=8m")...)
			cmd.Env = append(cmd.Env, "TRYST_RDMA_DEVICES="+part.device.Name)
			if output, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(output), "no tests to run") {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}

// requestsOf has the work requests of both sides together, for a message of one piece whose receive comes first.
var requestsOf = map[string]int{
	senderGet:   3, // RTS, read, FIN
	senderPut:   4, // RTS, CTS, write, FIN
	receiverPut: 4, // RTR, RTS, write, FIN
	hybrid:      4, // RTS, Staged, read, FIN
	cooperative: 6, // RTR, RTS, write, read, and a FIN each way
}

// longMessageCosts takes the cheapest of some turns, since credit and a sleeping rank's probe add a request to a few.
func longMessageCosts(t *rank, c *engine.Comm) {
	const size, turns = 256 << 10, 30
	peer, buf := 1-c.Rank(), make([]byte, size)
	fewest, registered := math.MaxInt, 0
	for turn := range turns {
		t.meet()
		before := c.Stats().Counters
		t.meet()
		if c.Rank() == 0 {
			t.hear(peer)
			t.ok(engine.Send(t.ctx, c, peer, 0, buf))
		} else {
			request := engine.Irecv(c, peer, 0, buf)
			t.signal(peer)
			t.ok(errOf(request.Wait(t.ctx)))
		}
		t.meet()
		after := c.Stats().Counters
		requests := int(after["rdma.work_requests"] - before["rdma.work_requests"])
		t.tell(peer, requests)
		if fewest = min(fewest, requests+t.hear(peer)); turn > 0 {
			registered += int(after["rdma.registrations"] - before["rdma.registrations"])
		}
	}
	equal(t, "work requests", fewest, requestsOf[t.protocol])
	equal(t, "registrations after the first message", registered, 0)
}
