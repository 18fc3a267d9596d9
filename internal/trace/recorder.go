package trace

import (
	"math/bits"
	"slices"
	"time"

	"github.com/tryst/tryst/internal/profile"
)

// The limits of one rank's trace.
const (
	MaxLinks    = 8192
	MaxSites    = 1024
	MaxStreams  = 8192
	MaxMessages = 4096
	MaxPhases   = 16 // of one stream
	MaxClass    = 63
)

// A Recorder folds a rank's messages into bounded space. It has no lock and does no I/O.
type Recorder struct {
	rank    int
	sites   []Site
	streams []*folder
	byKey   map[streamKey]*folder
	dropped int

	collectives [MaxSites]Collective // by site

	log       Log
	lastStart time.Duration // of the log's latest operation

	messages []Message
	// Each size class is thinned by itself, so that many short messages do not crowd out a few long ones.
	classes [MaxClass + 1]struct{ level, kept int }
}

// A streamKey has no padding, which makes it quick to hash.
type streamKey struct {
	peer  int32
	site  int16
	class uint8
	sends bool
}

// NewRecorder returns the recorder of a rank.
func NewRecorder(rank int) *Recorder {
	return &Recorder{rank: rank, byKey: map[streamKey]*folder{}, messages: make([]Message, 0, MaxMessages)}
}

// Site returns the index of s for a Message, which is -1 if there are too many sites.
func (r *Recorder) Site(s Site) int {
	if !slices.Contains(r.sites, s) && len(r.sites) < MaxSites {
		r.sites = append(r.sites, s)
	}
	return slices.Index(r.sites, s)
}

// Add records a message that has ended.
func (r *Recorder) Add(m *Message) {
	key := streamKey{int32(m.Peer), int16(m.Site), uint8(m.Class), m.Sends}
	f := r.byKey[key]
	if f == nil {
		if m.Site < 0 || len(r.streams) == MaxStreams {
			r.dropped++
			return
		}
		f = &folder{Stream: Stream{Site: m.Site, Sends: m.Sends, Peer: m.Peer, Class: m.Class}}
		r.byKey[key], r.streams = f, append(r.streams, f)
	}
	f.add(m)
	if r.keeps(m) {
		r.classes[profile.Class(m.Size)].kept++
		r.messages = append(r.messages, *m)
		for len(r.messages) == MaxMessages {
			r.thin()
		}
	}
}

// AddCollective records a collective call that has ended.
func (r *Recorder) AddCollective(site int, took time.Duration) {
	if site < 0 {
		r.dropped++
		return
	}
	c := &r.collectives[site]
	c.Site, c.Count, c.InCalls = site, c.Count+1, c.InCalls+took
}

// Log adds an operation that has ended to the log.
func (r *Recorder) Log(o *Operation) {
	if o.Site >= 0 {
		r.log.add(o, r.lastStart)
		r.lastStart = o.Start
	}
}

// keeps is the rule that both ends share: whichever has thinned more keeps a subset of the
// other's messages. It takes short runs at hashed places, which no program's period can match.
// Pairs of nearby ranks take the same runs, so that a timeline shows them together.
func (r *Recorder) keeps(m *Message) bool {
	const run, nearby = 8, 32
	h := (m.Number/run + 1 + uint64((r.rank+m.Peer)/nearby)<<48) * 0x9e3779b97f4a7c15
	h = (h ^ h>>31) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>29) * 0x94d049bb133111eb
	return bits.LeadingZeros64(h) >= r.classes[profile.Class(m.Size)].level
}

// thin drops about half of the class that has the most messages.
func (r *Recorder) thin() {
	most := &r.classes[0]
	for i := range r.classes {
		if r.classes[i].kept > most.kept {
			most = &r.classes[i]
		}
	}
	most.level++
	r.messages = slices.DeleteFunc(r.messages, func(m Message) bool { return !r.keeps(&m) })
	most.kept -= MaxMessages - len(r.messages)
}

// Fill puts a copy of what has been recorded in t.
func (r *Recorder) Fill(t *Rank) {
	t.Sites, t.Messages, t.Dropped = slices.Clone(r.sites), slices.Clone(r.messages), r.dropped
	t.Log = r.log // It only grows, so the two can share its bytes.
	t.Collectives = slices.DeleteFunc(slices.Clone(r.collectives[:len(r.sites)]), func(c Collective) bool { return c.Count == 0 })
	t.Streams = make([]Stream, len(r.streams))
	for i, f := range r.streams {
		t.Streams[i] = f.stream()
	}
}

// Shift adds d to all of r's times but those of the log, which count from Start.
func (r *Rank) Shift(d time.Duration) {
	r.Start, r.End = r.Start+d, r.End+d
	for _, s := range r.Streams {
		for i := range s.Phases {
			s.Phases[i].Start += d
			s.Phases[i].End += d
		}
	}
	for i := range r.Messages {
		m := &r.Messages[i]
		m.Start, m.Posted, m.Wait, m.End = m.Start+d, m.Posted+d, m.Wait+d, m.End+d
	}
}
