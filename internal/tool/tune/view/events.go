package view

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/tool/tune"
)

// A flow binds to the slice around its time, so it stays this far inside one.
const inset = 2 * time.Nanosecond

// An event is one of the Trace Event Format. Its time is in microseconds.
type event struct {
	Phase    string     `json:"ph"`
	Name     string     `json:"name,omitempty"`
	Category string     `json:"cat,omitempty"`
	Time     float64    `json:"ts"`
	Process  int        `json:"pid"`
	Thread   int        `json:"tid"`
	Flow     int        `json:"id,omitempty"`
	Binding  string     `json:"bp,omitempty"`
	Args     *arguments `json:"args,omitempty"`
}

type arguments struct {
	Name     string `json:"name,omitempty"`
	Message  string `json:"message,omitempty"`
	Protocol string `json:"protocol,omitempty"`
	Order    string `json:"order,omitempty"`
	Waited   string `json:"waited,omitempty"`
}

// A request is one end of a message.
type request struct {
	tune.End
	message *tune.Message
	flow    int // 0 if the clocks put the receive's end before the send's start
	sends   bool
}

// A track is a viewer's thread. Requests that overlap need one each, or their slices would not nest.
type track struct {
	thread int
	free   time.Duration
}

// WriteEvents writes the sampled messages as trace-event JSON. A rank is a process, a request is a
// slice with its calls inside, and a flow leads from each send to its receive.
func WriteEvents(w io.Writer, a *tune.Analysis) error {
	out := bufio.NewWriter(w) // which keeps its first error for Flush
	separator := ""
	emit := func(e event) {
		text, _ := json.Marshal(e) // strings and finite numbers cannot fail
		fmt.Fprintf(out, "%s\n%s", separator, text)
		separator = ","
	}
	fmt.Fprint(out, `{"displayTimeUnit":"ns","traceEvents":[`)
	// Viewers take process 0 for the kernel's, and a thread with its process's number for the main one.
	for _, r := range a.Ranks {
		emit(event{Phase: "M", Name: "process_name", Process: r.Rank + 1, Args: &arguments{Name: fmt.Sprintf("rank %d on %s", r.Rank, r.Host)}})
	}
	tracks, lastThread := map[int][]track{}, a.Size
	for _, r := range requests(a) {
		own := tracks[r.Rank]
		i := slices.IndexFunc(own, func(t track) bool { return t.free <= r.Start })
		if i < 0 {
			lastThread++
			i, own = len(own), append(own, track{thread: lastThread})
			emit(event{Phase: "M", Name: "thread_name", Process: r.Rank + 1, Thread: lastThread, Args: &arguments{Name: "requests"}})
		}
		own[i].free, tracks[r.Rank] = r.End.End, own
		for _, e := range r.events(a) {
			e.Process, e.Thread = r.Rank+1, own[i].thread
			emit(e)
		}
	}
	fmt.Fprint(out, "\n]}\n")
	return out.Flush()
}

// requests are in order of their start, and each one's own times are in order too.
func requests(a *tune.Analysis) (all []request) {
	for i := range a.Messages {
		m, flow := &a.Messages[i], i+1
		if m.Receive.End-inset < m.Send.Start+inset {
			flow = 0
		}
		all = append(all, request{ordered(m.Send), m, flow, true}, request{ordered(m.Receive), m, flow, false})
	}
	slices.SortStableFunc(all, func(x, y request) int { return cmp.Compare(x.Start, y.Start) })
	return all
}

func ordered(e tune.End) tune.End {
	e.Posted = max(e.Posted, e.Start)
	e.Wait = max(e.Wait, e.Posted)
	e.End = max(e.End, e.Wait, e.Start+2*inset)
	return e
}

func (r request) events(a *tune.Analysis) []event {
	at := func(t time.Duration) float64 { return float64(t-a.Start) / float64(time.Microsecond) }
	m, site, end := r.message, a.Sites[r.Site], r.End.End
	events := []event{{Phase: "B", Name: site.Call + " " + place(site.Site), Time: at(r.Start), Args: &arguments{
		Message:  fmt.Sprintf("%d bytes from rank %d to rank %d", m.Size, m.Send.Rank, m.Receive.Rank),
		Protocol: m.Protocol.String(), Order: m.Order.String(), Waited: r.Waiting.Measured.String(),
	}}}
	if r.Wait > r.Start {
		events = append(events,
			event{Phase: "B", Name: "start", Time: at(r.Start)}, event{Phase: "E", Time: at(r.Posted)},
			event{Phase: "B", Name: "wait", Time: at(r.Wait)}, event{Phase: "E", Time: at(end)})
	}
	events = append(events, event{Phase: "E", Time: at(end)})
	if r.flow > 0 {
		flow := event{Phase: "f", Name: "message", Category: "message", Flow: r.flow, Binding: "e", Time: at(end - inset)}
		if r.sends {
			flow.Phase, flow.Binding, flow.Time = "s", "", at(r.Start+inset)
		}
		events = append(events, flow)
	}
	slices.SortStableFunc(events, func(x, y event) int { return cmp.Compare(x.Time, y.Time) })
	return events
}
