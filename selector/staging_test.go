package selector

import (
	"testing"
	"time"
)

func TestAWaitingReceiverNeedsStagingToWinByHalf(t *testing.T) {
	for _, c := range []struct {
		direct        time.Duration
		receiverWaits bool
		want          bool
	}{
		{direct: 90, want: false},
		{direct: 120, want: true},
		{direct: 120, receiverWaits: true, want: false},
		{direct: 200, receiverWaits: true, want: true},
	} {
		h := new(Table).History(Sending, 1, 0, 1<<20)
		h.Worked(false, 1<<20, c.direct*time.Microsecond)
		h.Worked(true, 1<<20, 100*time.Microsecond)
		if got := h.stagesNext(c.receiverWaits); got != c.want {
			t.Errorf("%+v: staging for 100 µs was chosen: %v", c, got)
		}
	}
}
