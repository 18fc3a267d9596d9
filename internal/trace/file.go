package trace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/wire"
)

const (
	// version is that of the files' format.
	version = 1

	maxFileSize = 64 << 20
	maxClass    = 63

	filePrefix, fileSuffix = "rank-", ".json"
)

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

// ReadFile reads one rank's trace. All its indexes and ranks are in range.
func ReadFile(name string) (Rank, error) {
	f, err := os.Open(name)
	if err != nil {
		return Rank{}, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return Rank{}, err
	}
	r, err := decode(text)
	if err != nil {
		return Rank{}, fmt.Errorf("%s: %w", name, err)
	}
	return r, nil
}

// ReadDir reads the traces of one job, in the order of their ranks. Some may be missing, but not all.
func ReadDir(dir string) ([]Rank, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var ranks []Rank
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), filePrefix) || !strings.HasSuffix(entry.Name(), fileSuffix) {
			continue
		}
		r, err := ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		ranks = append(ranks, r)
	}
	if len(ranks) == 0 {
		return nil, fmt.Errorf("%s holds no trace; run a program with TRYST_TRACE=%[1]s to record one", dir)
	}
	slices.SortFunc(ranks, func(a, b Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	for i, r := range ranks[1:] {
		switch last := ranks[i]; {
		case r.Job != last.Job || r.Size != last.Size:
			return nil, fmt.Errorf("%s: the traces of ranks %d and %d are from different runs; record into an empty folder", dir, last.Rank, r.Rank)
		case r.Rank == last.Rank:
			return nil, fmt.Errorf("%s holds two traces of rank %d", dir, r.Rank)
		}
	}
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

func decode(text []byte) (Rank, error) {
	if len(text) > maxFileSize {
		return Rank{}, fmt.Errorf("it has more than %d MiB, which no trace does", maxFileSize>>20)
	}
	var f file
	switch err := json.Unmarshal(text, &f); {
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
	return *f.Trace, nil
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
		if !below(s.Site, len(r.Sites)) || !below(s.Peer, r.Size) || !below(s.Class, maxClass+1) || slices.ContainsFunc(s.Phases, negative) {
			return fmt.Sprintf("Streams[%d]", i)
		}
	}
	for i, m := range r.Messages {
		if !below(m.Site, len(r.Sites)) || !below(m.Peer, r.Size) || min(m.Index, m.Size) < 0 || !below(m.Class, maxClass+1) || m.Protocol >= wire.NumProtocols {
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
