package tune

import (
	"fmt"

	"github.com/tryst/tryst/internal/tool/tune/replay"
)

// These are the sentences that the text and the web page have in common.

// Verdict is the first line of a report.
func (a *Analysis) Verdict() string {
	switch r := a.Replay; {
	case r.Withheld != "":
		return "Predictions are withheld: " + r.Withheld + "."
	case len(r.Findings) == 0:
		return fmt.Sprintf("Nothing that tryst tune can suggest would save %.0f%% of this run.", 100*replay.Worthwhile)
	}
	return "These changes would shorten the run. Each saving is a prediction for that change alone."
}

// Saving says what a finding would save.
func Saving(f replay.Finding) string {
	return fmt.Sprintf("%.0f%% of the run (%s)", 100*f.Saves, brief(f.Time))
}

// Summary says how long the job ran, and how well the model fits it.
func (a *Analysis) Summary() []string {
	r := a.Replay
	lines := []string{fmt.Sprintf("The job has size %d, and ran for %s from Init to Close.", a.Size, brief(a.End-a.Start))}
	if r.Partial {
		lines = append(lines, fmt.Sprintf("It made too many calls to replay, so the findings, the model and the critical path cover its first %s.",
			brief(r.Measured.Run)))
	}
	if r.Measured.Run > 0 {
		lines = append(lines,
			fmt.Sprintf("The model gives %s for the run, which is %s of the %s measured.",
				brief(r.Predicted.Run), percent(r.Predicted.Run, r.Measured.Run), brief(r.Measured.Run)),
			fmt.Sprintf("It gives %s for a rank's mean time in calls, which is %s of the %s measured.",
				brief(r.Predicted.InCalls), percent(r.Predicted.InCalls, r.Measured.InCalls), brief(r.Measured.InCalls)))
	}
	if a.Fabric != nil && r.Withheld == "" {
		lines = append(lines, fmt.Sprintf("On a fabric of %s the model gives %s for the run. That is a simulation, which nothing has checked.",
			a.Fabric, brief(r.OnFabric)))
	}
	if a.ClockError > 0 {
		lines = append(lines, fmt.Sprintf("Each clock is within %s of rank 0's.", brief(a.ClockError)))
	}
	return lines
}
