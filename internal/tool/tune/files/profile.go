package files

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tryst/tryst/internal/profile"
)

const legend = `# Each line below gives the protocol for the calls at one place, of sizes over half of SIZE and
# up to it, once a rank has made FROM of them; auto leaves the choice to the selector. The last
# three times are what the choice rests on: how long each side computes before it waits, and
# how long after the sender the receiver starts.
`

// FormatProfile returns the text that profile.Parse reads.
func FormatProfile(p *profile.Profile) []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "tryst profile %d\nbuild %s\nmachine %s\nranks %d\n\n", profile.Version, quote(p.Build), quote(p.Machine), p.Ranks)
	b.WriteString(legend)
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "#\t"+strings.Join(profile.Columns, "\t"))
	for _, e := range p.Entries {
		side, rank := "recv", "all"
		if e.Sends {
			side = "send"
		}
		if e.Rank != profile.EveryRank {
			rank = strconv.Itoa(e.Rank)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\t%s\n", side, quote(e.File+":"+strconv.Itoa(e.Line)),
			profile.ClassName(e.Class), rank, e.From, e.Protocol, ascii(e.SenderAway), ascii(e.ReceiverAway), ascii(e.ReceiverLate))
	}
	w.Flush()
	b.WriteString("end\n")
	return b.Bytes()
}

// quote leaves alone what reads back as one word.
func quote(word string) string {
	if quoted := strconv.Quote(word); word == "" || len(quoted) != len(word)+2 || strings.ContainsAny(word, " #") {
		return quoted
	}
	return word
}

func ascii(d time.Duration) string { return strings.Replace(d.String(), "µ", "u", 1) }
