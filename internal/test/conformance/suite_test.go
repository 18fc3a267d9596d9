package conformance

import (
	"flag"
	"slices"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/rendezvous"
)

var (
	verbs    = flag.Bool("verbs", false, "test the rdma transport instead of shm and tcp")
	allHeavy = flag.Bool("heavy", false, "run the heavy cases under every protocol")
)

const (
	auto        = "auto"
	eager       = "eager"
	senderGet   = "sender-get"
	senderPut   = "sender-put"
	receiverPut = "receiver-put"
	hybrid      = "hybrid"
	cooperative = "cooperative"
)

var protocols = func() (names []string) {
	for _, p := range rendezvous.Forceable() {
		names = append(names, p.String())
	}
	return names
}()

// A testCase is one behaviour, checked by all of its ranks together.
type testCase struct {
	name   string
	ranks  int // 2 if zero
	traits trait
	only   func(config) bool // nil: every configuration
	dies   []int             // the ranks that must end by SIGKILL
	env    []string          // further settings; needs ownWorld and ownProcess
	run    func(*rank, *engine.Comm)
}

type trait int

const (
	ownWorld     trait = 1 << iota // closes or breaks the world, so shares no job
	ownProcess                     // signals or measures the process of a rank
	oneHost                        // uses another rank's process ID or loopback, or is slow and learns nothing from two hosts
	heavy                          // takes seconds or gigabytes
	smallOnly                      // has no large message, so brief runs try only auto
	unchecked                      // does what TRYST_CHECK forbids or changes
	eachProtocol                   // even a condensed run tries it under every protocol
	ranksOnly                      // is about what a connection does not have

	kills = ownWorld | ownProcess
	stops = ownWorld | ownProcess | oneHost
)

func (tc testCase) is(t trait) bool { return tc.traits&t != 0 }

func (tc testCase) size() int {
	if tc.ranks == 0 {
		return 2
	}
	return tc.ranks
}

func (tc testCase) appliesTo(cfg config) bool {
	switch {
	case tc.is(heavy) && (brief() || raceEnabled || cfg.protocol != auto && !*allHeavy):
		return false
	case tc.is(smallOnly) && brief() && cfg.protocol != auto:
		return false
	}
	return tc.only == nil || tc.only(cfg)
}

// A config is the settings of a job.
type config struct {
	transport string // or mixed
	protocol  string
}

func underAuto(cfg config) bool { return cfg.protocol == auto }

func transports() []string {
	if *verbs {
		return []string{"rdma"}
	}
	return []string{"shm", "tcp"}
}

// brief reports whether to save time. Verbs are usually emulated here.
func brief() bool { return testing.Short() || *verbs }

// scaled returns a number of rounds, fewer where each is dear.
func scaled(rounds int) int {
	switch {
	case brief():
		return max(rounds/5, 2)
	case raceEnabled:
		return max(rounds/3, 2)
	}
	return rounds
}

func filter(cases []testCase, keep func(testCase) bool) []testCase {
	return slices.DeleteFunc(slices.Clone(cases), func(tc testCase) bool { return !keep(tc) })
}

// check runs cases in every configuration and mode.
func check(t *testing.T, cases []testCase) {
	listed := allCases()
	for _, tc := range cases {
		if !slices.ContainsFunc(listed, func(other testCase) bool { return other.name == tc.name }) {
			t.Fatalf("%q is missing from allCases, so it would never run over verbs or across hosts", tc.name)
		}
	}
	if condensed() {
		t.Skip("TestVerbsInFewJobs runs these cases")
	}
	for _, transport := range transports() {
		for _, protocol := range protocols {
			cfg := config{transport, protocol}
			cases := filter(cases, func(tc testCase) bool { return tc.appliesTo(cfg) })
			if len(cases) > 0 {
				t.Run(transport+"/"+protocol, func(t *testing.T) { checkConfig(t, cfg, cases) })
			}
		}
	}
}

// checkConfig gives each case a fresh world of goroutines. Processes cost more to
// start, so there the cases that can share a job do, on a communicator each.
func checkConfig(t *testing.T, cfg config, cases []testCase) {
	if !brief() || cfg.protocol == auto {
		t.Run("goroutines", func(t *testing.T) {
			for _, tc := range filter(cases, func(tc testCase) bool { return !tc.is(ownProcess | heavy) }) {
				t.Run(tc.name, soloJob(cfg, tc).runAsGoroutines)
			}
		})
	}
	if shared := filter(cases, func(tc testCase) bool { return !tc.is(ownWorld) }); len(shared) > 0 {
		t.Run("processes", sharedJob(cfg, shared).runAsProcesses)
	}
	if solo := filter(cases, func(tc testCase) bool { return tc.is(ownWorld) }); len(solo) > 0 {
		t.Run("own-processes", func(t *testing.T) {
			for _, tc := range solo {
				t.Run(tc.name, soloJob(cfg, tc).runAsProcesses)
			}
		})
	}
}
