package view

import (
	"fmt"
	"strings"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

var plannedView = view{pairsHeader, plannedTable, plannedFooter, plannedPlot}

func plannedTable(r *suite.Report) ([]string, [][]string) {
	rows := [][]string{{"Size", "Latency(us)", "Planned(us)", "Ratio", "Spread(%)", "Stream(MB/s)", "Planned(MB/s)", "Ratio", "Spread(%)"}}
	for _, c := range r.Planned.Contests {
		p, s, size := c.PingPong, c.Stream, float64(c.Size)
		rows = append(rows, strings.Fields(fmt.Sprintf("%d %.3f %.3f %.2f %.1f %.2f %.2f %.2f %.1f", c.Size,
			p.Ordinary.Median, p.Planned.Median, p.Ratio(), max(p.Ordinary.Spread, p.Planned.Spread),
			size/s.Ordinary.Median, size/s.Planned.Median, s.Ratio(), max(s.Ordinary.Spread, s.Planned.Spread))))
	}
	return []string{
		"Medians with Send and Recv, then with channels of a window of buffers. Latency is half a round trip.",
		"Ratio is the channels' time over that of Send and Recv: below 1 they are faster.",
	}, rows
}

func plannedFooter(r *suite.Report) []string {
	u := r.Planned.Urgency
	line := func(priority string, c bench.Crossing) string {
		return fmt.Sprintf("#   at %s priority: median %s us, p99 %s us, with the stream at %.0f MB/s",
			priority, bench.FormatFigure(c.Time.Median), bench.FormatFigure(c.Time.P99), c.Bandwidth)
	}
	return []string{
		fmt.Sprintf("# Round trip of %d bytes beside a saturating stream of %s messages, %d times:", bench.UrgentSize, bench.FormatSize(u.BulkSize), u.Equal.Time.Samples),
		line("equal", u.Equal), line("higher", u.Higher),
		fmt.Sprintf("#   p99 at equal over p99 at higher priority: %.1f", u.Gain()),
	}
}

func plannedPlot(r *suite.Report) (figure, error) {
	var sizes []string
	latency, stream := curve{name: "ping-pong"}, curve{name: "stream"}
	for _, c := range r.Planned.Contests {
		sizes = append(sizes, bench.FormatSize(c.Size))
		latency.values, stream.values = append(latency.values, c.PingPong.Ratio()), append(stream.values, c.Stream.Ratio())
	}
	f, err := curves("Below 1, planned channels are faster", "Message size", "Time, over that of Send and Recv", sizes, latency, stream)
	if err == nil {
		f.Y.Min, f.Y.Max = 0, 1.2*max(f.Y.Max, 1) // room for the legend
	}
	return f, err
}
