package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/tool/tune"
)

const (
	maxGroups   = 32 // rows of the timeline and of a matrix
	maxLabelled = 8  // rows of a matrix that has room for its figures
	columns     = 120
	ticks       = 6
)

// A grouping joins neighbouring ranks, so that there are maxGroups at most.
type grouping struct {
	width  int
	labels []string
}

func newGrouping(size int) grouping {
	g := grouping{width: (size + maxGroups - 1) / maxGroups}
	for first := 0; first < size; first += g.width {
		label := fmt.Sprint(first)
		if last := min(first+g.width, size) - 1; last > first {
			label += fmt.Sprint("–", last)
		}
		g.labels = append(g.labels, label)
	}
	return g
}

func (g grouping) of(rank int) int { return rank / g.width }

// The causes of waiting, from the bottom of a column up.
const (
	protocol = iota
	lateSender
	lateReceiver
	descheduled
)

// causes are their style classes.
var causes = [...]string{"protocol", "sender", "receiver", "descheduled"}

type timeline struct {
	Rows            []timelineRow
	Columns, Height int
	Ticks           []time.Duration
}

type timelineRow struct {
	Label string
	// Paths has the outline of each cause's columns, in a box 100 high.
	Paths map[string]string
}

// A strip is the waiting of one group, by column and cause.
type strip [columns][len(causes)]float64

// add spreads a wait over the columns that it touches. Its times are in columns.
func (s *strip) add(cause int, start, length, weight float64) {
	for c := int(min(max(start, 0), columns)); c < columns && float64(c) < start+length; c++ {
		s[c][cause] += weight * (min(start+length, float64(c+1)) - max(start, float64(c)))
	}
}

func newTimeline(a *tune.Analysis) timeline {
	g, length := newGrouping(a.Size), max(a.End-a.Start, 1)
	inColumns := func(d time.Duration) float64 { return columns * float64(d) / float64(length) }
	strips := make([]strip, len(g.labels))
	for _, m := range a.Messages {
		for _, e := range []tune.End{m.Send, m.Receive} {
			s, w, site := &strips[g.of(e.Rank)], e.Waiting, a.Sites[e.Site]
			weight := float64(site.Count) / float64(max(site.Sampled, 1))
			add := func(cause int, start, length time.Duration, stalled float64) {
				s.add(cause, inColumns(start-a.Start), inColumns(length), weight*(1-stalled))
				s.add(descheduled, inColumns(start-a.Start), inColumns(length), weight*stalled)
			}
			// The wait for the other side comes first, and the protocol's last.
			stalled := fraction(w.Descheduled, w.LateSender+w.LateReceiver)
			add(lateSender, e.Wait, w.LateSender, stalled)
			add(lateReceiver, e.Wait, w.LateReceiver, stalled)
			add(protocol, e.End-w.Protocol, w.Protocol, fraction(w.Interrupted, w.Protocol))
		}
	}
	tallest := 0.0
	for i := range strips {
		for _, column := range strips[i] {
			tallest = max(tallest, column[protocol]+column[lateSender]+column[lateReceiver]+column[descheduled])
		}
	}
	t := timeline{Columns: columns, Height: min(max(400/max(len(strips), 1), 18), 90)}
	for i, label := range g.labels {
		t.Rows = append(t.Rows, timelineRow{label, strips[i].paths(tallest)})
	}
	for i := range ticks {
		t.Ticks = append(t.Ticks, length/ticks*time.Duration(i))
	}
	return t
}

func fraction(part, whole time.Duration) float64 { return min(float64(part)/float64(max(whole, 1)), 1) }

func (s *strip) paths(tallest float64) map[string]string {
	paths := map[string]string{}
	var stacked [columns]float64
	for cause, name := range causes {
		var path strings.Builder
		for c := range s {
			if s[c][cause] > tallest/1000 {
				height := 100 * s[c][cause] / tallest
				stacked[c] += height
				fmt.Fprintf(&path, "M%d %.1fh1v%.1fh-1z", c, 100-stacked[c], height)
			}
		}
		if path.Len() > 0 {
			paths[name] = path.String()
		}
	}
	return paths
}

type matrix struct {
	Title, Greatest string
	Labels          []string
	Labelled        bool
	Cells           [][]cell // by sender and receiver
}

type cell struct {
	Text  string // empty if there were no messages
	Shade int    // per cent
}

func newMatrix[T ~int | ~int64](a *tune.Analysis, title string, format func(T) string, value func(tune.Traffic) T) matrix {
	g := newGrouping(a.Size)
	sums, greatest := map[[2]int]T{}, T(0)
	for _, t := range a.Traffic {
		pair := [2]int{g.of(t.From), g.of(t.To)}
		sums[pair] += value(t)
		greatest = max(greatest, sums[pair])
	}
	m := matrix{Title: title, Greatest: format(greatest), Labels: g.labels, Labelled: len(g.labels) <= maxLabelled}
	for range g.labels {
		m.Cells = append(m.Cells, make([]cell, len(g.labels)))
	}
	for pair, sum := range sums {
		m.Cells[pair[0]][pair[1]] = cell{format(sum), 10 + int(90*float64(sum)/float64(max(greatest, 1)))}
	}
	return m
}

type sizeBar struct {
	Class, Count, Bytes    int
	Volume                 string
	CountWidth, BytesWidth int // per cent
}

// newHistogram counts each message once, at its sender.
func newHistogram(a *tune.Analysis) (bars []sizeBar) {
	mostCount, mostBytes := 1, 1
	for _, s := range a.Sites {
		if !s.Sends {
			continue
		}
		i, found := slices.BinarySearchFunc(bars, s.Class, func(b sizeBar, class int) int { return b.Class - class })
		if !found {
			bars = slices.Insert(bars, i, sizeBar{Class: s.Class})
		}
		bars[i].Count += s.Count
		bars[i].Bytes += s.Bytes
		mostCount, mostBytes = max(mostCount, bars[i].Count), max(mostBytes, bars[i].Bytes)
	}
	for i := range bars {
		b := &bars[i]
		b.Volume = formatBytes(b.Bytes)
		b.CountWidth, b.BytesWidth = int(100*float64(b.Count)/float64(mostCount)), int(100*float64(b.Bytes)/float64(mostBytes))
	}
	return bars
}
