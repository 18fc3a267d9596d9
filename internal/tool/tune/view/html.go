// Package view shows a tune.Analysis as a web page, and as trace events for Perfetto.
//
// It is a part of the command, not API.
package view

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/tool/tune"
	"github.com/tryst/tryst/internal/tool/tune/replay"
	"github.com/tryst/tryst/internal/trace"
	"github.com/tryst/tryst/rendezvous"
)

const maxSites, maxStretches = 100, 16

//go:embed page.html
var pageText string

type page struct {
	*tune.Analysis
	Path             []replay.Stretch
	Shown            []tune.Site
	ShownCollectives []tune.Collective
	ShownRanks       []tune.Rank
	Timeline         timeline
	Matrices         []matrix
	Sizes            []sizeBar
}

// WriteHTML writes one page that has no script and loads nothing. It does not grow with the job.
func WriteHTML(w io.Writer, a *tune.Analysis) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"time": formatTime, "class": formatClass, "place": place, "ran": ran, "saving": tune.Saving,
		"stalled": func(w tune.Waiting) time.Duration { return w.Descheduled + w.Interrupted },
		"ofRun":   func(d time.Duration) string { return fmt.Sprintf("%.1f%%", 100*fraction(d, a.Replay.Measured.Run)) },
		"percent": func(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) },
	}).Parse(pageText)
	if err != nil {
		return err
	}
	return t.Execute(w, page{
		Analysis: a, Path: a.Replay.Path[:min(len(a.Replay.Path), maxStretches)], Shown: a.Sites[:min(len(a.Sites), maxSites)],
		ShownCollectives: a.Collectives[:min(len(a.Collectives), maxSites)], ShownRanks: a.ExtremeRanks(maxGroups),
		Timeline: newTimeline(a), Sizes: newHistogram(a),
		Matrices: []matrix{
			newMatrix(a, "Bytes sent", formatBytes, func(t tune.Traffic) int { return t.Bytes }),
			newMatrix(a, "Waiting, at both ends", formatTime, func(t tune.Traffic) time.Duration { return t.SenderWaited + t.ReceiverWaited }),
		},
	})
}

func place(s trace.Site) string { return fmt.Sprintf("%s:%d", s.File, s.Line) }

// ran lists the protocols of a site's messages.
func ran(s tune.Site) string {
	var parts []string
	for p, count := range s.Protocols {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%v ×%d", rendezvous.Protocol(p), count))
		}
	}
	return strings.Join(parts, ", ")
}

func formatTime(d time.Duration) string {
	if d == 0 {
		return "0"
	}
	return scaled(float64(d), 1000, "ns", "µs", "ms", "s")
}

func formatBytes(n int) string { return scaled(float64(n), 1024, byteUnits...) }

func formatClass(class int) string { return scaled(math.Ldexp(1, class), 1024, byteUnits...) }

var byteUnits = []string{"B", "KiB", "MiB", "GiB", "TiB"}

// scaled writes three digits or more, in the largest unit that fits.
func scaled(value, step float64, units ...string) string {
	for len(units) > 1 && math.Abs(value) >= step {
		value, units = value/step, units[1:]
	}
	if math.Abs(value) >= 100 {
		return fmt.Sprintf("%.0f %s", value, units[0])
	}
	return fmt.Sprintf("%.3g %s", value, units[0])
}
