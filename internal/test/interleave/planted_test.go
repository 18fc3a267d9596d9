package interleave

import (
	"flag"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var plantAll = flag.Bool("plant", false, "plant the rare bugs too")

// plantSeeds is several times what the most hidden of the plants takes.
const plantSeeds = 20000

// A plant is a bug, made by replacing text in a copy of a file. All are in one build, so the
// replacement acts only where BUG is true.
type plant struct {
	name, file   string
	right, wrong string
	verdict      string // a pattern for the kind of failure
	rare         bool   // it takes hundreds of schedules
}

// damage is what may come of memory that is used for two things at once.
const damage = "loss|wrong record|false death"

var plants = []plant{
	// Leaving.
	{name: "cells are reused once their receiver has closed the link", file: "shm/ending.go", verdict: damage + "|stall",
		right: "l.ended = true", wrong: "l.ended = true; if BUG { l.outbox.Abandon() }"},
	{name: "a lane is lent again while its borrower may write", file: "shm/ending.go", verdict: damage, rare: true,
		right: "l.t.stopReading(l.lane)", wrong: "l.t.stopReading(l.lane); if BUG { l.t.retire(l.lane) }"},
	{name: "Down passes the records in a lane", file: "shm/ending.go", verdict: "loss",
		right: "l.t.drainLane(l.lane)", wrong: "if !BUG { l.t.drainLane(l.lane) }"},
	{name: "a dead peer keeps its cells", file: "eager/outbox.go", verdict: "leak",
		right: "o.reclaim(o.inFlight)", wrong: "if !BUG { o.reclaim(o.inFlight) }"},
	{name: "a lane stays lent if its lender closes first", file: "shm/ending.go", verdict: "leak",
		right: "l.t.readInbox()\n\tif l.lane != nil", wrong: "l.t.readInbox()\n\tif !(BUG && l.closed) && l.lane != nil"},

	// Waking.
	{name: "a sender clears the armed word before it rings", file: "shm/link.go", verdict: "stall",
		right: "l.ringBell()\n\tl.peerArmed.CompareAndSwap(sleep, 0)",
		wrong: "if BUG && !l.peerArmed.CompareAndSwap(sleep, 0) { return }; l.ringBell()\n\tl.peerArmed.CompareAndSwap(sleep, 0)"},
	{name: "a sender that rang for one sleep clears the next", file: "shm/shm.go", verdict: "stall",
		right: "t.sleeps++", wrong: "t.sleeps++; if BUG { t.sleeps = 1 }"},
	{name: "the bell of a closed link is not heard", file: "shm/link.go", verdict: "stall",
		right: "_ = unix.Send(", wrong: "if BUG && !l.closed && l.there.state() == slotClosed { return }; _ = unix.Send("},
	{name: "a sender rings before its link is started", file: "shm/link.go", verdict: "stall",
		right: "if !l.admitted {", wrong: "if !l.admitted && !BUG {"},
	{name: "a rank sleeps without a last look at its inbox", file: "shm/shm.go", verdict: "stall",
		right: "return !t.inbox.Ready() ||", wrong: "return BUG || !t.inbox.Ready() ||"},
	{name: "a sender is not told of room in its lane", file: "shm/lending.go", verdict: "stall",
		right: "lane.link.offerRoom()", wrong: "if !BUG { lane.link.offerRoom() }"},
	{name: "stopped peers can hold every cell", file: "eager/cells.go", verdict: "stall",
		right: "c.overflowing++", wrong: "if BUG { return nil }; c.overflowing++"},

	// Records.
	{name: "a short record is published before its body", file: "eager/lanewriter.go", verdict: damage,
		right: "copy(r.body[:], body)", wrong: "if BUG { cpu.Publish(&r.header, header(headerSize, shortHead+len(body))) }; copy(r.body[:], body)"},
	{name: "a cell is pushed without comparing", file: "eager/outbox.go", verdict: damage + "|stall",
		right: "if o.inbox.CompareAndSwap(", wrong: "if BUG { o.inbox.Store(reference); return true }; if o.inbox.CompareAndSwap("},
	{name: "a lane is given back unread", file: "shm/lanes.go", verdict: "loss|stall",
		right: "case a.Kind == leaveCell && lane != nil:", wrong: "case a.Kind == leaveCell && lane != nil: lane.entered = lane.entered && !BUG;"},

	// Moves.
	{name: "Fence does not wait for a writer", file: "shm/ending.go", verdict: "wrong move", rare: true,
		right: "return l.ended || l.writable == 0", wrong: "return BUG || l.ended || l.writable == 0"},
	{name: "a read does not look for a fence afterwards", file: "shm/move.go", verdict: "wrong move", rare: true,
		right: "case !m.Write && l.isBarred(m):", wrong: "case !BUG && !m.Write && l.isBarred(m):"},
	{name: "a dead peer's shared memory cannot be read", file: "shm/ending.go", verdict: "refusal", rare: true,
		right: "return l.gone && ", wrong: "return !BUG && l.gone && "},
}

func TestPlantedBugsAreCaught(t *testing.T) {
	skipIfShort(t)
	var patches []patch
	for _, p := range plants {
		patches = append(patches, patch{p.file, p.right, strings.ReplaceAll(p.wrong, "BUG", "(sched.Bug == "+strconv.Quote(p.name)+")")})
	}
	command := build(t, thisCheckout, patches...)
	for _, p := range plants {
		t.Run(p.name, func(t *testing.T) {
			if p.rare && !*plantAll {
				t.Skip("it takes seconds to find; -plant runs all")
			}
			output, _ := runRanks(t, command, io.Discard, "-bug", p.name, "-seeds", strconv.Itoa(plantSeeds)) // which should fail
			failure := verdict.FindStringSubmatch(output)
			if failure == nil || !regexp.MustCompile(p.verdict).MatchString(failure[2]) {
				t.Fatalf("no run failed with %s:\n%s", p.verdict, output)
			}
			t.Log(failure[0])
			if _, err := runRanks(t, command, io.Discard, "-first", failure[1]); err != nil {
				t.Errorf("seed %s fails without the bug too", failure[1])
			}
		})
	}
}
