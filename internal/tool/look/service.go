package look

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/tryst/tryst/internal/inspect"
)

// shownConnections bounds the rows of a service's table.
const shownConnections = 32

// printService puts first the connections that have most waiting.
func printService(w io.Writer, r Rank) {
	service := r.Snapshot.Service
	total := len(service.Connections) + service.Omitted
	fmt.Fprintf(w, "process %d (%s), connections: %d\n", r.PID, r.Program, total)
	for _, address := range service.Listeners {
		fmt.Fprintf(w, "  listens on %s\n", address)
	}
	shown := slices.SortedStableFunc(slices.Values(service.Connections), func(a, b inspect.Connection) int {
		return cmp.Or(cmp.Compare(b.Sends, a.Sends), cmp.Compare(b.Unexpected, a.Unexpected), cmp.Compare(b.Sent+b.Received, a.Sent+a.Received))
	})
	shown = shown[:min(len(shown), shownConnections)]
	if len(shown) > 0 {
		fmt.Fprintln(w, "  CONNECTION\tPEER\tTRANSPORT\tSENT\tRECEIVED\tPENDING SENDS\tPENDING RECEIVES\tUNEXPECTED\tSTATE")
	}
	for _, c := range shown {
		direction := "from"
		if c.Dialled {
			direction = "to"
		}
		if c.Cause != "" {
			c.State += ", " + c.Cause
		}
		fmt.Fprintf(w, "  %d\t%s %s\t%s\t%d\t%d\t%d\t%d\t%d\t%s\n", c.Number, direction, c.Address, c.Transport, c.Sent, c.Received, c.Sends, c.Receives, c.Unexpected, c.State)
	}
	if total > len(shown) {
		fmt.Fprintf(w, "  and %d more; --json lists up to %d\n", total-len(shown), inspect.MaxPeers)
	}
	printCounters(w, "counters", r.Snapshot.Counters)
}
