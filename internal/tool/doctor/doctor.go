// Package doctor finds out whether a host is fit to run jobs, and what to do if not.
//
// It gathers facts (host.go), among them the outcome of real transfers between two
// processes (loopback.go), and then judges them (checks.go, rdma.go).
//
// It is a part of the command, not API.
package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/tryst/tryst/internal/settings"
)

// formatVersion rises when a field of Report changes its meaning or goes away.
const formatVersion = 1

// A Verdict says what a check means for jobs.
type Verdict string

// The verdicts, from best to worst.
const (
	Skipped Verdict = "skip" // it does not matter here
	OK      Verdict = "ok"
	Warning Verdict = "warn" // jobs run, but slower or less widely than they could
	Failure Verdict = "fail" // jobs with these settings do not
)

// A Check is one finding.
type Check struct {
	Name    string   `json:"name"`
	Subject string   `json:"subject,omitempty"` // a port or a transport, if there is a check for each
	Verdict Verdict  `json:"verdict"`
	Detail  string   `json:"detail"`
	Items   []string `json:"items,omitempty"`
	Remedy  string   `json:"remedy,omitempty"`
}

// title names the check and its subject.
func (c Check) title() string { return strings.TrimSpace(c.Name + " " + c.Subject) }

func (c Check) is(verdict Verdict, detail, remedy string) Check {
	c.Verdict, c.Detail, c.Remedy = verdict, detail, remedy
	return c
}

// A Report describes one host.
type Report struct {
	Format  int     `json:"format"`
	Host    string  `json:"host"`
	Verdict Verdict `json:"verdict"` // the worst of the checks'
	Checks  []Check `json:"checks"`
}

// Examine checks this host for jobs whose environment is this process's and env.
func Examine(ctx context.Context, env []string) (*Report, error) {
	name, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	s, err := settings.Load(append(os.Environ(), env...))
	if err != nil {
		return newReport(name, Check{Name: "settings"}.is(Failure, err.Error(), "correct or unset the variable")), nil
	}
	h := survey(s)
	for _, transport := range s.Transports {
		if transport != "rdma" || h.rdmaUsable() {
			h.loopbacks[transport] = tryLoopback(ctx, transport, env)
		}
	}
	return newReport(name, h.judge()...), ctx.Err()
}

func newReport(host string, checks ...Check) *Report {
	r := &Report{Format: formatVersion, Host: host, Verdict: OK, Checks: checks}
	for _, verdict := range []Verdict{Warning, Failure} {
		if len(r.Titles(verdict)) > 0 {
			r.Verdict = verdict
		}
	}
	return r
}

// Titles lists the checks that have a verdict.
func (r *Report) Titles(verdict Verdict) (titles []string) {
	for _, c := range r.Checks {
		if c.Verdict == verdict {
			titles = append(titles, c.title())
		}
	}
	return titles
}

// WriteJSON writes the report as one line, so that those of many hosts can share a file.
func (r *Report) WriteJSON(w io.Writer) error { return json.NewEncoder(w).Encode(r) }

// WriteText writes the report for people.
func (r *Report) WriteText(w io.Writer) error {
	width := 0
	for _, c := range r.Checks {
		width = max(width, len(c.title()))
	}
	var text strings.Builder
	fmt.Fprintf(&text, "tryst doctor on %s\n", r.Host)
	for _, c := range r.Checks {
		lines := slices.Concat(strings.Split(c.Detail, "\n"), c.Items)
		if c.Remedy != "" {
			lines = append(lines, "-> "+c.Remedy)
		}
		verdict, title := string(c.Verdict), c.title()
		if c.Verdict == Warning || c.Verdict == Failure {
			verdict = strings.ToUpper(verdict)
		}
		for _, line := range lines {
			fmt.Fprintf(&text, "%-4s  %-*s  %s\n", verdict, width, title, line)
			verdict, title = "", ""
		}
	}
	fmt.Fprintf(&text, "%d ok, %d skipped, %d warned, %d failed\n",
		len(r.Titles(OK)), len(r.Titles(Skipped)), len(r.Titles(Warning)), len(r.Titles(Failure)))
	_, err := io.WriteString(w, text.String())
	return err
}
