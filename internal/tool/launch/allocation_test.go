package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestAllocations(t *testing.T) {
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "hosts")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	type variables = map[string]string
	for _, c := range []struct {
		env  variables
		want string
	}{
		{variables{"SLURM_JOB_NODELIST": "n[1-3]", "SLURM_TASKS_PER_NODE": "2(x2),1"}, "Slurm n1=0+2 n2=2+2 n3=4+1"},
		{variables{"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_TASKS_PER_NODE": "1", "SLURM_JOB_CPUS_PER_NODE": "4,2"}, "Slurm n1=0+4 n2=4+2"},
		{variables{"SLURM_JOB_NODELIST": "n[1-2]"}, "Slurm n1=0+1 n2=1+1"},
		{variables{"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_TASKS_PER_NODE": "2(x3)"}, "more than the 2 hosts"},
		{variables{"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_TASKS_PER_NODE": "2"}, "fewer than the 2 hosts"},
		{variables{"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_TASKS_PER_NODE": "two"}, `SLURM_TASKS_PER_NODE is "two"`},
		{variables{"PBS_NODEFILE": file("n1\nn1\nn2\n")}, "PBS n1=0+2 n2=2+1"},
		{variables{"PBS_NODEFILE": filepath.Join(t.TempDir(), "absent")}, "from PBS_NODEFILE"},
		{variables{"PE_HOSTFILE": file("n1 2 all.q@n1 UNDEFINED\nn2 1 all.q@n2 UNDEFINED\n")}, "Grid Engine n1=0+2 n2=2+1"},
		{variables{"LSB_MCPU_HOSTS": "n1 2 n2 1 "}, "LSF n1=0+2 n2=2+1"},
		{variables{"LSB_MCPU_HOSTS": strings.Repeat("n1 2 ", 1000)}, "LSF n1=0+2000"},
		{variables{"LSB_HOSTS": "n1 n1 n2"}, "LSF n1=0+2 n2=2+1"},
	} {
		a, err := FindAllocation(func(name string) string { return c.env[name] })
		shares, _ := place(a.Hosts, 0)
		if got := a.System + " " + describe(shares); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80v: got %s, %v; want %s", c.env, got, err, c.want)
		}
	}
}

func TestThisHostIsKnownByItsLongName(t *testing.T) {
	own, _ := os.Hostname()
	a, err := FindAllocation(func(name string) string { return map[string]string{"LSB_MCPU_HOSTS": own + ".example 3"}[name] })
	if err != nil || !a.IsHere() || a.Slots() != 3 {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestPortAndInterfaceOfAHost(t *testing.T) {
	job := script(0, `echo $PORT $TRYST_INTERFACES`)
	job.Hosts = hosts(t, "a port=2222 ifhn=127.0.0.1")
	job.SSH = `sh -c '[ $1 = -p ] && PORT=$2 exec sh -c "$4"' ssh`
	wantLines(t, job, "2222 127.0.0.1/32")

	job.Hosts = hosts(t, "a port=22 ifhn=192.0.2.99")
	if stdout, stderr, err := run(t, job); err != nil || stdout != "22\n" || !strings.Contains(stderr, "ifhn=192.0.2.99 is no address of a") {
		t.Errorf("got %q, %q, %v", stdout, stderr, err)
	}
}

// The plans are only made, so a limit that is missing starts nothing.
func TestTooManyRanksAreRefusedAtOnce(t *testing.T) {
	for _, job := range []Job{{Ranks: 1000000}, {Ranks: 1000000, Hosts: hosts(t, "a,b")}} {
		job.Argv = []string{"true"}
		if _, err := newPlan(job, nil); !strings.Contains(fmt.Sprint(err), "too many") {
			t.Errorf("%v: got %v", job.Hosts, err)
		}
	}
	for limit, room := range map[string]int{"proc/sys/kernel/pid_max": 250, "proc/sys/kernel/threads-max": 200, "sys/fs/cgroup/job/pids.max": 900} {
		root := fstest.MapFS{limit: {Data: []byte("1000\n")}}
		for name, text := range map[string]string{
			"proc/loadavg": "0.1 0.1 0.1 2/200 77\n", "proc/self/cgroup": "0::/job/step\n",
			"sys/fs/cgroup/job/step/pids.max": "max\n", "sys/fs/cgroup/job/pids.current": "100\n",
		} {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if fits, over := checkRoom(root, room), checkRoom(root, room+1); fits != nil || !strings.Contains(fmt.Sprint(over), limit) {
			t.Errorf("under %s: %v, and with one more rank: %v", limit, fits, over)
		}
	}
}

func TestTheLimitOnAUsersProcessesSparesRoot(t *testing.T) {
	for uid, refused := range map[string]bool{"0": false, "1000": true} {
		root := fstest.MapFS{
			"proc/self/limits": {Data: []byte("Max cpu time  unlimited  unlimited\nMax processes  60  100  processes\n")},
			"proc/self/status": {Data: []byte("Name:\ttryst\nUid:\t" + uid + "\t7\t7\t7\n")},
		}
		if fits, over := checkRoom(root, 15), checkRoom(root, 16); fits != nil || strings.Contains(fmt.Sprint(over), "ulimit -u") != refused {
			t.Errorf("user %s: %v, and with one more rank: %v", uid, fits, over)
		}
	}
}
