package admission

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

const (
	us = time.Microsecond
	ms = time.Millisecond
)

// newLink carries a megabyte in a millisecond.
func newLink(latency time.Duration) *Link {
	return &Link{Latency: latency, Rate: 1, Window: 100_000, Step: 200_000}
}

func TestVerdicts(t *testing.T) {
	near, other, far := newLink(us), newLink(us), newLink(ms)
	most := func(name string, link *Link, sending bool) Channel {
		return Channel{Name: name, Link: link, Sending: sending, Size: 600_000, Buffers: 2, Period: ms}
	}
	bulk := Channel{Name: "bulk", Link: near, Size: 1_000_000, Buffers: 8}
	urgent := func(link *Link, priority int, deadline time.Duration) Channel {
		return Channel{Name: "urgent", Link: link, Size: 8, Buffers: 1, Priority: priority, Deadline: deadline}
	}
	for name, test := range map[string]struct {
		channels []Channel
		want     string
	}{
		"nothing":                    {},
		"no demands":                 {[]Channel{bulk, bulk}, ""},
		"most of a link":             {[]Channel{most("a", near, true)}, ""},
		"that twice":                 {[]Channel{most("a", near, true), most("b", near, true)}, "b does not fit: a message takes 601µs and its period is 1ms, which brings the load to 121%"},
		"to two peers":               {[]Channel{most("a", near, true), most("b", other, true)}, "b does not fit"},
		"in both directions":         {[]Channel{most("a", near, true), most("b", near, false)}, ""},
		"too few buffers":            {[]Channel{most("a", far, true)}, "a does not fit: a buffer comes back after 2.61ms"},
		"which drops do not need":    {[]Channel{{Link: far, Size: 8, Buffers: 1, Period: ms, DropOldest: true}}, ""},
		"a deadline within latency":  {[]Channel{urgent(far, 0, ms)}, "urgent does not fit"},
		"behind bulk":                {[]Channel{urgent(near, 0, 8*ms), bulk}, "urgent does not fit: a message can take 8.01ms"},
		"ahead of bulk":              {[]Channel{urgent(near, 1, 110*us), bulk}, ""},
		"but not of what is sent":    {[]Channel{urgent(near, 1, 90*us), bulk}, "urgent does not fit"},
		"beside bulk to another":     {[]Channel{urgent(other, 0, 210*us), bulk}, ""},
		"which has its turn, though": {[]Channel{urgent(other, 1, 190*us), bulk}, "urgent does not fit"},
	} {
		err := Check(test.channels)
		if (err == nil) != (test.want == "") || err != nil && !strings.HasPrefix(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

// worstResponses simulates a link that sends a byte a tick, of the oldest message of the first
// channel that has one. All channels begin at once, which is the worst case.
func worstResponses(channels []Channel, ticks int) []time.Duration {
	worst, sent := make([]time.Duration, len(channels)), make([]int, len(channels))
	for now := range time.Duration(ticks) {
		for i, c := range channels {
			if released := time.Duration(sent[i]/c.Size) * c.Period; released <= now {
				sent[i]++
				worst[i] = max(worst[i], now+1-released)
				break
			}
		}
	}
	return worst
}

func TestResponseTimesAreThoseOfASimulatedLink(t *testing.T) {
	const allPeriodsDivide = 720
	periods := []time.Duration{16, 18, 30, 45, 72, 80, 120}
	random, compared := rand.New(rand.NewPCG(1, 2)), 0
	for range 500 {
		// Without latency and a window, nothing but the other channels delays a message.
		link := &Link{Rate: 1, Window: 1, Step: 1}
		channels := make([]Channel, 1+random.IntN(4))
		for i := range channels {
			channels[i] = Channel{Link: link, Size: 1 + random.IntN(20), Buffers: 1, Priority: -i, Period: periods[random.IntN(len(periods))]}
		}
		if Check(channels) != nil {
			continue
		}
		last := &channels[len(channels)-1] // which waits for no lower one's window
		worst := worstResponses(channels, allPeriodsDivide)[len(channels)-1]
		if last.Deadline = worst; Check(channels) != nil {
			t.Fatalf("%+v is refused, and meets its deadline", channels)
		}
		if last.Deadline = worst - 1; worst > 1 && Check(channels) == nil {
			t.Fatalf("%+v is admitted, and takes %v", channels, worst)
		}
		compared++
	}
	if compared < 200 {
		t.Errorf("only %d sets of channels were light enough to compare", compared)
	}
}
