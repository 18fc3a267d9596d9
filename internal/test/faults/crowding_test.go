package faults

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
)

func init() { register(circulate{}) }

// circulate passes a message round the ranks, so that all but one are always waiting,
// and after each lap has them all take a sum.
type circulate struct{ Laps, Size int }

func (o circulate) run(ctx context.Context, p *process) error {
	c, buf := p.world, make([]byte, o.Size)
	next, previous := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	for lap := range o.Laps {
		if c.Rank() == 0 {
			if err := engine.Send(ctx, c, next, 0, buf); err != nil {
				return err
			}
		}
		if _, err := engine.Recv(ctx, c, previous, 0, buf); err != nil {
			return err
		}
		if buf[0]++; c.Rank() != 0 {
			if err := engine.Send(ctx, c, next, 0, buf); err != nil {
				return err
			}
		}
		sum := []int{lap}
		if err := engine.Allreduce(ctx, c, sum, engine.Sum); err != nil {
			return err
		}
		if sum[0] != lap*c.Size() || c.Rank() == 0 && buf[0] != byte((lap+1)*c.Size()) {
			return fmt.Errorf("in lap %d the sum is %d and the token %d", lap, sum[0], buf[0])
		}
	}
	return nil
}

// allowedCPUs lists the first n, or as many as there are.
func allowedCPUs(t *testing.T, n int) string {
	var allowed unix.CPUSet
	ok(t, unix.SchedGetaffinity(0, &allowed))
	var cpus []string
	for cpu := 0; len(cpus) < min(n, allowed.Count()); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, strconv.Itoa(cpu))
		}
	}
	return strings.Join(cpus, ",")
}

// newQuota makes a control group, below the test's own, that gets half of a CPU.
func newQuota(t *testing.T) (group string) {
	own, err := os.ReadFile("/proc/self/cgroup")
	ok(t, err)
	limits := map[string]string{"cpu.max": "10000 20000"}
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if strings.Contains(","+fields[1]+",", ",cpu,") { // version 1
			group = filepath.Join("/sys/fs/cgroup", fields[1], fields[2])
			limits = map[string]string{"cpu.cfs_period_us": "20000", "cpu.cfs_quota_us": "10000"}
			break
		}
		group = filepath.Join("/sys/fs/cgroup", fields[2])
	}
	// Even root may be in a container that forbids this, or in a group that hands down no controller.
	group = filepath.Join(group, "tryst-test-"+rand.Text())
	if err := os.Mkdir(group, 0o755); err != nil {
		t.Skipf("cannot make a control group: %v", err)
	}
	t.Cleanup(func() { eventually(t, "the control group is removed", func() bool { return os.Remove(group) == nil }) })
	for name, value := range limits {
		if err := os.WriteFile(filepath.Join(group, name), []byte(value), 0); err != nil {
			t.Skipf("cannot set a CPU quota: %v", err)
		}
	}
	return group
}

// A waiter that kept its CPU would use up a time slice, some milliseconds, at each of
// its waits. CPU time shows that, whatever else the machine is doing.
func TestCrowdedRanksDoNotSpin(t *testing.T) {
	const ranks, laps, waitsPerLap, mostPerWait = 8, 50, 4, 750 * time.Microsecond
	for _, crowd := range some([]struct {
		name, env string
		cpus      int
		quota     bool
	}{{"2 CPUs", "", 2, false}, {"1 CPU", "GOMAXPROCS=4", 1, false}, {"GOMAXPROCS=1", "GOMAXPROCS=1", 2, false}, {"a quota", "", 2, true}}...) {
		for _, transport := range some("shm", "tcp") {
			t.Run(crowd.name+"/"+transport, func(t *testing.T) {
				script := `exec taskset -c "$1" "$0" rank`
				if crowd.quota {
					script = fmt.Sprintf("echo $$ >%q/cgroup.procs; %s", newQuota(t), script)
				}
				j := newJob(t, ranks, reservePort(t), "TRYST_TRANSPORT="+transport)
				binary, err := os.Executable()
				ok(t, err)
				for range ranks {
					cmd := exec.Command("sh", "-ec", script, binary, allowedCPUs(t, crowd.cpus))
					cmd.Env, cmd.SysProcAttr = self().Env, self().SysProcAttr
					j.addCommand(nil, cmd, strings.Fields(crowd.env)...)
				}
				j.join()
				for _, size := range some(small, 128<<10) {
					before := succeed(j.each(circulate{2, size})...)
					var used time.Duration
					for i, after := range succeed(j.each(circulate{laps, size})...) {
						used += after.CPU - before[i].CPU
					}
					perWait := used / (ranks * laps * waitsPerLap)
					if t.Logf("%d bytes: %v of CPU time for each wait", size, perWait); perWait > mostPerWait {
						t.Error("that is too much")
					}
				}
				succeed(j.each(leave{})...)
			})
		}
	}
}
