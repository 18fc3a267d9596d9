package faults

import (
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const refusalNotice = "cannot reach another rank's memory"

// everyWay sends long messages between each pair: either way, in either order of arrival,
// and into a buffer that fits and one that is short. It returns what moved across memory.
func (j *job) everyWay() (crossed []uint64) {
	j.t.Helper()
	for _, a := range j.ranks {
		for _, b := range j.ranks {
			if a != b {
				succeed(transfer{Sends: true, Size: large, Early: true}.start(a, b))
				succeed(transfer{Sends: true, Size: large}.start(a, b))
				succeed(transfer{Sends: true, Size: large, Early: a.number < b.number, Missing: 1 + large/3*a.number}.start(a, b))
			}
		}
	}
	for _, report := range succeed(j.each(look{})...) {
		crossed = append(crossed, report.Stats.Moved["cross-memory"])
	}
	return crossed
}

func TestCrossMemoryIsRefused(t *testing.T) {
	for _, c := range some([]struct {
		name    string
		refused int // the ranks below this
		midRun  bool
	}{{"mid-run", 3, true}, {"from the start", 3, false}, {"on one side", 1, false}, {"on one side, mid-run", 1, true}}...) {
		t.Run(c.name, func(t *testing.T) {
			j := localJob(t, 3, "TRYST_TRANSPORT=shm")
			before := make([]uint64, len(j.ranks))
			if c.midRun {
				before = j.join().underEachProtocol(j.everyWay)
			}
			for _, r := range j.ranks[:c.refused] {
				r.forbidCrossMemory()
			}
			if !c.midRun {
				j.join()
			}
			after := j.underEachProtocol(j.everyWay)
			for i, r := range j.ranks {
				refused, notices := i < c.refused, r.notices(refusalNotice)
				if refused != (after[i] == before[i]) || c.midRun && before[i] == 0 || notices > 1 || refused != (notices == 1) {
					t.Errorf("rank %d moved %d bytes across memory and then %d, with %d notices", i, before[i], after[i]-before[i], notices)
				}
			}
			j.finish()
		})
	}
}

// underEachProtocol returns the last result.
func (j *job) underEachProtocol(f func() []uint64) (last []uint64) {
	j.t.Helper()
	for _, protocol := range some(protocols...) {
		succeed(j.each(force{protocol})...)
		last = f()
	}
	return last
}

func TestRanksInPIDNamespacesOfTheirOwn(t *testing.T) {
	h := newHost(t)
	j := newJob(t, 2, "127.0.0.1:"+rootPort, "TRYST_TRANSPORT=shm")
	for range 2 {
		cmd := self("rank")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID} // it ends with its input
		j.addCommand(h, cmd)
	}
	for i, crossed := range j.join().underEachProtocol(j.everyWay) {
		if notices := j.ranks[i].notices("PID namespace\""); crossed != 0 || notices != 1 {
			t.Errorf("rank %d moved %d bytes across memory, with %d notices", i, crossed, notices)
		}
	}
	j.finish()
}

func TestDeathIsNotTakenForARefusal(t *testing.T) {
	s := trial{env: []string{"TRYST_TRANSPORT=shm", "TRYST_PROTOCOL=sender-get"}}.stage(t)
	// The reader stops with the RTS in its hand, so its next act is to read from the dead.
	reader, dead := s.victim, s.survivor
	reader.do(arm{"taking RTS", syscall.SIGSTOP})
	pending := reader.start(recv{dead.number, large})
	dead.start(send{reader.number, large})
	reader.stops(pending)
	dead.kill()
	resume(reader)
	pending.loses(dead)
	if notices := reader.notices(refusalNotice); notices != 0 {
		t.Errorf("%d notices", notices)
	}
}

func TestPairFallsBackToTheNextTransport(t *testing.T) {
	for name, c := range map[string]struct {
		fault  forbid
		notice string
	}{
		"descriptors cannot be passed": {forbid{unix.SYS_RECVMSG, unix.MSG_CMSG_CLOEXEC, unix.EPERM}, "cannot connect over a better transport"},
		"no Unix socket can listen":    {forbid{unix.SYS_BIND, unixAddressSize, unix.EACCES}, "cannot listen for every transport"},
	} {
		t.Run(name, func(t *testing.T) {
			j := localJob(t, 3)
			broken, a, b := j.ranks[0], j.ranks[1], j.ranks[2]
			broken.do(c.fault)
			j.join()
			broken.reaches(a, "tcp")
			broken.reaches(b, "tcp")
			a.reaches(b, "shm")
			if got := broken.notices(c.notice); got != 1 || broken.notices(c.fault.Errno.Error()) == 0 {
				t.Errorf("%d notices, want 1 that gives the cause", got)
			}
			exchange(broken, a, large)
			j.finish()
		})
	}
}

// unixAddressSize is that of a rank's abstract socket: the family, and a name with a random ID.
const unixAddressSize = uint32(2 + len("@tryst-") + 26)
