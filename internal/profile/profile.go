// Package profile is the format of tuning profiles.
//
// It is a part of the engine; programs import package engine instead.
package profile

import (
	"math/bits"
	"strconv"
	"time"

	"github.com/tryst/tryst/rendezvous"
)

// A Profile says which protocols a program's calls should use.
type Profile struct {
	// Build and Machine are those of the trace that it was made from, and Ranks the size of its job.
	Build, Machine string
	Ranks          int
	Entries        []Entry
}

// EveryRank is the Rank of an entry that holds for the ranks that have none of their own.
const EveryRank = -1

// An Entry is about the sends, or the receives, of one site and size class.
type Entry struct {
	File  string // as in trace.Site
	Line  int
	Sends bool
	Class int
	Rank  int
	// From is how many such calls a rank makes before the entry holds. It holds until the next one does.
	From     int
	Protocol rendezvous.Protocol
	// The choice rests on how long each side computed between starting and waiting, and on how long
	// after the sender the receiver started, which is negative if it was first.
	SenderAway, ReceiverAway, ReceiverLate time.Duration
}

// Class returns the size class of a length in bytes: 1<<Class is the least power of two that holds it.
func Class(size int) int { return bits.Len(uint(max(size, 1) - 1)) }

var sizeUnits = []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}

// ClassName returns the longest size of a class, such as 64KiB.
func ClassName(class int) string {
	class = min(max(class, 0), maxClass)
	return strconv.Itoa(1<<(class%10)) + sizeUnits[class/10]
}
