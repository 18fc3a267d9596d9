package engine_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

const long = 256 << 10

func readTraces(t *testing.T, dir string) []trace.Rank {
	t.Helper()
	ranks, err := files.ReadTraces(dir)
	must(t, err)
	return ranks
}

// everyCall sends 6 messages of size bytes each way, on a communicator that reverses the ranks.
func everyCall(t *testing.T, world *engine.Comm, size int) {
	ctx := t.Context()
	c, err := world.Split(ctx, 0, -world.Rank())
	must(t, err)
	peer, out, in := 1-c.Rank(), make([]byte, size), make([]byte, size)

	r := engine.Irecv(c, engine.AnySource, engine.AnyTag, in)
	must(t, engine.Send(ctx, c, peer, 0, out), errOf(r.Wait(ctx)))
	r = engine.Isend(c, peer, 0, out)
	must(t, errOf(engine.Recv(ctx, c, peer, 0, in)))
	for done := false; !done; runtime.Gosched() {
		_, done, err = r.Test()
		must(t, err)
	}
	must(t, engine.WaitAll(ctx, engine.Irecv(c, peer, 0, in), engine.Issend(c, peer, 0, out), engine.Isend(c, engine.NoRank, 0, out)))
	must(t, errOf(engine.Sendrecv(ctx, c, peer, 0, out, peer, 0, in)), c.Barrier(ctx))
	both := []engine.Request{engine.Irecv(c, peer, 0, in), engine.Isend(c, peer, 0, out)}
	for range both {
		_, _, err = engine.WaitAny(ctx, both)
		must(t, err)
	}
	for turn := range 2 {
		if turn == c.Rank() {
			err = engine.Ssend(ctx, c, peer, 0, out)
		} else {
			must(t, errOf(engine.Probe[byte](ctx, c, engine.AnySource, 0)), errOf(engine.Probe[byte](ctx, c, peer, 0)))
			_, _, err = engine.Iprobe[byte](c, peer, 0)
			must(t, err)
			_, _, err = engine.RecvGrow[byte](ctx, c, peer, 0, nil, size)
		}
		must(t, err)
	}
}

func TestTraceHasBothEndsOfEveryMessage(t *testing.T) {
	sizes := []int{0, 8, 12 << 10, 40 << 10, long}
	for i, transport := range []string{"shm", "tcp"} {
		dir := filepath.Join(t.TempDir(), "new")
		enginetest.Run(t, 2, func(t *testing.T, c *engine.Comm) {
			for _, size := range sizes {
				everyCall(t, c, size)
			}
		}, engine.WithTrace(dir), engine.WithTransport(transport), engine.WithCheck(i == 1))

		ranks := readTraces(t, dir)
		for _, r := range ranks {
			other, count := ranks[1-r.Rank], 0
			for _, s := range r.Streams {
				for _, p := range s.Phases {
					count += p.Count
				}
			}
			if want := 12 * len(sizes); count != want || len(r.Messages) != want || !r.Closed || r.ClockError != 0 {
				t.Fatalf("rank %d has %d messages and %d samples, want %d; closed %t, clock ±%v", r.Rank, count, len(r.Messages), want, r.Closed, r.ClockError)
			}
			if !slices.ContainsFunc(r.Links, func(l trace.Link) bool { return l.Peer == other.Rank && l.Transport == transport && l.CopyRate > 0 }) {
				t.Errorf("the links are %+v", r.Links)
			}
			for _, s := range r.Sites {
				if s.File != "engine/tuning_test.go" || !strings.HasSuffix(s.Function, ".everyCall") || s.Call == "" {
					t.Errorf("a site is %+v", s)
				}
			}
			// The log also has a Split and a Barrier for each size.
			if logged := len(slices.Collect(r.Log.Operations)); logged != count+2*len(sizes) {
				t.Errorf("rank %d has logged %d operations", r.Rank, logged)
			}
			for _, m := range r.Messages {
				if !slices.IsSorted([]time.Duration{r.Start, m.Start, m.Posted, m.Wait, m.End - m.Waited, m.End, r.End}) {
					t.Errorf("the times of %+v are out of order", m)
				}
				if !slices.ContainsFunc(other.Messages, func(o trace.Message) bool {
					return m.Peer == other.Rank && o.Sends != m.Sends && o.Number == m.Number && o.Size == m.Size && o.Protocol == m.Protocol
				}) {
					t.Errorf("%+v has no other end", m)
				}
			}
		}
	}
}

func TestTraceHasTheStartOfACollectiveAndTheWaitForIt(t *testing.T) {
	dir, waited := t.TempDir(), make(chan struct{})
	enginetest.Run(t, 2, func(t *testing.T, c *engine.Comm) {
		if c.Rank() == 1 {
			<-waited
		}
		r := c.Ibarrier()
		if c.Rank() == 0 {
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			_, _ = r.Wait(ended) // It finds the request pending for certain.
			close(waited)
		}
		must(t, errOf(r.Wait(t.Context())))
	}, engine.WithTrace(dir))
	rank := readTraces(t, dir)[0]
	var calls []string
	for _, c := range rank.Collectives {
		calls = append(calls, rank.Sites[c.Site].Call)
	}
	if !slices.Equal(slices.Compact(calls), []string{"Ibarrier", "Wait"}) {
		t.Errorf("the collectives are %v", calls)
	}
}

func TestKilledRankLeavesATrace(t *testing.T) {
	dir := t.TempDir()
	enginetest.Run(t, 1, func(t *testing.T, c *engine.Comm) {
		must(t, engine.Send(t.Context(), c, 0, 0, []int{1}))
		for deadline := time.Now().Add(time.Minute); len(readTraces(t, dir)[0].Messages) == 0; time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the trace of a running rank is never brought up to date")
			}
		}
		enginetest.Kill(c)
	}, engine.WithTrace(dir))
	if r := readTraces(t, dir)[0]; r.Closed || len(r.Messages) != 1 {
		t.Errorf("got %+v", r)
	}
}

type onManyHosts struct{ boot.Job }

func (onManyHosts) OneHost() bool { return false }

// Rank 7 reads the clock through ranks 3, 1 and 0, none of which records.
func TestClocksAlignThroughRanksThatDoNotRecord(t *testing.T) {
	dir := t.TempDir()
	var running sync.WaitGroup
	for rank, job := range boot.InProcess(8) {
		options := []engine.Option{engine.WithTransport("shm")}
		if rank == 7 {
			options = append(options, engine.WithTrace(dir))
		}
		running.Go(func() {
			c, err := engine.Init(boot.WithJob(t.Context(), onManyHosts{job}), options...)
			if err == nil {
				err = errors.Join(c.Barrier(t.Context()), c.Close(t.Context()))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	// The true offset is 0.
	if r := readTraces(t, dir)[0]; r.Rank != 7 || r.ClockError <= 0 || r.ClockError >= trace.Unaligned || r.Offset.Abs() > r.ClockError {
		t.Errorf("rank %d has an offset of %v ± %v", r.Rank, r.Offset, r.ClockError)
	}
}

func TestInitRejectsBadTuningSettings(t *testing.T) {
	file := filepath.Join(t.TempDir(), "damaged")
	must(t, os.WriteFile(file, []byte("tryst profile 1\nnonsense\n"), 0o600))
	for want, option := range map[string]engine.Option{
		"TRYST_TRACE: cannot write traces to " + file: engine.WithTrace(file),
		"TRYST_PROFILE: " + file + ":2:":              engine.WithProfile(file),
		file + ".missing":                             engine.WithProfile(file + ".missing"),
	} {
		if _, err := engine.Init(t.Context(), option); !errors.Is(err, engine.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// sendLong sends a message to the rank itself, before its receive, and returns the line that does.
func sendLong(t *testing.T, c *engine.Comm) (line int) {
	_, _, line, _ = runtime.Caller(0)
	r := engine.Isend(c, 0, 0, make([]byte, long))
	must(t, errOf(engine.Recv(t.Context(), c, 0, 0, make([]byte, long))), errOf(r.Wait(t.Context())))
	return line + 1
}

func TestProfileIsFollowed(t *testing.T) {
	var line int
	enginetest.Run(t, 1, func(t *testing.T, c *engine.Comm) { line = sendLong(t, c) })
	entry := func(rank, from int, protocol rendezvous.Protocol, away time.Duration) profile.Entry {
		return profile.Entry{
			File: "engine/tuning_test.go", Line: line, Sends: true, Class: profile.Class(long),
			Rank: rank, From: from, Protocol: protocol, SenderAway: away,
		}
	}
	const every = profile.EveryRank
	for name, tc := range map[string]struct {
		entries              []profile.Entry
		forced               string
		sent                 int
		want                 map[string]uint64 // at least
		followed, overridden uint64
	}{
		"by phase": {
			entries: []profile.Entry{entry(every, 3, rendezvous.SenderGet, 0), entry(every, 0, rendezvous.Hybrid, 0)},
			sent:    5, want: map[string]uint64{"hybrid": 3, "sender-get": 2}, followed: 5,
		},
		"by rank": {
			entries: []profile.Entry{entry(0, 0, rendezvous.Hybrid, 0), entry(every, 1, rendezvous.SenderGet, 0)},
			sent:    3, want: map[string]uint64{"hybrid": 3}, followed: 3,
		},
		"unless a protocol is forced": {
			entries: []profile.Entry{entry(every, 0, rendezvous.Hybrid, 0)}, forced: "sender-get", sent: 3, want: map[string]uint64{"sender-get": 3},
		},
		"until it proves wrong": {
			entries: []profile.Entry{entry(every, 0, rendezvous.SenderGet, time.Hour)},
			sent:    10, want: map[string]uint64{"sender-get": 4}, followed: 4, overridden: 6,
		},
	} {
		t.Run(name, func(t *testing.T) {
			file := writeProfile(t, &profile.Profile{Build: trace.Build(), Machine: trace.Machine(), Ranks: 1, Entries: tc.entries})
			enginetest.Run(t, 1, func(t *testing.T, c *engine.Comm) {
				for range tc.sent {
					sendLong(t, c)
				}
				stats := c.Stats()
				for protocol, n := range tc.want {
					if stats.Messages[protocol] < n {
						t.Errorf("sent %v, want %v", stats.Messages, tc.want)
					}
				}
				if f, o := stats.Counters["profile.followed"], stats.Counters["profile.overridden"]; f != tc.followed || o != tc.overridden {
					t.Errorf("%d followed and %d overridden, want %d and %d", f, o, tc.followed, tc.overridden)
				}
			}, engine.WithProfile(file), engine.WithProtocol(tc.forced), engine.WithCheck(false))
		})
	}
}

func writeProfile(t *testing.T, p *profile.Profile) (file string) {
	file = filepath.Join(t.TempDir(), "profile")
	must(t, os.WriteFile(file, files.FormatProfile(p), 0o600))
	return file
}

func TestForeignProfileIsNoticedOnce(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	for want, p := range map[string]profile.Profile{
		"":                          {Build: trace.Build(), Machine: trace.Machine(), Ranks: 2},
		"[build]":                   {Build: "other", Machine: trace.Machine(), Ranks: 2},
		"[machine number of ranks]": {Build: trace.Build(), Machine: "other", Ranks: 3},
	} {
		log.Reset()
		enginetest.Run(t, 2, func(*testing.T, *engine.Comm) {}, engine.WithProfile(writeProfile(t, &p)))
		if got := log.String(); strings.Count(got, "the profile") != min(len(want), 1) || !strings.Contains(got, want) {
			t.Errorf("logged %q, want %q", got, want)
		}
	}
}

func TestRecordingAllocatesNothingPerMessage(t *testing.T) {
	enginetest.Run(t, 1, func(t *testing.T, c *engine.Comm) {
		ctx, buf := t.Context(), []int{1}
		if n := testing.AllocsPerRun(2000, func() {
			r := engine.Irecv(c, 0, 0, buf)
			must(t, engine.Send(ctx, c, 0, 0, buf), errOf(r.Wait(ctx)))
		}); n != 0 {
			t.Errorf("%v allocations a message", n)
		}
	}, engine.WithTrace(t.TempDir()), engine.WithCheck(false))
}
