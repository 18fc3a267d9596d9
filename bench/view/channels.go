package view

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

var channelsView = view{header: channelsHeader, table: channelsTable, plot: channelsPlot}

func largestScale(r *suite.Report) bench.Scale { return r.Scales[len(r.Scales)-1] }

func channelsHeader(r *suite.Report) (lines []string, short string) {
	o := r.Options
	transports := strings.Join(slices.Sorted(maps.Keys(largestScale(r).Peers)), ", ")
	short = fmt.Sprintf("%s; all-to-all of %s to %s", transports, bench.FormatSize(o.Sizes.Min), bench.FormatSize(o.Sizes.Max))
	return []string{fmt.Sprintf("Transports: %s, %d rounds a size, validated; %s %s", short, o.Iterations, r.Go, r.Arch)}, short
}

func channelsTable(r *suite.Report) ([]string, [][]string) {
	type column struct {
		heading, format string
		value           func(bench.Scale) float64
	}
	counter := func(heading, name string) column {
		return column{heading, "%.1f", func(s bench.Scale) float64 { return s.Counters[name] }}
	}
	peers := func(heading, transport string) column {
		return column{heading, "%.1f", func(s bench.Scale) float64 { return s.Peers[transport] }}
	}
	kibibytes := func(heading string, bytes func(bench.Scale) float64) column {
		return column{heading + "(KiB)", "%.0f", func(s bench.Scale) float64 { return bytes(s) / 1024 }}
	}
	notes := []string{
		"Each row is a new job. Counts are means over its ranks, and memory is that of the rank with the most.",
		"Mapped: channel memory by the engine's count; Peak: during the traffic; Kernel: allocated or pinned. Heap: the engine's.",
		"Per peer: growth of the mean Mapped + Heap since the row above. Page tables (PTE) and sockets are not in it.",
		"Pair rings is a calculation: a ring each way for every peer, with 16 slots of 4 KiB on each side.",
	}
	columns := []column{{"Hosts", "%.0f", func(s bench.Scale) float64 { return float64(s.Hosts) }}}
	if largestScale(r).Peers["shm"] > 0 {
		columns = append(columns, peers("Shm peers", "shm"), counter("Channels", "shm.channels"))
	}
	if largestScale(r).Peers["rdma"] > 0 {
		columns = append(columns, peers("RDMA peers", "rdma"), counter("Rings", "rdma.rings"), counter("QPs", "rdma.queue_pairs"))
	}
	if largestScale(r).Peers["tcp"] > 0 {
		columns = append(columns, peers("TCP peers", "tcp"))
	}
	columns = append(columns,
		kibibytes("Mapped", func(s bench.Scale) float64 { return s.Mapped.Max }),
		kibibytes("Peak", func(s bench.Scale) float64 { return s.Peak.Max }),
		kibibytes("Kernel", func(s bench.Scale) float64 { return s.Kernel.Max }),
		kibibytes("Heap", func(s bench.Scale) float64 { return s.Heap.Max }),
		column{"Per peer(B)", "%.0f", func(s bench.Scale) float64 { return s.PerPeer }},
		kibibytes("PTE", func(s bench.Scale) float64 { return s.PageTables.Max }),
		kibibytes("Pair rings", func(s bench.Scale) float64 { return s.PairRings }))
	if r.Options.Time > 0 {
		notes = append(notes, fmt.Sprintf("Latency: %s between two ranks while the rest sleep, in turns with a job of two. The first row shows the noise.",
			bench.FormatSize(r.Options.Sizes.Min)))
		columns = append(columns,
			column{"Latency(us)", "%.3f", func(s bench.Scale) float64 { return s.Latency.Median }},
			column{"Of two(us)", "%.3f", func(s bench.Scale) float64 { return s.LatencyOfTwo.Median }},
			column{"Ratio", "%.2f", func(s bench.Scale) float64 { return s.Ratio }})
	}

	rows := [][]string{{"Ranks"}}
	for _, c := range columns {
		rows[0] = append(rows[0], c.heading)
	}
	for _, s := range r.Scales {
		row := []string{strconv.Itoa(s.Ranks)}
		for _, c := range columns {
			row = append(row, fmt.Sprintf(c.format, c.value(s)))
		}
		rows = append(rows, row)
	}
	return notes, rows
}

func channelsPlot(r *suite.Report) (figure, error) {
	var ranks []string
	own, paired := curve{name: "tryst: channels and heap, measured"}, curve{name: "rings for each pair, calculated"}
	for _, s := range r.Scales {
		ranks = append(ranks, strconv.Itoa(s.Ranks))
		own.values = append(own.values, (s.Mapped.Max+s.Heap.Max)/(1<<20))
		paired.values = append(paired.values, s.PairRings/(1<<20))
	}
	f, err := curves("Lower is better", "Ranks", "Memory of one rank (MiB)", ranks, own, paired)
	if err == nil {
		f.Y.Min, f.Y.Max = 0, 1.15*f.Y.Max // room for the legend
	}
	return f, err
}
