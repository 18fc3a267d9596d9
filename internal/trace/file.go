package trace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tryst/tryst/internal/jsonlimit"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/rendezvous"
)

const (
	// version is that of the files' format.
	version = 1

	maxClass = 63

	// Write spells out every field, so each record has at least leastRecord bytes. A file with more
	// records than that allows, but for spareRecords, would take far more memory than its length.
	leastRecord, spareRecords = 32, 64

	filePrefix, fileSuffix = "rank-", ".json"
)

// traceLimits are those of the Recorder, for every slice of a Rank.
var traceLimits = []jsonlimit.Limit{
	{Key: "Sites", Most: maxSites},
	{Key: "Links", Most: MaxLinks},
	{Key: "Streams", Most: maxStreams},
	{Key: "Phases", Most: maxStreams * maxPhases},
	{Key: "Messages", Most: maxMessages},
	{Key: "Collectives", Most: maxSites},
}

// A file is one JSON object.
type file struct {
	Version int
	Trace   *Rank
}

// Write puts r in dir, as rank-N.json. A reader finds either the old file or the new.
func Write(dir string, r *Rank) error {
	text, err := json.Marshal(file{version, r})
	if err != nil {
		return err
	}
	name := filepath.Join(dir, fmt.Sprint(filePrefix, r.Rank, fileSuffix))
	if err := os.WriteFile(name+".new", text, 0o666); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}

// ReadFile reads one rank's trace. It keeps to the Recorder's limits, and all its indexes and ranks are in range.
func ReadFile(name string) (Rank, error) { return readFile(name, decode) }

// ReadDir reads the traces of one job, in the order of their ranks. Some may be missing, but not all.
func ReadDir(dir string) ([]Rank, error) {
	paths, err := listFiles(dir, func(name string) bool {
		return strings.HasPrefix(name, filePrefix) && strings.HasSuffix(name, fileSuffix)
	})
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no trace; run a program with TRYST_TRACE=%[1]s to record one", dir)
	}
	var ranks []Rank
	seen := map[int]bool{}
	for _, path := range paths {
		r, err := ReadFile(path)
		if err != nil {
			return nil, err
		}
		ranks = append(ranks, r)
		switch first := ranks[0]; {
		case r.Job != first.Job || r.Size != first.Size:
			return nil, fmt.Errorf("%s: the traces of ranks %d and %d are from different runs; record into an empty folder", dir, first.Rank, r.Rank)
		case seen[r.Rank]:
			return nil, fmt.Errorf("%s holds two traces of rank %d", dir, r.Rank)
		}
		seen[r.Rank] = true
	}
	slices.SortFunc(ranks, func(a, b Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	shareClocks(ranks)
	return ranks, nil
}

// shareClocks gives the ranks that read one clock the best of their alignments, so that they agree exactly.
func shareClocks(ranks []Rank) {
	best := map[string]*Rank{}
	for i, r := range ranks {
		if b := best[r.Clock]; b == nil || r.ClockError < b.ClockErrorAt(r.End) {
			best[r.Clock] = &ranks[i]
		}
	}
	for i := range ranks {
		if r, b := &ranks[i], best[ranks[i].Clock]; r.Clock != "" {
			r.Shift(b.Offset - r.Offset)
			r.Offset, r.ClockError = b.Offset, b.ClockErrorAt(r.End)
		}
	}
}

// versionOf returns the version that a text names, or 0. It serves a file that is past this version's
// limits, which a newer one may have raised.
func versionOf(text []byte) int {
	var head struct{ Version int }
	_ = json.Unmarshal(text, &head) // the caller has a better error
	return head.Version
}

func decode(text []byte) (Rank, error) {
	var f file
	records, err := jsonlimit.Check(text, traceLimits)
	if err == nil && records > len(text)/leastRecord+spareRecords {
		err = fmt.Errorf("its %d bytes are too few for its %d records", len(text), records)
	}
	if err == nil {
		err = json.Unmarshal(text, &f)
	} else {
		f.Version = versionOf(text)
	}
	switch {
	case f.Version > version:
		return Rank{}, fmt.Errorf("its format is version %d, and this tryst reads up to %d; use a newer one", f.Version, version)
	case err != nil:
		return Rank{}, fmt.Errorf("it is damaged, or no trace: %w", err)
	case f.Version < 1 || f.Trace == nil:
		return Rank{}, errors.New("it is no trace")
	}
	if part := f.Trace.damagedPart(); part != "" {
		return Rank{}, fmt.Errorf("it is damaged: a value in %s is out of range", part)
	}
	if i := f.Trace.repeatedStream(); i >= 0 {
		return Rank{}, fmt.Errorf("it is damaged: Streams[%d] repeats an earlier stream", i)
	}
	return *f.Trace, nil
}

// repeatedStream returns the index of the first stream that has the key of an earlier one, or -1.
func (r *Rank) repeatedStream() int {
	seen := map[streamKey]bool{}
	for i, s := range r.Streams {
		key := newStreamKey(s.Site, s.Peer, s.Class, s.Sends)
		if seen[key] {
			return i
		}
		seen[key] = true
	}
	return -1
}

func (r *Rank) damagedPart() string {
	below := func(n, limit int) bool { return 0 <= n && n < limit }
	if !below(r.Rank, r.Size) || r.Size > settings.MaxSize {
		return "Rank or Size"
	}
	for i, l := range r.Links {
		if !below(l.Peer, r.Size) || min(l.MoveRate, l.CopyRate, l.RelayRate) < 0 {
			return fmt.Sprintf("Links[%d]", i)
		}
	}
	negative := func(p Phase) bool { return min(p.First, p.Count, p.Bytes, slices.Min(p.Protocols[:])) < 0 }
	for i, s := range r.Streams {
		if !below(s.Site, len(r.Sites)) || !below(s.Peer, r.Size) || !below(s.Class, maxClass+1) ||
			len(s.Phases) > maxPhases || slices.ContainsFunc(s.Phases, negative) {
			return fmt.Sprintf("Streams[%d]", i)
		}
	}
	for i, m := range r.Messages {
		if !below(m.Site, len(r.Sites)) || !below(m.Peer, r.Size) || min(m.Index, m.Size) < 0 || !below(m.Class, maxClass+1) || m.Protocol >= rendezvous.NumProtocols {
			return fmt.Sprintf("Messages[%d]", i)
		}
	}
	for i, c := range r.Collectives {
		if !below(c.Site, len(r.Sites)) || c.Count < 0 || c.InCalls < 0 {
			return fmt.Sprintf("Collectives[%d]", i)
		}
	}
	return ""
}
