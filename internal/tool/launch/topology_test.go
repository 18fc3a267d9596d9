package launch

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// cpuDir turns the lines of "lscpu -p=CPU,CORE,SOCKET,NODE" into the files that lscpu reads.
func cpuDir(lscpu string) fstest.MapFS {
	siblings, dir := map[string]string{}, fstest.MapFS{}
	for _, line := range strings.Fields(lscpu) {
		f := strings.Split(line, ",")
		siblings[f[1]] += f[0] + ","
	}
	for _, line := range strings.Fields(lscpu) {
		f := strings.Split(line, ",")
		dir["cpu"+f[0]+"/topology/thread_siblings_list"] = &fstest.MapFile{Data: []byte(siblings[f[1]])}
		dir["cpu"+f[0]+"/topology/physical_package_id"] = &fstest.MapFile{Data: []byte(f[2])}
		if f[3] != "" {
			dir["cpu"+f[0]+"/node"+f[3]] = &fstest.MapFile{}
		}
	}
	return dir
}

func TestRanksGetEqualSharesOfWholeCores(t *testing.T) {
	const (
		// Each socket has four cores, whose second threads are numbered from 8.
		twoSockets = `0,0,0,0 1,1,0,0 2,2,0,0 3,3,0,0 4,4,1,1 5,5,1,1 6,6,1,1 7,7,1,1
			8,0,0,0 9,1,0,0 10,2,0,0 11,3,0,0 12,4,1,1 13,5,1,1 14,6,1,1 15,7,1,1`
		alternating = "0,0,0,0 1,1,1,1 2,2,0,0 3,3,1,1 4,4,0,0 5,5,1,1"
		adjacentSMT = "0,0,0,0 1,0,0,0 2,1,0,0 3,1,0,0"
		noNUMA      = "0,0,0, 1,1,1, 2,2,0, 3,3,1,"
	)
	upTo := func(n int) (cpus []int) {
		for cpu := range n {
			cpus = append(cpus, cpu)
		}
		return cpus
	}
	for _, c := range []struct {
		machine string
		allowed []int
		ranks   int
		want    string
	}{
		{twoSockets, upTo(16), 1, "[[0 8 1 9 2 10 3 11]]"},
		{twoSockets, upTo(16), 2, "[[0 8 1 9 2 10 3 11] [4 12 5 13 6 14 7 15]]"},
		{twoSockets, upTo(16), 3, "[[0 8 1 9] [2 10 3 11] [4 12 5 13]]"},
		{twoSockets, upTo(16), 6, "[[0 8] [1 9] [2 10] [4 12] [5 13] [6 14]]"},
		{twoSockets, upTo(16), 9, "[[0] [1] [2] [3] [4] [5] [6] [7] [8]]"},
		{twoSockets, []int{1, 2, 3, 4, 9, 10, 11, 12}, 2, "[[1 9] [4 12]]"},
		{twoSockets, []int{2, 3, 6, 7, 10}, 2, "[[2 10 3] [6 7]]"},
		{alternating, upTo(6), 2, "[[0 2 4] [1 3 5]]"},
		{adjacentSMT, upTo(4), 2, "[[0 1] [2 3]]"},
		{adjacentSMT, upTo(4), 5, "[[0] [2] [1] [3] [0]]"},
		{noNUMA, upTo(4), 2, "[[0 2] [1 3]]"},
		{"", upTo(5), 2, "[[0 1] [2 3]]"},
	} {
		if got := fmt.Sprint(readTopology(cpuDir(c.machine), c.allowed).wholeCores(c.ranks)); got != c.want {
			t.Errorf("%d ranks on %v of %.24s: got %s, want %s", c.ranks, c.allowed, c.machine, got, c.want)
		}
	}
}

func TestBoundRankHasAProcessorForEachCPU(t *testing.T) {
	job := script(1, `[ $GOMAXPROCS = $(nproc) ] && echo same`)
	job.Bind, job.WholeCores = true, true
	wantLines(t, job, "same")
}

func TestHostsThatAreOneMachineShareItsCPUs(t *testing.T) {
	shares, _ := place(hosts(t, "a:2,b:3,c:1,d:1"), 0)
	if got := fmt.Sprint(sharedSeats(shares, map[int]string{0: "x", 2: "y", 5: "x"})); got != "map[0:{0 3} 5:{2 3}]" {
		t.Errorf("got %s", got)
	}

	job := onTree(t, `grep Cpus_allowed_list /proc/self/status`)
	job.Hosts, job.Fanout, job.Bind, job.WholeCores = hosts(t, "a,b"), 1, true, true
	stdout, stderr, err := run(t, job)
	lines := slices.Compact(slices.Collect(strings.Lines(stdout)))
	if err != nil || len(lines) != min(2, runtime.NumCPU()) {
		t.Errorf("%v:\n%s%s", err, stdout, stderr)
	}
}

func TestBoundRanksDoNotWaitForAHostThatFailed(t *testing.T) {
	for _, keepGoing := range []bool{false, true} {
		job := onTree(t, "echo ran")
		job.Hosts, job.SSH, job.Bind, job.KeepGoing = hosts(t, "a,b"), login(`[ $1 = a ] || exit 255`), true, keepGoing
		stdout, _, err := run(t, job)
		if !strings.Contains(fmt.Sprint(err), "cannot start on b") || keepGoing != (stdout == "ran\n") {
			t.Errorf("keep going %v: %q, %v", keepGoing, stdout, err)
		}
	}
}
