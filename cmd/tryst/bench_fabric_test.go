package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/bench/suite"
	"github.com/tryst/tryst/internal/test/skip"
)

// threeHosts makes network namespaces with a cable between each two, and slows the one
// from host 2 to host 1 down to 0.25 MB/s.
const threeHosts = `
mount -t tmpfs run /run
for a in 0 1 2; do
	ip netns add h$a
	ip -n h$a link set lo up
	for b in $(seq 0 $((a - 1))); do
		ip -n h$a link add to$b type veth peer name to$a netns h$b
	done
done
for a in 0 1 2; do for b in 0 1 2; do
	[ $a = $b ] && continue
	ip -n h$a address add 192.0.2.1$a peer 192.0.2.1$b dev to$b
	ip -n h$a link set to$b up
done; done
tc -n h2 qdisc add dev to1 root tbf rate 2mbit burst 4k limit 1m
`

// rankOnEach runs its arguments on the three hosts, and ends as rank 0 does.
const rankOnEach = `
export TRYST_SIZE=3 TRYST_ROOT=192.0.2.10:7000 TRYST_SECRET=for-this-test-alone
for a in 1 2; do TRYST_RANK=$a ip netns exec h$a "$@" & done
TRYST_RANK=0 ip netns exec h0 "$@" || status=$?
wait
exit ${status:-0}
`

func TestFabricNamesAShapedLink(t *testing.T) {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	skip.WithoutPrograms(t, "iproute2", "ip", "tc")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	isolated := func(script string, args ...string) *exec.Cmd {
		return exec.CommandContext(ctx, "unshare", append([]string{"-Urnmpf", "--mount-proc", "--kill-child", "sh", "-ec", script, "sh"}, args...)...)
	}
	if output, err := isolated(threeHosts).CombinedOutput(); err != nil {
		t.Skipf("needs user namespaces, veth and tbf: %v\n%s", err, output)
	}

	cmd := isolated(threeHosts+rankOnEach, self, "bench", "fabric", "--transport", "shm,tcp", "--json",
		"-m", "8:16K", "-W", "2", "-i", "3", "-x", "1", "--min-bandwidth", "0.5", "--max-latency", "0")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, _ := cmd.Output()
	var r suite.Report
	if err := json.Unmarshal(stdout, &r); err != nil || r.Fabric == nil {
		t.Fatalf("%v\n%s%s", err, stdout, &stderr)
	}
	f := r.Fabric
	if len(f.Hosts) != 3 || f.OneHost || len(f.Links) != 6 || len(f.Findings) != 1 ||
		!reflect.DeepEqual(f.Findings[0].Hosts, []string{f.Hosts[2].Name, f.Hosts[1].Name}) {
		t.Errorf("got\n%s", stdout)
	}
	if status := cmd.ProcessState.ExitCode(); status != exitStatus(errUnsound) || !strings.Contains(stderr.String(), "not sound") {
		t.Errorf("status %d, after\n%s", status, &stderr)
	}
}
