package trace

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/rendezvous"
)

// recorded returns the trace of count sends from rank 0 to rank 1, each changed by edit.
func recorded(count int, edit func(i int, m *Message)) Rank {
	r, t := NewRecorder(0), Rank{Job: "job", Size: 2}
	site := r.Site(Site{Call: "Isend", File: "a/b.go", Line: 1})
	for i := range count {
		m := Message{Site: site, Sends: true, Peer: 1, Number: uint64(i + 1), Index: i, Size: 8, Class: 3, Protocol: rendezvous.Eager}
		edit(i, &m)
		r.Add(&m)
	}
	r.Fill(&t)
	return t
}

func unchanged(int, *Message) {}

func TestPhasesFollowTheProgramAndNotItsOutliers(t *testing.T) {
	r := recorded(300, func(i int, m *Message) {
		if m.Wait = time.Duration(i%7) * time.Microsecond; i/100 == 1 {
			m.Wait += time.Millisecond
		}
		if i == 150 {
			m.Wait *= 5
		}
	})
	var firsts []int
	for _, p := range r.Streams[0].Phases {
		firsts = append(firsts, p.First)
	}
	if want := []int{0, 100, 200}; !slices.Equal(firsts, want) {
		t.Errorf("phases begin at %v, want %v", firsts, want)
	}
}

func TestTotalsAreExactInBoundedSpace(t *testing.T) {
	const count = 100_000
	var want, got Phase
	r := recorded(count, func(i int, m *Message) {
		m.Wait, m.Waited = time.Duration(i/1000%2)*time.Millisecond, time.Duration(i)
		want.Away, want.InCalls = want.Away+m.Wait, want.InCalls+m.Waited
	})
	want.Count, want.Bytes, want.Protocols[rendezvous.Eager] = count, 8*count, count
	for _, p := range r.Streams[0].Phases {
		got.absorb(&p)
	}
	if n := len(r.Streams[0].Phases); got != want || n > maxPhases || len(r.Messages) > maxMessages {
		t.Errorf("%d samples, and %d phases with %+v; want %+v", len(r.Messages), n, got, want)
	}
	r = recorded(maxStreams+5, func(i int, m *Message) { m.Peer = i })
	if len(r.Streams) != maxStreams || r.Dropped != 5 {
		t.Errorf("%d streams, and %d messages dropped", len(r.Streams), r.Dropped)
	}
}

func TestSamplesAreNestedAndMissNoPartOfAPeriod(t *testing.T) {
	const count, period = 200_000, 64
	sparse, dense := recorded(count, unchanged), recorded(count/8, unchanged)
	places := map[uint64]bool{}
	for _, m := range sparse.Messages {
		if places[m.Number%period] = true; m.Index < count/8 && !slices.Contains(dense.Messages, m) {
			t.Fatalf("only the end that has thinned more keeps message %d", m.Number)
		}
	}
	if len(places) != period {
		t.Errorf("samples come from %d places in a period of %d", len(places), period)
	}
}

func TestRareSizesAreNotCrowdedOut(t *testing.T) {
	r := recorded(100_000, func(i int, m *Message) {
		if i%1000 == 0 {
			m.Size = 1 << 20
		}
	})
	if kept := slices.DeleteFunc(r.Messages, func(m Message) bool { return m.Size == 8 }); len(kept) != 100 {
		t.Errorf("%d of 100 long messages are kept", len(kept))
	}
}

func writeAll(t *testing.T, ranks ...Rank) (dir string) {
	dir = t.TempDir()
	for _, r := range ranks {
		if err := Write(dir, &r); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestReadDirGivesRanksOnOneClockOneOffset(t *testing.T) {
	got, err := ReadDir(writeAll(t,
		Rank{Rank: 10, Size: 11, Clock: "b", Offset: 130, ClockError: 50, Start: 1130, End: 2130},
		Rank{Rank: 2, Size: 11, Clock: "b", Offset: 100, ClockError: 5},
		Rank{Rank: 3, Size: 11, Offset: 7, ClockError: 1}))
	want := []Rank{
		{Rank: 2, Size: 11, Clock: "b", Offset: 100, ClockError: 5},
		{Rank: 3, Size: 11, Offset: 7, ClockError: 1},
		{Rank: 10, Size: 11, Clock: "b", Offset: 100, ClockError: 5, Start: 1100, End: 2100},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestASharedClockDriftsOnAfterItsBestRankHasEnded(t *testing.T) {
	got, err := ReadDir(writeAll(t,
		Rank{Rank: 1, Size: 3, Clock: "b", ClockError: 5, End: MaxDrift},
		Rank{Rank: 2, Size: 3, Clock: "b", ClockError: 500, End: 101 * MaxDrift}))
	if err != nil || got[0].ClockError != 5 || got[1].ClockError != 105 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestReadDirRejects(t *testing.T) {
	holding := func(text string) string {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "rank-0.json"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	for want, dir := range map[string]string{
		"holds no trace":                 t.TempDir(),
		"different runs":                 writeAll(t, Rank{Job: "a", Size: 2}, Rank{Job: "b", Rank: 1, Size: 2}),
		"Messages[0] is out of range":    writeAll(t, Rank{Size: 1, Messages: []Message{{}}}),
		"Collectives[0] is out of range": writeAll(t, Rank{Size: 1, Collectives: []Collective{{}}}),
		"version 2":                      holding(`{"Version": 2, "Trace": []}`),
		"rank-0.json: it is damaged":     holding(`{"Version": 1, "Tr`),
		"rank-0.json: it is no trace":    holding(`{}`),
	} {
		if _, err := ReadDir(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecodeTrace(f *testing.F) {
	seed, err := json.Marshal(file{version, new(recorded(2, unchanged))})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := decode(text)
		if err != nil {
			return
		}
		again, _ := json.Marshal(file{version, &r})
		if second, err := decode(again); err != nil || !reflect.DeepEqual(r, second) {
			t.Errorf("%+v came back as %+v, %v", r, second, err)
		}
	})
}
