package files

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/profile"
	"github.com/tryst/tryst/rendezvous"
)

const sample = `tryst profile 1
build 12ab
machine "AMD EPYC"
ranks 4
send heat/heat.go:42 128KiB all 0 sender-get 1.5ms 0s -30us
recv heat/heat.go:40 1MiB 3 100 auto 0s 2us 0s
end
`

var parsed = &profile.Profile{Build: "12ab", Machine: "AMD EPYC", Ranks: 4, Entries: []profile.Entry{
	{
		File: "heat/heat.go", Line: 42, Sends: true, Class: 17, Rank: profile.EveryRank, Protocol: rendezvous.SenderGet,
		SenderAway: 1500 * time.Microsecond, ReceiverLate: -30 * time.Microsecond,
	},
	{File: "heat/heat.go", Line: 40, Class: 20, Rank: 3, From: 100, ReceiverAway: 2 * time.Microsecond},
}}

func TestEditedTextReadsAlike(t *testing.T) {
	for name, text := range map[string]string{
		"clean":          sample,
		"CRLF and BOM":   "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"comments":       "# caf\xe9\n\n" + strings.ReplaceAll(sample, "\n", "# a \"note\n\n") + "# more",
		"spacing":        strings.NewReplacer("\n", " \t\n  ", " 1", "\t 1", " all", "\u00a0all").Replace(sample),
		"case":           strings.NewReplacer("send", "SEND", "KiB", "kib", "all", "All", "30us", "30µs").Replace(sample),
		"no last return": strings.TrimSpace(sample),
	} {
		if got, err := profile.Parse("p", []byte(text)); err != nil || !reflect.DeepEqual(got, parsed) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestOddNamesSurvive(t *testing.T) {
	for _, name := range []string{"", "my dir/a b.go", "a#b", `"q"\`, "c:/x:7", "\t\n\x1b\xff", "é\u00a0\u2028", "end"} {
		want := &profile.Profile{Build: name, Machine: name, Ranks: 1, Entries: []profile.Entry{{File: name, Class: 62}}}
		if got, err := profile.Parse("p", FormatProfile(want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", name, got, err)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{sample, "", "p:1: the profile is empty"},
		{"tryst profile 1", "{", "p:1: this is no profile"},
		{"profile 1", "profile 2", "p:1: the profile has version 2"},
		{"build 12ab\n", "", `p:4: a line with "build" must come before`},
		{"ranks 4", "ranks 4\nranks 5", `p:5: line 4 has "ranks" already`},
		{"ranks 4", "ranks 0", `p:4: ranks is "0"`},
		{`"AMD EPYC"`, "AMD EPYC", "p:3: machine takes one value"},
		{`EPYC"`, "EPYC", "no closing quote"},
		{"send ", "sned ", `p:5: "sned" is not one of`},
		{":42", "", `p:5: PLACE is "heat/heat.go"`},
		{"128KiB", "100KiB", `p:5: SIZE is "100KiB"`},
		{" 3 ", " 4 ", `p:6: RANK is "4", and must be a whole number from 0 to 3, or all`},
		{" 100 ", " -1 ", `p:6: FROM is "-1"`},
		{"sender-get", "eager", `p:5: PROTOCOL is "eager"`},
		{"1.5ms", "-1ms", `p:5: SENDER-AWAY is "-1ms"`},
		{" -30us", "", "p:5: the entry has 7 values and needs 8"},
		{"end\n", "recv heat/heat.go:40 1MiB 3 100 hybrid 0s 0s 0s\nend", "p:7: line 6 is about the same calls"},
		{" -30us", strings.Repeat(" 0", 1000), "p:5: the line has over 64 words"},
		{"end\n", "", "p:6: the profile is cut off"},
		{"end\n", "end\nend", `p:8: there is more after the "end" of line 7`},
		{"end\n", "end\n" + strings.Repeat(" ", profile.MaxBytes), "at most 16 MiB"},
	} {
		if _, err := profile.Parse("p", []byte(strings.Replace(sample, c.old, c.new, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestEveryCutIsNoticed(t *testing.T) {
	text := FormatProfile(parsed)
	for n := range len(text) - 1 {
		if _, err := profile.Parse("p", text[:n]); err == nil {
			t.Errorf("accepted %q", text[:n])
		}
	}
}

func FuzzParseProfile(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, text []byte) {
		p, err := profile.Parse("p", text)
		if err != nil {
			return
		}
		if again, err := profile.Parse("p", FormatProfile(p)); err != nil || !reflect.DeepEqual(again, p) {
			t.Fatalf("%+v came back as %+v, %v", p, again, err)
		}
	})
}
