package launchers

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// TestCluster has one cluster, on which its jobs run in turn.
func TestCluster(t *testing.T) {
	c := newCluster(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"job", c.testJob},
		{"tree", c.testTree},
		{"arguments and variables", c.testArgumentsAndVariables},
		{"secret", c.testSecret},
		{"input and binding", c.testInputAndBinding},
		{"failures", c.testFailures},
		{"signals", c.testSignals},
		{"killed launcher", c.testKilledLauncher},
		{"lost processes", c.testLostProcesses},
		{"shared connection", c.testSharedConnection},
		{"Hydra", c.testHydra},
		{"Open MPI", c.testOpenMPI},
		{"Open MPI 5", c.testOpenMPI5},
		{"torchrun's variables", c.testTorchrunVariables},
		{"allocation", c.testAllocation},
		{"firewall", c.testFirewall},
		{"silent host", c.testSilentHost},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.run(t)
			c.awaitNothingLeft(t)
		})
	}
}

func (c *cluster) testJob(t *testing.T) {
	c.launch(t, "", "--hosts", tree+",localhost:2", program, "rank").wantLines(ring("tcp", "shm", "tcp", "tcp", "tcp", "tcp", "shm")...)
}

func (c *cluster) testTree(t *testing.T) {
	hostfile := c.write(t, "hostfile", "\ufeff# the cluster\r\nnode1 slots=1\r\n\r\n guest@192.0.2.2:1 \r\n[2001:db8::3]:1\r\nnode4 # last\r\nnode1\r\n")
	c.launch(t, "", "--hostfile", hostfile, "--label", "sh", "-c", `echo $USER on $(hostname) from ${SSH_CLIENT%% *}`).wantLines(
		"[0] worker on node1 from 192.0.2.100", "[1] worker on node1 from 192.0.2.100", "[2] guest on node2 from 192.0.2.1",
		"[3] worker on node3 from 2001:db8::100", "[4] worker on node4 from 192.0.2.3")
}

func (c *cluster) testArgumentsAndVariables(t *testing.T) {
	var every []byte
	for b := 1; b < 256; b++ {
		every = append(every, byte(b))
	}
	const private = "seen-by-no-shell"
	args := []string{"", " ", "-n", "$HOME", "a'b\"c", "`false`;*\\", string(every), strings.Repeat("long", 20000)}
	value := private + string(every)
	t.Setenv("ODD", value)
	c.write(t, "want", strings.Join(append(args, value), "\x00")+"\x00")
	j := c.launch(t, "", slices.Concat([]string{"--hosts", tree, "sh", "-c", `printf '%s\0' "$@" "$ODD" | cmp - want && echo same && exec sleep 1000`, "sh"}, args)...)
	j.awaitLines("same", treeRanks)
	for _, line := range c.processes() {
		if strings.Contains(line, private) || strings.Contains(line, "longlong") && !strings.HasPrefix(line, c.tryst+" run") && !strings.HasPrefix(line, "sh -c printf") {
			t.Errorf("the job shows in the command line %.200q", line)
		}
	}
	ok(t, j.Process.Signal(syscall.SIGTERM))
	j.wantEnd(143)
}

func (c *cluster) testSecret(t *testing.T) {
	c.launch(t, "", "--hosts", "node1:2,node2:2", "--fanout", "1", program, "secret").wantLines(hidden...)
	file := c.write(t, "secret", "known to the job\n")
	c.onHead(t, []string{c.tryst, "run", "-n", "4", "--size", "4", "--root", "localhost:7000", "--secret-file", file, program, "secret"}).wantLines(hidden...)
}

func (c *cluster) testInputAndBinding(t *testing.T) {
	t.Setenv("GOMAXPROCS", "77")
	c.launch(t, strings.Repeat("line\n", 500000), "--hosts", tree, "--bind", "--label", "sh", "-c", `echo $(wc -l) $(($(nproc) - GOMAXPROCS))`).
		wantLines("[0] 500000 0", "[1] 0 0", "[2] 0 0", "[3] 0 0", "[4] 0 0")
}

func (c *cluster) testAllocation(t *testing.T) {
	t.Setenv("PBS_NODEFILE", c.write(t, "nodefile", "node1\nnode1\nnode2\nnode2\n"))
	c.launch(t, "", program, "rank").wantLines(onTwoHosts...)
}

func (c *cluster) testFirewall(t *testing.T) {
	const rules = `add table inet filter; add chain inet filter input { type filter hook input priority 0; }; ` +
		`add rule inet filter input iif eth0 tcp dport != { 22, 7000-7100 } tcp flags & (syn | ack) == syn drop`
	for _, node := range c.hosts[1:3] {
		run(t, node.onNetwork("nft", rules)...).wantEnd(0)
		defer func() { run(t, node.onNetwork("nft", "delete table inet filter")...).wantEnd(0) }()
	}
	c.launch(t, "", "--hosts", twoHosts, "--ports", "7000-7100", program, "rank").wantLines(onTwoHosts...)
	c.launch(t, "", "--hosts", "node1,node2", "--peer-timeout", "3s", program, "rank").wantEnd(1, "a firewall is in the way", "--ports")
	c.launch(t, "", "--hosts", "node3:2,node1:2", program, "rank").wantLines(onTwoHosts...)
}

// stubborn leaves a grandchild in a session of its own, which ignores every signal that it can.
const stubborn = `(setsid sh -c 'trap "" TERM INT HUP PIPE; echo ready; exec sleep 1000' &) | head -n 1; `

func (c *cluster) testFailures(t *testing.T) {
	c.launch(t, "", "--hosts", tree, "env", "FAILING_RANK=4", program, "rank").wantEnd(3, "tryst: on node4, rank 4 exited with status 3\n")
	c.launch(t, "", "--hosts", "node1,node2", "--fanout", "1", "--timeout", "500ms", "--grace", "50ms", "sh", "-c", stubborn+"sleep 1000").
		wantEnd(124, "tryst: the job timed out after 500ms\n")
	c.launch(t, "", "--hosts", "node2,closed", "--fanout", "1", "sleep", "1000").
		wantEnd(1, "tryst: closed: ssh: connect to host 192.0.2.1 port 23: Connection refused\n", "cannot start on closed from node2: ssh failed")
	c.launch(t, "", "--hosts", "node1", "--agent", "/no/tryst", "true").wantEnd(1, "install tryst there as /no/tryst")
	c.launch(t, "", "--hosts", "node1", "./absent").wantEnd(127, "cannot run ./absent on node1")
}

func (c *cluster) testSignals(t *testing.T) {
	j := c.launch(t, "", "--hosts", tree, "--grace", "1h", "sh", "-c",
		`for s in USR1 INT; do trap "echo $s" $s; done; `+stubborn+`while :; do sleep 0.1; done`)
	j.awaitLines("ready", treeRanks)
	ok(t, j.Process.Signal(syscall.SIGUSR1))
	j.awaitLines("USR1", treeRanks)
	ok(t, j.Process.Signal(syscall.SIGINT))
	j.awaitLines("INT", treeRanks)
	ok(t, j.Process.Signal(syscall.SIGINT))
	j.wantEnd(137)
	c.awaitNothingLeft(t)

	j = c.launch(t, "", "--hosts", tree, "--grace", "100ms", "sh", "-c", `trap "" TERM; `+stubborn+"sleep 1000")
	j.awaitLines("ready", treeRanks)
	ok(t, j.Process.Signal(syscall.SIGTERM))
	j.wantEnd(137)
}

// stubbornJob returns once every rank has its stubborn grandchild.
func (c *cluster) stubbornJob(t *testing.T, flags ...string) *job {
	t.Helper()
	j := c.launch(t, "", slices.Concat([]string{"--hosts", tree}, flags, []string{"sh", "-c", stubborn + "exec sleep 1000"})...)
	j.awaitLines("ready", treeRanks)
	return j
}

func isKeeper(line string) bool { return line == "tryst-keeper" }

func (c *cluster) isAgent(line string) bool { return line == c.tryst+" tryst-agent" }

func (c *cluster) testKilledLauncher(t *testing.T) {
	ok(t, c.stubbornJob(t, "--grace", "1h").Process.Kill())
	c.awaitNothingLeft(t)

	j := c.stubbornJob(t, "--grace", "1h")
	c.kill(t, 0, isKeeper)
	j.wantEnd(1, "lost the process that runs the ranks")
}

func (c *cluster) testLostProcesses(t *testing.T) {
	for _, loss := range []struct {
		host   int
		victim func(string) bool
		want   string
	}{
		{1, c.isAgent, "tryst: lost node1 and the hosts reached through it (1): its agent or its ssh has ended\n"},
		{3, isKeeper, "tryst: lost node3 and the hosts"},
		{3, func(line string) bool { return strings.HasPrefix(line, "ssh ") }, "tryst: lost node4: "},
	} {
		j := c.stubbornJob(t, "--grace", "50ms")
		c.kill(t, loss.host, loss.victim)
		j.wantEnd(1, loss.want)
		c.awaitNothingLeft(t)
	}

	j := c.launch(t, "", "--hosts", tree, "--keep-going", "sh", "-c", `trap "echo outlived; exit 0" USR1; echo ready; while :; do sleep 0.1; done`)
	j.awaitLines("ready", treeRanks)
	c.kill(t, 3, c.isAgent)
	eventually(t, func() string {
		if !strings.Contains(j.stderr.String(), "lost node3") {
			return j.String()
		}
		return ""
	})
	ok(t, j.Process.Signal(syscall.SIGUSR1))
	j.awaitLines("outlived", 3)
	j.wantEnd(1, "2 of 5 ranks failed; first, lost node3")
}

// With ControlPersist, ssh leaves the connection to a process in the background.
func (c *cluster) testSharedConnection(t *testing.T) {
	ssh := fmt.Sprintf("ssh -F '%s/ssh config' -o ControlMaster=auto -o ControlPersist=1h -o ControlPath=%[1]s/%%h", c.dir)
	j := c.launch(t, "", "--ssh", ssh, "--hosts", "node1,node2", "--fanout", "1", "--grace", "1h", "sh", "-c",
		`trap 'sleep 0.$((PMI_RANK * 3)); echo last words; exit 5' TERM; echo ready; while :; do sleep 0.1; done`)
	j.awaitLines("ready", 2)
	ok(t, j.Process.Signal(syscall.SIGTERM))
	j.wantEnd(5)
	j.awaitLines("last words", 2)
}

func (c *cluster) testSilentHost(t *testing.T) {
	j := c.stubbornJob(t, "--grace", "50ms", "--peer-timeout", "3s")
	run(t, c.hosts[0].onNetwork("ip", "link", "set", "port3", "nomaster")...).wantEnd(0)
	j.wantEnd(1, "tryst: lost node3 and the hosts reached through it (1): it has been silent for 3s\n")
	c.awaitNothingLeft(t)
	run(t, c.hosts[0].onNetwork("ip", "link", "set", "port3", "master", "switch")...).wantEnd(0)
	c.awaitSwitch(t)
}
