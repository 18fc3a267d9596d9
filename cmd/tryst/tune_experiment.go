package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/tool/tune"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/tool/tune/gain"
)

// maxSitesTried bounds the runs: the trials of each site take ten.
const maxSitesTried = 2

// changesToTry returns groups of alternatives: binding, the protocols of each candidate site, and those of the
// whole job, which are the only way to choose one for collectives.
func changesToTry(a *tune.Analysis) (groups [][]gain.Change) {
	if a.Replay.Unbound {
		groups = append(groups, []gain.Change{{Name: "--bind", Bind: true, Flags: "--bind"}})
	}
	for _, site := range a.Candidates[:min(len(a.Candidates), maxSitesTried)] {
		var group []gain.Change
		for _, protocol := range tune.Alternatives {
			entries := slices.Clone(site.Entries)
			for i := range entries {
				entries[i].Protocol = protocol
			}
			group = append(group, gain.Change{Name: fmt.Sprint(protocol, " at ", site.Name), Entries: entries})
		}
		groups = append(groups, group)
	}
	if a.Replay.LongCollectives() {
		var group []gain.Change
		for _, protocol := range tune.Alternatives {
			flag := "--protocol " + protocol.String()
			group = append(group, gain.Change{Name: flag, Env: []string{settings.Protocol + "=" + protocol.String()}, Flags: flag})
		}
		groups = append(groups, group)
	}
	return groups
}

// experiment tries changes in real runs, and saves those that are confirmed.
func (t tuning) experiment(out io.Writer, run gain.Runner, a *tune.Analysis) error {
	kept, confirming, err := gain.Search(out, run, changesToTry(a), t.runs)
	if err != nil {
		return err
	}
	var entries []profile.Entry
	var flags []string
	for _, c := range kept {
		entries = append(entries, c.Entries...)
		flags = append(flags, strings.Fields(c.Flags)...)
	}
	path, text := filepath.Join(t.dir, profileName), files.FormatProfile(a.Profile(entries))
	if len(flags) > 0 {
		text = fmt.Appendf(nil, "# The runs that confirmed this profile also had these flags of tryst run: %s\n%s", strings.Join(flags, " "), text)
	}
	if err := replaceProfile(out, path, text); err != nil {
		return err
	}
	if len(entries) > 0 {
		flags = append(flags, "--profile", path)
	}
	if len(kept) > 0 {
		fmt.Fprintf(out, "\nFor that gain, give tryst run these flags: %s\n", strings.Join(flags, " "))
	} else {
		fmt.Fprintf(out, "\nNo protocol or setting has shown a gain over the defaults, so the profile %s has no entries.\n", path)
	}
	if t.against != "" || t.cost || t.insists && !confirming {
		return t.measure(out, run, kept)
	}
	return nil
}

var profileEntry = regexp.MustCompile(`(?m)^\s*(send|recv)\s`)

// replaceProfile keeps an earlier profile that has entries, since the user may have written those.
func replaceProfile(out io.Writer, path string, text []byte) error {
	if old, err := os.ReadFile(path); err == nil && profileEntry.Match(old) && !bytes.Equal(old, text) {
		if err := os.Rename(path, path+".old"); err != nil {
			return err
		}
		fmt.Fprintf(out, "\nThe earlier profile is now %s.old.\n", path)
	}
	return os.WriteFile(path, text, 0o666)
}

// measure makes the comparisons that flags ask for.
func (t tuning) measure(out io.Writer, run gain.Runner, kept []gain.Change) error {
	with := func(name, variable, value string) *gain.Variant {
		return &gain.Variant{Name: name, Changes: []gain.Change{{Env: []string{variable + "=" + value}}}}
	}
	auto, tuned := &gain.Variant{Name: "auto"}, &gain.Variant{Name: "tuned", Changes: kept}
	variants, comparisons := []*gain.Variant{auto, tuned}, []gain.Comparison{{Of: tuned, Against: auto, Neither: "no gain"}}
	if t.against != "" {
		fixed := with(t.against, settings.Protocol, t.against)
		variants = append(variants, fixed)
		comparisons = append(comparisons, gain.Comparison{Of: tuned, Against: fixed, Neither: "no gain"})
	}
	if t.cost {
		traces, err := os.MkdirTemp(t.dir, "cost")
		if err == nil {
			traces, err = filepath.Abs(traces) // A rank may change its folder.
		}
		if err != nil {
			return err
		}
		defer os.RemoveAll(traces)
		recorded := with("recorded", settings.Trace, traces)
		variants = append(variants, recorded)
		comparisons = append(comparisons, gain.Comparison{Of: recorded, Against: auto, Neither: "no cost"})
	}
	fmt.Fprintf(out, "\nRunning the program %d more times, in %d turns.\n", t.runs*len(variants), t.runs)
	if err := gain.RunInTurns(run, variants, t.runs); err != nil {
		return err
	}
	return gain.Write(out, variants, comparisons)
}
