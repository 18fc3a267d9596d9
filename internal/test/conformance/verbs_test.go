package conformance

import (
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/test/softverbs"
)

// allCases lists the cases that apply to every transport.
func allCases() []testCase {
	return slices.Concat(matchingCases, sliceCases, ownershipCases, requestCases, cancelCases, truncationCases,
		progressCases, bufferingCases, concurrencyCases, deathCases, closeCases, argumentCases, callCases,
		allocCases, steadyCases(), statsCases, groupCases, collectiveCases, gatherCases, mismatchCases, modelCases, plannedCases(), recoveryCases, verbsCases)
}

func TestVerbs(t *testing.T) { check(t, verbsCases) }

var verbsCases = []testCase{
	{name: "a busy pair uses a ring, and one work request a message", traits: smallOnly | ranksOnly, run: ringShowsInStats,
		only: func(cfg config) bool { return cfg.transport == "rdma" && playedDevice() != sendOnly }},
	{name: "a repeated long message takes its protocol's work requests, and no registration", traits: ranksOnly, run: longMessageCosts,
		only: func(cfg config) bool { return playedDevice() == sendOnly && requestsOf[cfg.protocol] > 0 }},
}

func ringShowsInStats(t *rank, c *engine.Comm) {
	const rounds = 16
	peer := 1 - c.Rank()
	// Earning the ring, credit and late records of earlier cases may each spoil a turn.
	for turn, exact := 0, false; !exact; turn++ {
		before := c.Stats().Counters
		for range rounds {
			if c.Rank() == 0 {
				t.send(c, peer, 0, small)
			}
			// A receiver that sleeps has to be woken by a SEND, so this one polls.
			request := engine.Irecv(c, peer, 0, make([]byte, small))
			for done := false; !done; runtime.Gosched() {
				var err error
				_, done, err = request.Test()
				t.ok(errors.Join(err, t.ctx.Err()))
			}
			if c.Rank() == 1 {
				t.send(c, peer, 0, small)
			}
		}
		after := c.Stats().Counters
		rise := func(name string) int { return int(after["rdma."+name] - before["rdma."+name]) }
		off := max(rise("work_requests")-rounds, rounds-rise("work_requests"), rounds-rise("records_by_ring"))
		t.tell(peer, off)
		if exact = off+t.hear(peer) == 0; !exact && turn == 100 {
			t.Fatalf("%d messages took %d work requests, and %d records went by ring", rounds, rise("work_requests"), rise("records_by_ring"))
		}
	}
	if counters := c.Stats().Counters; counters["rdma.rings"] == 0 || counters["rdma.queue_pairs"] < counters["rdma.ring_senders"] {
		t.Errorf("the counters are %v", counters)
	}
}

// condensed reports whether to run the suite for emulated hosts, where starting a job
// takes seconds. TestVerbsInFewJobs and TestAcrossHosts then divide the cases.
func condensed() bool { return *verbs && testing.Short() }

// condense runs most cases once: under auto on one host, or under a forced protocol across two.
func condense(cases []testCase) (oneHostJobs, twoHostJobs []job) {
	shares := func(tc testCase) bool { return !tc.is(ownWorld) && tc.size() <= ranksAcross }
	shared := filter(cases, shares)
	for _, protocol := range protocols {
		cfg := config{"rdma", protocol}
		j := sharedJob(cfg, filter(applicable(cfg, shared), func(tc testCase) bool {
			if !tc.spansHosts() {
				return protocol == auto
			}
			return tc.is(eachProtocol) || tc.choose() == protocol
		}))
		if protocol == auto {
			oneHostJobs = append(oneHostJobs, j)
		} else {
			twoHostJobs = append(twoHostJobs, j)
		}
	}
	cfg := config{mixed, auto}
	needsAll := func(tc testCase) bool { return tc.spansHosts() && (tc.size() == ranksAcross || tc.is(eachProtocol)) }
	twoHostJobs = append(twoHostJobs, sharedJob(cfg, applicable(cfg, filter(shared, needsAll))))

	for _, tc := range filter(cases, func(tc testCase) bool { return !shares(tc) }) {
		switch cfg := (config{"rdma", tc.choose()}); {
		case cfg.protocol == "":
		case len(tc.dies) > 0 && tc.spansHosts():
			twoHostJobs = append(twoHostJobs, soloJob(cfg, tc))
		default:
			oneHostJobs = append(oneHostJobs, soloJob(cfg, tc))
		}
	}
	return oneHostJobs, twoHostJobs
}

// choose returns one of the protocols under which tc applies to rdma, or "". It goes by
// the name, so that a new case does not change what the others run under.
func (tc testCase) choose() string {
	among := slices.DeleteFunc(slices.Clone(protocols), func(protocol string) bool { return !tc.appliesTo(config{"rdma", protocol}) })
	if len(among) == 0 {
		return ""
	}
	return among[crc32.ChecksumIEEE([]byte(tc.name))%uint32(len(among))]
}

func applicable(cfg config, cases []testCase) []testCase {
	return filter(cases, func(tc testCase) bool { return tc.appliesTo(cfg) })
}

// name is that of the subtest in which the job's ranks are processes.
func (j job) name() string {
	if j.shared {
		return j.transport + "/" + j.protocol + "/processes"
	}
	return j.transport + "/" + j.protocol + "/own-processes/" + j.cases[0].name
}

func TestVerbsInFewJobs(t *testing.T) {
	if !condensed() {
		t.Skip("needs -verbs and -short")
	}
	jobs, _ := condense(allCases())
	for _, j := range jobs {
		if tc := j.cases[0]; !j.shared && !tc.is(ownProcess) {
			t.Run("rdma/"+j.protocol+"/goroutines/"+tc.name, j.runAsGoroutines)
			continue
		}
		t.Run(j.name(), func(t *testing.T) {
			if j.shared && !isRank() {
				defer checkDeviceWorks(t)()
			}
			j.runAsProcesses(t)
		})
	}
}

func TestCondensingLeavesOutNoCase(t *testing.T) {
	cases := filter(allCases(), func(tc testCase) bool { return !tc.is(heavy) })
	ran := map[string][]string{} // the protocols of each case
	for _, j := range slices.Concat(condense(cases)) {
		for _, tc := range j.cases {
			ran[tc.name] = append(ran[tc.name], j.protocol)
		}
	}
	for _, tc := range cases {
		var due []string
		for _, protocol := range protocols {
			if tc.appliesTo(config{"rdma", protocol}) {
				due = append(due, protocol)
			}
		}
		missed := slices.DeleteFunc(slices.Clone(due), func(protocol string) bool { return slices.Contains(ran[tc.name], protocol) })
		if len(missed) > 0 && (len(missed) == len(due) || tc.is(eachProtocol)) {
			t.Errorf("%q never runs under %v", tc.name, missed)
		}
	}
}

// checkDeviceWorks returns a function that fails the test unless this host's RDMA
// devices have since counted the packets of one large message, at least.
func checkDeviceWorks(t *testing.T) func() {
	const largestPacket = 4096
	if fabric := softverbs.Current(); fabric != nil {
		return func() {
			if counts, err := fabric.Counts(); err != nil || counts.Reads == 0 || counts.Writes == 0 {
				t.Errorf("the software adapter has counted %+v (%v)", counts, err)
			}
		}
	}
	before := deviceCounters(t)
	return func() {
		if rise := deviceCounters(t) - before; rise < large/largestPacket {
			t.Errorf("the RDMA devices' counters rose by only %d", rise)
		}
	}
}

// deviceCounters adds up all counters, since their names and folders depend on the
// driver. Some ports list counters that they cannot give.
func deviceCounters(t *testing.T) (sum int) {
	files, err := filepath.Glob("/sys/class/infiniband/*/ports/*/*counters/*")
	if err != nil || len(files) == 0 {
		t.Fatalf("no RDMA device has counters (%v)", err)
	}
	for _, file := range files {
		text, _ := os.ReadFile(file)
		if count, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			sum += count
		}
	}
	return sum
}
