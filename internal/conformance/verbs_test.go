package conformance

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// allCases lists the cases that apply to every transport.
func allCases() []testCase {
	return slices.Concat(matchingCases, sliceCases, ownershipCases, requestCases, cancelCases, truncationCases,
		progressCases, bufferingCases, concurrencyCases, deathCases, closeCases, argumentCases, callCases,
		allocCases, steadyCases(), statsCases, groupCases, collectiveCases, gatherCases, modelCases, plannedCases())
}

// affordable chooses among cases for an emulated host. Auto gets them all. The
// forced protocols share them out, but for those that depend most on the protocol.
func affordable(cfg config, cases []testCase) (chosen []testCase) {
	essential := slices.Concat(statsCases, modelCases[:1], truncationCases[:1], cancelCases[:2], ownershipCases[:1])
	forcedProtocols := protocols[1:]
	for i, tc := range cases {
		isEssential := slices.ContainsFunc(essential, func(other testCase) bool { return other.name == tc.name })
		hasTurn := forcedProtocols[i%len(forcedProtocols)] == cfg.protocol
		if tc.appliesTo(cfg) && (!*verbs || cfg.protocol == auto || isEssential || hasTurn) {
			chosen = append(chosen, tc)
		}
	}
	return chosen
}

// condensed reports whether TestVerbsInFewJobs stands in for the other tests.
func condensed() bool { return *verbs && testing.Short() }

// TestVerbsInFewJobs is the suite for an emulated host, where starting a job takes
// seconds. The cases that can share a job do, one for each protocol; each of the
// others gets one protocol, in rotation.
func TestVerbsInFewJobs(t *testing.T) {
	if !condensed() {
		t.Skip("needs -verbs and -short")
	}
	const mostRanks = 4
	shares := func(tc testCase) bool { return !tc.is(ownWorld) && tc.size() <= mostRanks }
	for _, protocol := range protocols {
		cfg := config{"rdma", protocol}
		j := sharedJob(cfg, affordable(cfg, filter(allCases(), shares)))
		t.Run("rdma/"+protocol+"/processes", func(t *testing.T) {
			if !isRank() {
				defer checkDeviceWorks(t)()
			}
			j.runAsProcesses(t)
		})
	}
	for i, tc := range filter(allCases(), func(tc testCase) bool { return !shares(tc) }) {
		cfg := config{"rdma", protocols[i%len(protocols)]}
		if !tc.appliesTo(cfg) {
			cfg.protocol = auto
		}
		switch j := soloJob(cfg, tc); {
		case !tc.appliesTo(cfg):
		case tc.is(ownProcess):
			t.Run("rdma/"+cfg.protocol+"/own-processes/"+tc.name, j.runAsProcesses)
		default:
			t.Run("rdma/"+cfg.protocol+"/goroutines/"+tc.name, j.runAsGoroutines)
		}
	}
}

// checkDeviceWorks returns a function that fails the test unless this host's RDMA
// devices have since counted the packets of one large message, at least.
func checkDeviceWorks(t *testing.T) func() {
	const largestPacket = 4096
	before := deviceCounters(t)
	return func() {
		if rise := deviceCounters(t) - before; rise < large/largestPacket {
			t.Errorf("the RDMA devices' counters rose by only %d", rise)
		}
	}
}

// deviceCounters adds up all counters, since their names depend on the driver.
func deviceCounters(t *testing.T) (sum int) {
	files, err := filepath.Glob("/sys/class/infiniband/*/ports/1/hw_counters/*")
	if err != nil || len(files) == 0 {
		t.Fatalf("no RDMA device has counters (%v)", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		count, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			t.Fatal(err)
		}
		sum += count
	}
	return sum
}
