// Package files is the command's side of the files of tuning. It reads and validates the traces
// that ranks write, writes the profiles that they read, and does both for kernel views.
//
// It is a part of the tryst command, not API.
package files

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/tool/jsonlimit"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

const (
	// trace.Write spells out every field, so each record has at least leastRecord bytes. A file with more
	// records than that allows, but for spareRecords, would take far more memory than its length.
	leastRecord, spareRecords = 32, 64
)

// traceLimits are those of the Recorder, for every slice of a Rank.
var traceLimits = []jsonlimit.Limit{
	{Key: "Sites", Most: trace.MaxSites},
	{Key: "Links", Most: trace.MaxLinks},
	{Key: "Streams", Most: trace.MaxStreams},
	{Key: "Phases", Most: trace.MaxStreams * trace.MaxPhases},
	{Key: "Messages", Most: trace.MaxMessages},
	{Key: "Collectives", Most: trace.MaxSites},
}

// ReadTrace reads one rank's trace. It keeps to the Recorder's limits, and all its indexes and ranks are in range.
func ReadTrace(name string) (trace.Rank, error) { return readFile(name, decode) }

// ReadTraces reads the traces of one job, in the order of their ranks. Some may be missing, but not all.
func ReadTraces(dir string) ([]trace.Rank, error) {
	paths, err := listFiles(dir, func(name string) bool {
		return strings.HasPrefix(name, trace.FilePrefix) && strings.HasSuffix(name, trace.FileSuffix)
	})
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no trace; run a program with TRYST_TRACE=%[1]s to record one", dir)
	}
	var ranks []trace.Rank
	seen := map[int]bool{}
	for _, path := range paths {
		r, err := ReadTrace(path)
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
	slices.SortFunc(ranks, func(a, b trace.Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	shareClocks(ranks)
	return ranks, nil
}

// shareClocks gives the ranks that read one clock the best of their alignments, so that they agree exactly.
func shareClocks(ranks []trace.Rank) {
	best := map[string]*trace.Rank{}
	for i, r := range ranks {
		if b := best[r.Clock]; b == nil || r.ClockError < ClockErrorAt(b, r.End) {
			best[r.Clock] = &ranks[i]
		}
	}
	for i := range ranks {
		if r, b := &ranks[i], best[ranks[i].Clock]; r.Clock != "" {
			r.Shift(b.Offset - r.Offset)
			r.Offset, r.ClockError = b.Offset, ClockErrorAt(b, r.End)
		}
	}
}

// ClockErrorAt returns what r's ClockError, which is as of End, comes to at time t.
func ClockErrorAt(r *trace.Rank, t time.Duration) time.Duration {
	if r.ClockError == 0 || r.ClockError >= trace.Unaligned {
		return r.ClockError
	}
	return max(r.ClockError+(max(t, r.Start)-r.End)/trace.MaxDrift, 1)
}

// versionOf returns the version that a text names, or 0. It serves a file that is past this version's
// limits, which a newer one may have raised.
func versionOf(text []byte) int {
	var head struct{ Version int }
	_ = json.Unmarshal(text, &head) // the caller has a better error
	return head.Version
}

func decode(text []byte) (trace.Rank, error) {
	var f trace.File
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
	case f.Version > trace.Version:
		return trace.Rank{}, fmt.Errorf("its format is version %d, and this tryst reads up to %d; use a newer one", f.Version, trace.Version)
	case err != nil:
		return trace.Rank{}, fmt.Errorf("it is damaged, or no trace: %w", err)
	case f.Version < 1 || f.Trace == nil:
		return trace.Rank{}, errors.New("it is no trace")
	}
	if part := damagedPart(f.Trace); part != "" {
		return trace.Rank{}, fmt.Errorf("it is damaged: a value in %s is out of range", part)
	}
	if i := repeatedStream(f.Trace); i >= 0 {
		return trace.Rank{}, fmt.Errorf("it is damaged: Streams[%d] repeats an earlier stream", i)
	}
	return *f.Trace, nil
}

// repeatedStream returns the index of the first stream that has the key of an earlier one, or -1.
func repeatedStream(r *trace.Rank) int {
	type streamKey struct {
		site, peer, class int
		sends             bool
	}
	seen := map[streamKey]bool{}
	for i, s := range r.Streams {
		key := streamKey{s.Site, s.Peer, s.Class, s.Sends}
		if seen[key] {
			return i
		}
		seen[key] = true
	}
	return -1
}

func below(n, limit int) bool { return 0 <= n && n < limit }

func damagedPart(r *trace.Rank) string {
	if !below(r.Rank, r.Size) || r.Size > settings.MaxSize {
		return "Rank or Size"
	}
	for i, l := range r.Links {
		if !below(l.Peer, r.Size) || min(l.MoveRate, l.CopyRate, l.RelayRate) < 0 {
			return fmt.Sprintf("Links[%d]", i)
		}
	}
	negative := func(p trace.Phase) bool { return min(p.First, p.Count, p.Bytes, slices.Min(p.Protocols[:])) < 0 }
	for i, s := range r.Streams {
		if !below(s.Site, len(r.Sites)) || !below(s.Peer, r.Size) || !below(s.Class, trace.MaxClass+1) ||
			len(s.Phases) > trace.MaxPhases || slices.ContainsFunc(s.Phases, negative) {
			return fmt.Sprintf("Streams[%d]", i)
		}
	}
	for i, m := range r.Messages {
		if !below(m.Site, len(r.Sites)) || !below(m.Peer, r.Size) || min(m.Index, m.Size) < 0 || !below(m.Class, trace.MaxClass+1) || m.Protocol >= rendezvous.NumProtocols {
			return fmt.Sprintf("Messages[%d]", i)
		}
	}
	for i, c := range r.Collectives {
		if !below(c.Site, len(r.Sites)) || c.Count < 0 || c.InCalls < 0 {
			return fmt.Sprintf("Collectives[%d]", i)
		}
	}
	return damagedOperation(r)
}

func damagedOperation(r *trace.Rank) string {
	if len(r.Log.Packed) > trace.MaxLog {
		return "Log"
	}
	for o := range r.Log.Operations {
		if o.Kind >= trace.NumKinds || o.Protocol >= rendezvous.NumProtocols || !below(o.Site, len(r.Sites)) || !below(o.Peer, r.Size) ||
			o.Size < 0 || !slices.IsSorted([]time.Duration{0, o.Start, o.Posted, o.Wait, o.End, maxUptime}) {
			return "Log"
		}
	}
	return ""
}
