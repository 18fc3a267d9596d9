package view

import (
	"fmt"
	"image/color"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/montanaflynn/stats"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/fabric"
	"github.com/tryst/tryst/bench/suite"
)

var fabricView = view{header: fabricHeader, table: fabricTable, footer: fabricFooter, plot: fabricPlot}

// maxListed bounds a list in the text; JSON has all.
const maxListed = 40

func fabricHeader(r *suite.Report) (lines []string, short string) {
	f, o := r.Fabric, r.Options
	transports := map[string]uint64{}
	for _, link := range f.Links {
		transports[link.Transport]++
	}
	short = fmt.Sprintf("%s; %s, validated", bench.Shares(transports), bench.FormatSize(o.Sizes.Max))
	lines = []string{fmt.Sprintf("%d hosts, %d links by %s; latency at %s, bandwidth at %s with a window of %d, validated; %s %s",
		len(f.Hosts), len(f.Links), bench.Shares(transports), bench.FormatSize(o.Sizes.Min), bench.FormatSize(o.Sizes.Max), o.Window, r.Go, r.Arch)}
	if f.OneHost {
		lines = append(lines, "All ranks are on one host: each stands for a host, and limits in percent do not apply. A fabric needs a rank on each host.")
	}
	return lines, short
}

func fabricTable(r *suite.Report) ([]string, [][]string) {
	f, limits := r.Fabric, r.Options.Limits
	notes := []string{
		fmt.Sprintf("Typical (the fastest quarter of the links do this well or better): %s MB/s, %s us. Limits: --min-bandwidth %s --max-latency %s --max-errors %d",
			bench.FormatFigure(f.TypicalBandwidth), bench.FormatFigure(f.TypicalLatency), &limits.MinBandwidth, &limits.MaxLatency, limits.MaxErrors),
		"Figures are medians over a host's links. Errors: the sum of its ports' error counters, before and after.",
	}
	rows := [][]string{{"Host", "Sends(MB/s)", "Receives(MB/s)", "Latency(us)", "Bad links", "Errors", "Device"}}
	for i, row := range hostRows(&f.Network) {
		host := f.Hosts[i]
		var devices []string
		for _, transport := range slices.Sorted(maps.Keys(host.Devices)) {
			if transport != "shm" || f.OneHost {
				devices = append(devices, host.Devices[transport])
			}
		}
		rows = append(rows, append(row, errorCounts(host), strings.Join(devices, "; ")))
	}
	for _, rail := range f.Rails {
		notes = append(notes, fmt.Sprintf("Rail %s, of %d ports, each tested by itself: typically %s MB/s, %s us.",
			rail.Name, len(rail.Hosts), bench.FormatFigure(rail.TypicalBandwidth), bench.FormatFigure(rail.TypicalLatency)))
		for i, row := range hostRows(&rail.Network) {
			rows = append(rows, append(row, "-", rail.Hosts[i].Port+" in rail "+rail.Name))
		}
	}
	return notes, rows
}

// hostRows has each host's name, the medians of its links, and how many of those are bad.
func hostRows(n *fabric.Network) (rows [][]string) {
	hosts := make([]struct {
		sends, receives, latencies []float64
		bad                        int
	}, len(n.Hosts))
	for _, link := range n.Links {
		from, to := &hosts[link.From], &hosts[link.To]
		if link.Error == "" {
			from.sends, to.receives = append(from.sends, link.Bandwidth), append(to.receives, link.Bandwidth)
			from.latencies = append(from.latencies, link.Latency)
		}
		if link.Problem != "" {
			from.bad++
			to.bad++
		}
	}
	median := func(values []float64) string {
		value, err := stats.Median(values)
		if err != nil {
			return "-"
		}
		return bench.FormatFigure(value)
	}
	for i, h := range hosts {
		rows = append(rows, []string{n.Hosts[i].Name, median(h.sends), median(h.receives), median(h.latencies), strconv.Itoa(h.bad)})
	}
	return rows
}

func errorCounts(h fabric.Host) string {
	if len(h.Counters) == 0 {
		return "-"
	}
	var before, after uint64
	for _, c := range h.Counters {
		before, after = before+c.Before, after+c.After
	}
	return fmt.Sprintf("%d->%d", before, after)
}

func fabricFooter(r *suite.Report) []string {
	var counters, untested, findings []string
	for _, port := range r.Fabric.Untested {
		untested = append(untested, "# Not tested: "+strings.ReplaceAll(port, "\n", "; "))
	}
	for _, host := range r.Fabric.Hosts {
		for _, c := range host.Counters {
			if c.Before+c.After > 0 {
				counters = append(counters, fmt.Sprintf("# %s %s %s: %d before, %d after", host.Name, c.Port, c.Name, c.Before, c.After))
			}
		}
		for _, reason := range host.Unread {
			counters = append(counters, fmt.Sprintf("# %s has unread counters: %s", host.Name, reason))
		}
	}
	for _, finding := range r.Fabric.Findings {
		findings = append(findings, "BAD "+finding.Kind+" "+strings.ReplaceAll(finding.Text, "\n", "; "))
	}
	if len(findings) == 0 {
		findings = []string{soundLinks(r)}
	}
	shorten := func(lines []string) []string {
		if len(lines) <= maxListed {
			return lines
		}
		return append(lines[:maxListed], fmt.Sprintf("# and %d more, which --json lists", len(lines)-maxListed))
	}
	return slices.Concat(shorten(counters), shorten(untested), shorten(findings))
}

// soundLinks says what a test without findings has shown. It says OK only if that is the verdict of the whole run.
func soundLinks(r *suite.Report) string {
	text := "OK: every payload was right"
	if len(r.Baseline.Regressions()) > 0 {
		text = "# Every payload was right"
	}
	applies := func(l fabric.Limit) bool { return l.Value > 0 && (!l.Percent || !r.Fabric.OneHost) }
	switch bandwidth, latency := applies(r.Options.Limits.MinBandwidth), applies(r.Options.Limits.MaxLatency); {
	case bandwidth && latency:
		return text + ", and every link is within --min-bandwidth and --max-latency"
	case bandwidth:
		return text + ", and every link is within --min-bandwidth; the links' latency was not judged"
	case latency:
		return text + ", and every link is within --max-latency; the links' bandwidth was not judged"
	case r.Baseline != nil:
		return text + "; speed was judged only against the baseline"
	}
	return text + "; speed was not judged, since no limit applies"
}

const (
	// Past these numbers of hosts a heat map has no room for figures, or for every name.
	maxLabelledHosts = 16
	maxNamedHosts    = 48
)

var (
	failedColor     = color.RGBA{0x40, 0x40, 0x40, 0xff}
	bandwidthShades = []float64{0.9, 0.7, 0.5, 0.25, 0} // the least share of the typical, for each of shades
)

// fabricPlot has a row for each sender, and a column for each receiver.
func fabricPlot(r *suite.Report) (figure, error) {
	f, hosts := r.Fabric, len(r.Fabric.Hosts)
	p := NewPlot()
	p.Title.Text = fmt.Sprintf("Bandwidth (MB/s), coloured by its share of the typical %s; ! marks a bad link", bench.FormatFigure(f.TypicalBandwidth))
	p.X.Label.Text, p.Y.Label.Text = "Receiver", "Sender"
	if hosts > maxLabelledHosts {
		p.Title.Text = fmt.Sprintf("Bandwidth, as a share of the typical %s MB/s", bench.FormatFigure(f.TypicalBandwidth))
	}

	// The usual shade is one tile behind the others, as there may be a million links.
	edge := float64(hosts) - 0.5
	ground, err := plotter.NewPolygon(plotter.XYs{{X: -0.5, Y: 0.5}, {X: edge, Y: 0.5}, {X: edge, Y: -edge}, {X: -0.5, Y: -edge}})
	if err != nil {
		return figure{}, err
	}
	ground.Color, ground.Width = shades[0].color, 0
	p.Add(ground)
	paint := func(from, to int, fill color.Color) error {
		tile, err := newTile(float64(to), -float64(from)-0.5, -float64(from)+0.5, fill)
		if err == nil {
			if hosts > maxNamedHosts {
				tile.Width = 0
			}
			p.Add(tile)
		}
		return err
	}
	for host := range hosts {
		if err := paint(host, host, color.White); err != nil {
			return figure{}, err
		}
	}
	var figures plotter.XYLabels
	for _, link := range f.Links {
		fill, label := failedColor, ""
		if link.Error == "" {
			shade := slices.IndexFunc(bandwidthShades, func(least float64) bool { return link.Bandwidth >= least*f.TypicalBandwidth })
			if fill, label = shades[shade].color, bench.FormatFigure(link.Bandwidth); link.Problem != "" {
				label += "!"
			}
		}
		if hosts <= maxNamedHosts || fill != shades[0].color {
			if err := paint(link.From, link.To, fill); err != nil {
				return figure{}, err
			}
		}
		if hosts <= maxLabelledHosts {
			figures.XYs, figures.Labels = append(figures.XYs, plotter.XY{X: float64(link.To), Y: -float64(link.From)}), append(figures.Labels, label)
		}
	}
	if err := labelTiles(p, figures); err != nil {
		return figure{}, err
	}

	nameHosts(p, f.Hosts)
	for i, name := range []string{"90% or more", "70 to 90%", "50 to 70%", "25 to 50%", "less"} {
		p.Legend.Add(name, &plotter.Polygon{Color: shades[i].color})
	}
	p.Legend.Add("failed", &plotter.Polygon{Color: failedColor})
	p.Legend.Top, p.Legend.Padding = true, vg.Points(3)
	p.X.Max += 0.25 * float64(hosts) // room for the legend
	height := vg.Inch * vg.Length(min(max(2+0.45*float64(hosts), 4), 9))
	return figure{p, max(1.25*height, 8*vg.Inch), height}, nil
}

func nameHosts(p *plot.Plot, hosts []fabric.Host) {
	var columns, rows plot.ConstantTicks
	for i := 0; i < len(hosts); i += (1 + (len(hosts)-1)/maxNamedHosts) {
		columns, rows = append(columns, plot.Tick{Value: float64(i), Label: hosts[i].Name}), append(rows, plot.Tick{Value: -float64(i), Label: hosts[i].Name})
	}
	p.X.Tick.Marker, p.Y.Tick.Marker = columns, rows
	p.X.Width, p.Y.Width = 0, 0
	p.X.Tick.Length, p.Y.Tick.Length, p.X.Padding, p.Y.Padding = 0, 0, vg.Points(8), vg.Points(4)
	p.X.Tick.Label.Rotation, p.X.Tick.Label.XAlign, p.X.Tick.Label.YAlign = math.Pi/2, draw.XRight, draw.YCenter
}
