package conformance

import (
	"flag"
	"net"
	"strconv"
	"testing"
)

var (
	hostFlag = flag.Int("host", -1, "for TestAcrossHosts: which host this is, 0 or 1")
	rootFlag = flag.String("root", "", "for TestAcrossHosts: host 0's `address`; the ports from there up must be free")
)

// In a mixed job the even ranks are on one host and the odd on the other, as in
// any job across hosts, and one rank may not use RDMA. Any three ranks that
// include it and its neighbour need all three transports.
const (
	mixed           = "mixed"
	rankWithoutRDMA = 1
	ranksAcross     = 4
)

// allowed is the transport setting of a rank in the world.
func (cfg config) allowed(rank int) string {
	switch {
	case cfg.transport != mixed:
		return cfg.transport
	case rank == rankWithoutRDMA:
		return "shm,tcp"
	}
	return "shm,rdma,tcp"
}

// transportTo names the transport that must lead to one of the case's ranks.
func (t *rank) transportTo(peer int) string {
	a, b := t.side.me, t.members[peer]
	switch {
	case a == b:
		return "self"
	case t.transport != mixed:
		return t.transport
	case a%2 == b%2:
		return "shm"
	case a == rankWithoutRDMA || b == rankWithoutRDMA:
		return "tcp"
	}
	return "rdma"
}

// TestAcrossHosts runs on two hosts at once, each starting its half of the ranks.
// Without -verbs it uses TCP.
func TestAcrossHosts(t *testing.T) {
	if !isRank() && (*hostFlag < 0 || *rootFlag == "") {
		t.Skip("needs -host and -root, on two hosts")
	}
	transport := "tcp"
	if *verbs {
		transport = "rdma"
	}
	var configs []config
	for _, protocol := range protocols {
		configs = append(configs, config{transport, protocol})
	}
	if *verbs {
		configs = append(configs, config{mixed, auto})
	}

	jobs := 0
	run := func(name string, j job) {
		jobs++
		t.Run(j.transport+"/"+j.protocol+"/"+name, func(t *testing.T) { j.runAcrossHosts(t, jobs-1) })
	}
	for _, cfg := range configs {
		cases := affordable(cfg, filter(allCases(), func(tc testCase) bool {
			return !tc.is(oneHost|heavy) && tc.size() <= ranksAcross
		}))
		shared := sharedJob(cfg, filter(cases, func(tc testCase) bool { return !tc.is(ownWorld) }))
		shared.size = ranksAcross
		run("processes", shared)
		if cfg.protocol == auto && cfg.transport != mixed {
			for _, tc := range filter(cases, func(tc testCase) bool { return tc.is(ownWorld) }) {
				run("own-processes/"+tc.name, soloJob(cfg, tc))
			}
		}
	}
}

// runAcrossHosts runs this host's half of a job. Each job has two ports of its own.
func (j job) runAcrossHosts(t *testing.T, number int) {
	if isRank() {
		j.beRank(t)
		return
	}
	host, portText, err := net.SplitHostPort(*rootFlag)
	if err != nil {
		t.Fatal(err)
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		t.Fatal(err)
	}
	root := net.JoinHostPort(host, strconv.Itoa(port+2*number))
	hubAddress := net.JoinHostPort(host, strconv.Itoa(port+2*number+1))
	if *hostFlag == 0 {
		defer startHub(t, hubAddress, j.size).close()
	}
	if *verbs && j.shared {
		defer checkDeviceWorks(t)()
	}
	j.spawn(t, root, "conformance across hosts", hubAddress, func(rank int) bool { return rank%2 == *hostFlag })
}
