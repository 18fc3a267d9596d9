package suite

import (
	"encoding/json"
	"io"
	"os"
	"runtime"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/fabric"
	"github.com/tryst/tryst/internal/settings"
)

// formatVersion rises when a field of Report changes its meaning or goes away.
const formatVersion = 1

// A Report is the result of a run. One field of the second group is filled.
type Report struct {
	Format    int     `json:"format"`
	Benchmark string  `json:"benchmark"`
	Go        string  `json:"go"`
	Arch      string  `json:"arch"`
	Protocol  string  `json:"protocol"`        // the setting; each result says what ran
	Check     bool    `json:"check,omitempty"` // the setting, which slows every call
	Options   Options `json:"options"`
	Ranks     []Rank  `json:"ranks"`

	Rows        []bench.Row           `json:"rows,omitempty"`
	Overlaps    []bench.Overlap       `json:"overlaps,omitempty"`
	Cells       []bench.Cell          `json:"cells,omitempty"`
	Collectives []bench.Collective    `json:"collectives,omitempty"`
	Scales      []bench.Scale         `json:"scales,omitempty"`
	Fabric      *fabric.Fabric        `json:"fabric,omitempty"`
	Planned     *bench.PlannedResults `json:"planned,omitempty"`
	Tails       []bench.Tail          `json:"tails,omitempty"`
	Loads       []bench.Load          `json:"loads,omitempty"`
	Congestion  []bench.Congestion    `json:"congestion,omitempty"`
	Drift       *bench.Drift          `json:"drift,omitempty"`

	Baseline *Comparison `json:"baseline,omitempty"`
}

func newReport(benchmark string, o Options) (*Report, error) {
	s, err := settings.Load(os.Environ())
	if err != nil {
		return nil, err
	}
	return &Report{
		Format: formatVersion, Benchmark: benchmark, Go: runtime.Version(), Arch: runtime.GOARCH,
		Protocol: s.Protocol.String(), Check: s.Check, Options: o,
	}, nil
}

// WriteJSON writes the report as one JSON object.
func (r *Report) WriteJSON(w io.Writer) error { return writeJSON(w, r) }

func writeJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
