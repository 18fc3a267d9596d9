package pmi

import (
	"fmt"
	"strconv"
	"time"
)

// OwnStore is the name of tryst run's store, by which a rank knows that launcher.
const OwnStore = "tryst"

// Started is a command of tryst run's own. A rank that has sent it owes a finalize, without
// which its exit fails the job.
const Started = "started"

// Watcher is the variable by which tryst run gives a socket to ranks that meet at a root, for
// Started and finalize alone. Its value has the descriptor and its inode, in WatcherFormat. It
// does not begin as the settings do, since a rank refuses a setting that it does not know.
const (
	Watcher       = "TRYSTRUN_SOCKET"
	WatcherFormat = "%d:%d"
)

// A Leaving is what a rank adds to its finalize command for tryst run, which could not
// otherwise tell a rank that failed from those that failed because of it.
type Leaving struct {
	At   time.Time // before any other rank could know
	Dead []int     // the first rank that it knew to have died by then, if any
}

// Fields returns l as a part of a line.
func (l Leaving) Fields() string {
	fields := fmt.Sprint("left=", l.At.UnixNano())
	if len(l.Dead) > 0 {
		fields += fmt.Sprint(" dead=", l.Dead[0])
	}
	return fields
}

// ParseLeaving is the reverse of Fields, and reports whether the command had them.
func ParseLeaving(command map[string]string) (Leaving, bool) {
	at, err := strconv.ParseInt(command["left"], 10, 64)
	if err != nil {
		return Leaving{}, false
	}
	l := Leaving{At: time.Unix(0, at)}
	if dead, err := strconv.Atoi(command["dead"]); err == nil {
		l.Dead = []int{dead}
	}
	return l, true
}
