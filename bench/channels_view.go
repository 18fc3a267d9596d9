package bench

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

var channelsView = view{header: channelsHeader, table: channelsTable, plot: channelsPlot}

func (r *Report) largestScale() Scale { return r.Scales[len(r.Scales)-1] }

func channelsHeader(r *Report) (lines []string, short string) {
	o := r.Options
	transports := strings.Join(slices.Sorted(maps.Keys(r.largestScale().Peers)), ", ")
	short = fmt.Sprintf("%s; all-to-all of %s to %s", transports, FormatSize(o.Sizes.Min), FormatSize(o.Sizes.Max))
	return []string{fmt.Sprintf("Transports: %s, %d rounds a size, validated; %s %s", short, o.Iterations, r.Go, r.Arch)}, short
}

func channelsTable(r *Report) ([]string, [][]string) {
	type column struct {
		heading, format string
		value           func(Scale) float64
	}
	counter := func(heading, name string) column {
		return column{heading, "%.1f", func(s Scale) float64 { return s.Counters[name] }}
	}
	peers := func(heading, transport string) column {
		return column{heading, "%.1f", func(s Scale) float64 { return s.Peers[transport] }}
	}
	kibibytes := func(heading string, bytes func(Scale) float64) column {
		return column{heading + "(KiB)", "%.0f", func(s Scale) float64 { return bytes(s) / 1024 }}
	}
	notes := []string{
		"Each row is a new job. Counts are means over its ranks, and memory is that of the rank with the most.",
		"Mapped: channel memory by the engine's count; Peak: during the traffic; Kernel: allocated or pinned. Heap: the engine's.",
		"Per peer: growth of the mean Mapped + Heap since the row above. Page tables (PTE) and sockets are not in it.",
		"Pair rings is a calculation: a ring each way for every peer, with 16 slots of 4 KiB on each side.",
	}
	columns := []column{{"Hosts", "%.0f", func(s Scale) float64 { return float64(s.Hosts) }}}
	if r.largestScale().Peers["shm"] > 0 {
		columns = append(columns, peers("Shm peers", "shm"), counter("Channels", "shm.channels"))
	}
	if r.largestScale().Peers["rdma"] > 0 {
		columns = append(columns, peers("RDMA peers", "rdma"), counter("Rings", "rdma.rings"), counter("QPs", "rdma.queue_pairs"))
	}
	if r.largestScale().Peers["tcp"] > 0 {
		columns = append(columns, peers("TCP peers", "tcp"))
	}
	columns = append(columns,
		kibibytes("Mapped", func(s Scale) float64 { return s.Mapped.Max }),
		kibibytes("Peak", func(s Scale) float64 { return s.Peak.Max }),
		kibibytes("Kernel", func(s Scale) float64 { return s.Kernel.Max }),
		kibibytes("Heap", func(s Scale) float64 { return s.Heap.Max }),
		column{"Per peer(B)", "%.0f", func(s Scale) float64 { return s.PerPeer }},
		kibibytes("PTE", func(s Scale) float64 { return s.PageTables.Max }),
		kibibytes("Pair rings", func(s Scale) float64 { return s.PairRings }))
	if r.Options.Time > 0 {
		notes = append(notes, fmt.Sprintf("Latency: %s between two ranks while the rest sleep, in turns with a job of two. The first row shows the noise.",
			FormatSize(r.Options.Sizes.Min)))
		columns = append(columns,
			column{"Latency(us)", "%.3f", func(s Scale) float64 { return s.Latency.Median }},
			column{"Of two(us)", "%.3f", func(s Scale) float64 { return s.LatencyOfTwo.Median }},
			column{"Ratio", "%.2f", func(s Scale) float64 { return s.Ratio }})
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

func channelsPlot(r *Report) (figure, error) {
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
