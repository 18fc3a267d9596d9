package soak

import (
	"errors"
	"fmt"
	"testing"
)

// judge compares the sends that completed with what their receivers made of them,
// once all ranks have ended. It reports the first loss of each stream.
func judge(p *plan, l *ledger, transport string) (err error) {
	for index, s := range p.steps {
		for _, st := range s.streams {
			closed := l.ranks[st.from].closed.Load()
			for i := range st.sizes {
				if loss := loss(&l.messages[st.first+i], closed, transport); loss != "" {
					err = errors.Join(err, fmt.Errorf("in %s, %s %s", p.describe(index), st.describe(i), loss))
					break
				}
			}
		}
	}
	return err
}

// loss says how a message was lost against the rules, or nothing if it was not.
func loss(m *messageEntry, senderClosed bool, transport string) string {
	switch receipt := m.receipt.Load(); {
	case !m.completed.Load() || receipt == unasked || receipt == arrived:
		return ""
	case receipt == skipped:
		return "was lost with no error at its receiver, though its send had completed"
	case senderClosed:
		return "was lost, though its send and its sender's Close had succeeded"
	case transport == "shm":
		return "was lost with its sender, though its send had completed"
	}
	return ""
}

func TestJudgeAllowsOnlyReportedLossesOfTheDeadOffShm(t *testing.T) {
	for _, tc := range []struct {
		completed, closed bool
		receipt           int32
		transport         string
		allowed           bool
	}{
		{true, true, arrived, "shm", true},
		{true, true, unasked, "shm", true},
		{false, true, skipped, "shm", true},
		{true, false, failed, "tcp", true},
		{true, false, skipped, "tcp", false},
		{true, true, failed, "tcp", false},
		{true, false, failed, "shm", false},
	} {
		p := &plan{steps: []step{{streams: []stream{{from: 1, sizes: []int{8}}}}}}
		l := &ledger{ranks: make([]rankEntry, 2), messages: make([]messageEntry, 1)}
		l.ranks[1].closed.Store(tc.closed)
		l.messages[0].completed.Store(tc.completed)
		l.messages[0].receipt.Store(tc.receipt)
		if err := judge(p, l, tc.transport); (err == nil) != tc.allowed {
			t.Errorf("%+v: the verdict is %v", tc, err)
		}
	}
}
