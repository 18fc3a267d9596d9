package view

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/tool/tune"
	"github.com/tryst/tryst/internal/tool/tune/replay"
	"github.com/tryst/tryst/internal/trace"
)

const markup = `"><script>alert(1)</script>`

// randomJob has requests that overlap in every way, and markup in each of its names.
func randomJob(size, sites, messages int) *tune.Analysis {
	random := rand.New(rand.NewPCG(1, 2))
	a := &tune.Analysis{Size: size, Start: time.Hour, End: time.Hour + time.Millisecond, Kernel: true, Notes: []string{markup}}
	for rank := range size {
		a.Ranks = append(a.Ranks, tune.Rank{Rank: rank, Host: markup})
	}
	for i := range sites {
		a.Sites = append(a.Sites, tune.Site{
			Site:  trace.Site{Call: markup, Function: markup, File: markup, Line: i},
			Sends: i%2 == 0, Class: i % 30, Count: 10, Bytes: 10 << (i % 30), Sampled: 1,
		})
		a.Collectives = append(a.Collectives, tune.Collective{Site: a.Sites[i].Site})
	}
	a.Replay.Path, a.Replay.Findings = []replay.Stretch{{Site: a.Sites[0].Site}}, []replay.Finding{{Site: a.Sites[0].Site, Cause: markup, Change: markup}}
	step := func() time.Duration { return time.Duration(random.IntN(2) * random.IntN(30_000)) }
	end := func(start time.Duration) tune.End {
		e := tune.End{Rank: random.IntN(size), Site: random.IntN(sites), Start: start}
		e.Posted = e.Start + step()
		e.Wait = e.Posted + step()
		e.Waiting = tune.Waiting{LateSender: step(), LateReceiver: step(), Protocol: step(), Descheduled: step()}
		e.End = e.Wait + e.Waiting.LateSender + e.Waiting.LateReceiver + e.Waiting.Protocol
		return e
	}
	for range messages {
		start := a.Start + time.Duration(random.IntN(1_000_000))
		m := tune.Message{Send: end(start), Receive: end(start + 10 + step())}
		a.Messages = append(a.Messages, m)
		a.Traffic = append(a.Traffic, tune.Traffic{From: m.Send.Rank, To: m.Receive.Rank, Count: 1, Bytes: 1024, SenderWaited: step()})
	}
	return a
}

func html(t *testing.T, a *tune.Analysis) string {
	var page strings.Builder
	if err := WriteHTML(&page, a); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestPageIsBoundedAndInert(t *testing.T) {
	forbidden := regexp.MustCompile(`<script|src=|href=|url\(|@import|NaN|Inf|ZgotmplZ`)
	for _, a := range []*tune.Analysis{{Size: 1, Notes: []string{markup}}, randomJob(2, 4, 100), randomJob(5000, 1000, 20_000)} {
		page := html(t, a)
		if found := forbidden.FindString(page); found != "" || !strings.Contains(page, "&lt;script&gt;") {
			t.Errorf("%d ranks: the page has %q, or has lost a name", a.Size, found)
		}
		if len(page) > 1<<20 {
			t.Errorf("%d ranks: the page has %d bytes", a.Size, len(page))
		}
	}
}

func TestPageFigures(t *testing.T) {
	const ms = time.Millisecond
	page := html(t, &tune.Analysis{
		Size: 65, Start: time.Hour, End: time.Hour + columns*ms, Fabric: &replay.Fabric{Latency: 1500, Rate: 12.5},
		Replay: replay.Result{
			Measured: replay.Figures{Run: 100 * ms}, OnFabric: 70 * ms,
			Path: []replay.Stretch{{Work: 41 * ms}}, Findings: []replay.Finding{{Title: "Do this", Saves: 0.3, Time: 30 * ms}},
		},
		Ranks:  []tune.Rank{{Stalled: 9 * ms, Retransmissions: 41}},
		Kernel: true, Collectives: []tune.Collective{{Least: tune.Share{Rank: 7, InCalls: 3 * ms}}},
		Sites: []tune.Site{
			{Waiting: tune.Waiting{Descheduled: 20 * ms, Interrupted: 3 * ms}},
			{Sends: true, Class: 10, Count: 3, Bytes: 3000}, {Sends: true, Class: 10, Count: 4, Bytes: 3144}, {Class: 10, Count: 7, Bytes: 6144},
		},
		Traffic: []tune.Traffic{{From: 0, To: 64, Bytes: 1024, SenderWaited: ms}, {From: 2, To: 63, Bytes: 5120, ReceiverWaited: ms / 2}},
		Messages: []tune.Message{{Receive: tune.End{
			Rank: 64, Site: 2, Wait: time.Hour + 10*ms, End: time.Hour + 12*ms, Waiting: tune.Waiting{LateSender: 3 * ms / 2, Protocol: ms / 2, Interrupted: ms / 4},
		}}},
	})
	for _, want := range []string{
		"fabric of 1.5µs and 12.5 GB/s the model gives 70ms", "Do this: <span>saves 30% of the run (30ms)", ">41.0%<",
		`"0–2 to 63–64: 6 KiB"`, `"0–2 to 63–64: 1.5 ms"`,
		"<th>1 KiB</th><td>7</td>", "<td>6 KiB</td>", ">23 ms</td>", ">9 ms</td>", ">41</td>", ">3 ms on rank 7</td>",
		`"protocol" d="M11 75.0h1v25.0h-1z"`, `"sender" d="M10 0.0h1v100.0h-1zM11 25.0h1v50.0h-1z"`, `"descheduled" d="M11 0.0h1v25.0h-1z"`,
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	if strings.Index(page, "Do this") > strings.Index(page, "<h2>") {
		t.Error("the findings do not come first")
	}
}

func TestEventsNestAndFlow(t *testing.T) {
	a := randomJob(3, 4, 500)
	skewed := &a.Messages[0].Receive // which gets no flow, since it would lead backwards
	*skewed = tune.End{Start: a.Start, Posted: a.Start - 5, End: a.Start - 9}
	var text bytes.Buffer
	var file struct{ TraceEvents []event }
	if err := errors.Join(WriteEvents(&text, a), json.Unmarshal(text.Bytes(), &file)); err != nil {
		t.Fatal(err)
	}
	depth, now, requests := map[int]int{}, map[int]float64{}, 0
	flows := map[string]map[int]event{"s": {}, "f": {}}
	for _, e := range file.TraceEvents {
		if e.Time < now[e.Thread] || depth[e.Thread] == 0 && e.Phase != "B" && e.Phase != "M" {
			t.Fatalf("%+v goes back in time, or is outside any slice", e)
		}
		switch now[e.Thread] = e.Time; e.Phase {
		case "B":
			if depth[e.Thread]++; depth[e.Thread] == 1 {
				requests++
			}
		case "E":
			depth[e.Thread]--
		case "s", "f":
			flows[e.Phase][e.Flow] = e
		}
	}
	for thread, open := range depth {
		if open != 0 {
			t.Errorf("thread %d leaves %d slices open", thread, open)
		}
	}
	if n := len(a.Messages); requests != 2*n || len(flows["s"]) != n-1 || len(flows["f"]) != n-1 {
		t.Errorf("%d messages gave %d requests, and %d and %d ends of flows", n, requests, len(flows["s"]), len(flows["f"]))
	}
	for id, from := range flows["s"] {
		m, to := a.Messages[id-1], flows["f"][id]
		offset := math.Abs(from.Time - float64(m.Send.Start-a.Start)/1000)
		if from.Process != m.Send.Rank+1 || to.Process != m.Receive.Rank+1 || to.Time < from.Time || offset > 0.01 {
			t.Errorf("%+v flows from %+v to %+v", m, from, to)
		}
	}
}

func TestWriteErrors(t *testing.T) {
	closed, err := os.Create(t.TempDir() + "/closed")
	if err = errors.Join(err, closed.Close()); err != nil {
		t.Fatal(err)
	}
	a := randomJob(2, 2, 2)
	if page, events := WriteHTML(closed, a), WriteEvents(closed, a); !errors.Is(page, os.ErrClosed) || !errors.Is(events, os.ErrClosed) {
		t.Errorf("got %v and %v", page, events)
	}
}
