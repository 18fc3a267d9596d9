package shortage

import (
	"testing"
	"time"
)

func TestSpellIsReportedOnceWhenItHasLasted(t *testing.T) {
	var s Spell
	now := time.Now()
	reports := func(attempts int, apart time.Duration) (n int) {
		for range attempts {
			now = now.Add(apart)
			if s.Fail(now) {
				n++
			}
		}
		return n
	}
	if reports(100, time.Millisecond) != 0 {
		t.Error("a burst of failures has lasted")
	}
	s.Succeed()
	if reports(2, lastingTime) != 0 {
		t.Error("two failures, with the process stopped between them, have lasted")
	}
	for spell := range 2 {
		if got := reports(100, longestPause); got != 1 {
			t.Errorf("spell %d was reported %d times", spell, got)
		}
		now = now.Add(respite)
	}
}
