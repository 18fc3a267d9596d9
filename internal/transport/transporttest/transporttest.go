// Package transporttest checks a transport against the contract of package
// transport, with several instances of it in one process.
//
// It is a part of tryst's own tests, not API.
package transporttest

import (
	"maps"
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/transport"
)

// An Opener makes an instance of the transport under test.
type Opener = func(transport.Host) (transport.Transport, error)

var rules = []struct {
	name  string
	check func(*testing.T, *Cluster)
}{
	{"TraitsMeetTheMinimums", traitsMeetTheMinimums},
	{"RecordsKeepOrderAndSize", recordsKeepOrderAndSize},
	{"RecordsBeforeStartAreKept", recordsBeforeStartAreKept},
	{"HintLosesNothing", hintLosesNothing},
	{"ReceiverMayReply", receiverMayReply},
	{"ArmedNodeWakes", armedNodeWakes},
	{"FullLinkWakesOnRoom", fullLinkWakesOnRoom},
	{"StoppedPeerHoldsUpNoOther", stoppedPeerHoldsUpNoOther},
	{"ManySendersKeepTheirOrders", manySendersKeepTheirOrders},
	{"RefusedLandingDeliversNothing", refusedLandingDeliversNothing},
	{"MovesCopyExactlyTheirRange", movesCopyExactlyTheirRange},
	{"ManyMovesAtOnce", manyMovesAtOnce},
	{"RecordFollowsWrite", recordFollowsWrite},
	{"FenceSilencesTheReceiver", fenceSilencesTheReceiver},
	{"FenceProtectsExposedMemory", fenceProtectsExposedMemory},
	{"FenceProtectsMovingMemory", fenceProtectsMovingMemory},
	{"DrainedRecordsPrecedeDown", drainedRecordsPrecedeDown},
	{"ClosingUnstartedLinkIsDown", closingUnstartedLinkIsDown},
	{"JoinFailsIfThePeerLeaves", joinFailsIfThePeerLeaves},
}

// Run checks every rule, with nodes that sleep when idle and with nodes that
// spin, and that no descriptor is left open or could be inherited. No other test
// may run meanwhile.
func Run(t *testing.T, open Opener) {
	// Go's poller and the transport's libraries may open descriptors for good.
	t.Run("Connects", func(t *testing.T) {
		c := NewCluster(t, open)
		a, b := c.Pair()
		exchange(c, a, b, Records(0, 1, headSize))
	})
	for _, rule := range rules {
		for _, mode := range []string{"sleeping", "spinning"} {
			t.Run(rule.name+"/"+mode, func(t *testing.T) {
				before := descriptors(t)
				t.Cleanup(func() {
					for fd, target := range descriptorsSince(t, before) {
						t.Errorf("descriptor %d (%s) was left open", fd, target)
					}
				})
				c := NewCluster(t, open)
				c.spin = mode == "spinning"
				rule.check(t, c)
				for fd, target := range descriptorsSince(t, before) {
					if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
						t.Errorf("descriptor %d (%s) is not closed on exec", fd, target)
					}
				}
			})
		}
	}
}

func descriptors(t *testing.T) map[int]string {
	entries, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	open := map[int]string{}
	for _, entry := range entries {
		// The directory's own descriptor is closed by now.
		if target, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil {
			fd, err := strconv.Atoi(entry.Name())
			must(t, err)
			open[fd] = target
		}
	}
	return open
}

func descriptorsSince(t *testing.T, before map[int]string) map[int]string {
	now := descriptors(t)
	maps.DeleteFunc(now, func(fd int, target string) bool { return before[fd] == target })
	return now
}
