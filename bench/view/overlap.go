package view

import (
	"fmt"
	"strings"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

var overlapView = view{pairsHeader, overlapTable, nil, overlapPlot}

func overlapTable(r *suite.Report) ([]string, [][]string) {
	rows := [][]string{{
		"Size", "Transfer(us)", "P99(us)", "Spread(%)", "Send exposed(us)", "Send overlap(%)",
		"Recv exposed(us)", "Recv overlap(%)", "Send protocol", "Recv protocol",
	}}
	for _, o := range r.Overlaps {
		rows = append(rows, strings.Fields(fmt.Sprintf("%d %.2f %.2f %.1f %.2f %.1f %.2f %.1f %s %s",
			o.Size, o.Transfer.Median, o.Transfer.P99, o.Transfer.Spread, o.Send.Exposed.Median, o.Send.Percent,
			o.Recv.Exposed.Median, o.Recv.Percent, o.Send.Protocol(), o.Recv.Protocol())))
	}
	return []string{
		"Transfer: both sides block. Exposed: what a side still pays if it computes between starting and waiting.",
		"Times are medians over single messages.",
	}, rows
}

func overlapPlot(r *suite.Report) (figure, error) {
	var sizes []string
	send, recv := curve{name: "the sender computes"}, curve{name: "the receiver computes"}
	for _, row := range r.Overlaps {
		sizes = append(sizes, bench.FormatSize(row.Size))
		send.values, recv.values = append(send.values, row.Send.Percent), append(recv.values, row.Recv.Percent)
	}
	f, err := curves("Higher is better", "Message size", "Share of the transfer that is hidden (%)", sizes, send, recv)
	if err == nil {
		f.Y.Min, f.Y.Max = 0, 115 // room for the legend
	}
	return f, err
}
