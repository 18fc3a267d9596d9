package suite

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/tryst/tryst/bench"
)

// An Event is what rank 0 tells the command that started it, which has the terminal.
type Event struct {
	Done, Total int
	Report      *Report // in the last event
}

// Write writes e in short lines, which any launcher passes on whole.
func (e Event) Write(w io.Writer) error { return writeJSON(w, e) }

// Follow reads events until they end, and returns their report.
func Follow(events io.Reader, progress bench.Progress) (*Report, error) {
	var report *Report
	for decoder := json.NewDecoder(events); ; {
		var e Event
		switch err := decoder.Decode(&e); {
		case errors.Is(err, io.EOF) && report != nil:
			return report, nil
		case err != nil:
			return nil, fmt.Errorf("reading the results of rank 0: %w", err)
		case e.Report != nil:
			report = e.Report
		default:
			progress(e.Done, e.Total)
		}
	}
}
