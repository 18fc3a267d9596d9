package look

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/tryst/tryst/internal/inspect"
)

// FuzzReply has ranks 0 and 1 both give any reply.
func FuzzReply(f *testing.F) {
	const nasty = `"\u001b[2J\n\t\u009b\u202e"`
	f.Add([]byte(`{"format":1,"waits":[{"needs":[[1,0],[],[-5]]}],"requests":[{"call":` + nasty + `,"state":` + nasty + `}]}`))
	f.Add([]byte(`{"format":1,"counters":{` + nasty + `:1},"devices":{"shm":"` + strings.Repeat("é", inspect.MaxText) + `"}}`))
	f.Add([]byte(`{"format":1,"peers":[{"transport":` + nasty + `,"cause":` + nasty + `}],"waits":[{}]}`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		s, err := readSnapshot(bytes.NewReader(reply))
		if err != nil {
			return
		}
		for _, text := range textsOf(s) {
			if len(text) >= inspect.MaxText+utf8.UTFMax || strings.ContainsFunc(string(text), func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("%q would be printed", text)
			}
		}
		first, _ := json.Marshal(s)
		again, err := readSnapshot(bytes.NewReader(first))
		if second, _ := json.Marshal(again); err != nil || !bytes.Equal(first, second) {
			t.Errorf("%s came back as %s, %v", first, second, err)
		}
		stuck, cycles := findCycles(map[int]*inspect.Snapshot{0: s, 1: s})
		if (len(stuck) == 0) != (len(cycles) == 0) || slices.ContainsFunc(slices.Concat(cycles...), func(rank int) bool { return !slices.Contains(stuck, rank) }) {
			t.Errorf("ranks %v are stuck, in the cycles %v", stuck, cycles)
		}
	})
}

func textsOf(s *inspect.Snapshot) (texts []inspect.Text) {
	for _, r := range s.Requests {
		texts = append(texts, r.Call, r.State)
	}
	for _, m := range s.Unexpected {
		texts = append(texts, m.State)
	}
	for _, p := range s.Peers {
		texts = append(texts, p.Transport, p.State, p.Cause)
	}
	for _, counters := range []map[inspect.Text]uint64{s.Messages, s.Moved, s.Counters} {
		for name := range counters {
			texts = append(texts, name)
		}
	}
	for name, device := range s.Devices {
		texts = append(texts, name, device)
	}
	return texts
}

// FuzzSocketNames takes the kernel's table, where any user can put any name.
func FuzzSocketNames(f *testing.F) {
	const line = "0000000000000000: 00000002 00000000 00010000 0001 01 12345 "
	f.Add(line + inspect.Name{UID: 1000, PID: 42, Job: 0xabc, Rank: 1, Size: 2, Nonce: 7}.String() + "\n" + line + "@tryst-inspect-0-1-a-2-2-0\n" + line + "@tryst-inspect-0-1-a-0-2-0x\n")
	f.Fuzz(func(t *testing.T, table string) {
		for n := range parseNames(table) {
			if n.Rank < 0 || n.Rank >= n.Size || !strings.Contains(table, n.String()) {
				t.Errorf("found %s", n)
			}
		}
	})
}
