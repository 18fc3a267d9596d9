package files

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/tryst/tryst/internal/trace"
)

func writeAll(t *testing.T, ranks ...trace.Rank) (dir string) {
	dir = t.TempDir()
	for _, r := range ranks {
		if err := trace.Write(dir, &r); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestReadTracesGivesRanksOnOneClockOneOffset(t *testing.T) {
	got, err := ReadTraces(writeAll(t,
		trace.Rank{Rank: 10, Size: 11, Clock: "b", Offset: 130, ClockError: 50, Start: 1130, End: 2130},
		trace.Rank{Rank: 2, Size: 11, Clock: "b", Offset: 100, ClockError: 5},
		trace.Rank{Rank: 3, Size: 11, Offset: 7, ClockError: 1}))
	want := []trace.Rank{
		{Rank: 2, Size: 11, Clock: "b", Offset: 100, ClockError: 5},
		{Rank: 3, Size: 11, Offset: 7, ClockError: 1},
		{Rank: 10, Size: 11, Clock: "b", Offset: 100, ClockError: 5, Start: 1100, End: 2100},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestASharedClockDriftsOnAfterItsBestRankHasEnded(t *testing.T) {
	got, err := ReadTraces(writeAll(t,
		trace.Rank{Rank: 1, Size: 3, Clock: "b", ClockError: 5, End: trace.MaxDrift},
		trace.Rank{Rank: 2, Size: 3, Clock: "b", ClockError: 500, End: 101 * trace.MaxDrift}))
	if err != nil || got[0].ClockError != 5 || got[1].ClockError != 105 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestReadTracesRejects(t *testing.T) {
	holding := func(text string) string {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "rank-0.json"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	for want, dir := range map[string]string{
		"holds no trace":                 t.TempDir(),
		"different runs":                 writeAll(t, trace.Rank{Job: "a", Size: 2}, trace.Rank{Job: "b", Rank: 1, Size: 2}),
		"Messages[0] is out of range":    writeAll(t, trace.Rank{Size: 1, Messages: []trace.Message{{}}}),
		"Collectives[0] is out of range": writeAll(t, trace.Rank{Size: 1, Collectives: []trace.Collective{{}}}),
		"Log is out of range":            writeAll(t, trace.Rank{Size: 1, Sites: []trace.Site{{}}, Log: trace.Log{Packed: make([]byte, 10)}}),
		"version 2":                      holding(`{"Version": 2, "Trace": []}`),
		"rank-0.json: it is damaged":     holding(`{"Version": 1, "Tr`),
		"rank-0.json: it is no trace":    holding(`{}`),
	} {
		if _, err := ReadTraces(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecodeTrace(f *testing.F) {
	r, recorded := trace.NewRecorder(0), trace.Rank{Job: "job", Size: 2}
	r.Add(&trace.Message{Site: r.Site(trace.Site{Call: "Isend", File: "a/b.go", Line: 1}), Sends: true, Peer: 1, Number: 1, Size: 8, Class: 3})
	r.Fill(&recorded)
	seed, err := json.Marshal(trace.File{Version: trace.Version, Trace: &recorded})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := decode(text)
		if err != nil {
			return
		}
		again, _ := json.Marshal(trace.File{Version: trace.Version, Trace: &r})
		if second, err := decode(again); err != nil || !reflect.DeepEqual(r, second) {
			t.Errorf("%+v came back as %+v, %v", r, second, err)
		}
	})
}
