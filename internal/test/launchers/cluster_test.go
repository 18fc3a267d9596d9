package launchers

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

const nodes = 4

// A cluster is a head, where jobs are launched, and node1 to node4, which run sshd.
// Node i is 192.0.2.i and 2001:db8::i.
type cluster struct {
	dir, tryst string
	hosts      []*host // the head, then the nodes
	idle       map[string]string
}

// The nodes have two users of their own. Both are root under another name and home.
const clusterFiles = `cd "$0"
for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
echo "* $(cat host.pub)" >known_hosts
mkdir worker guest
echo 'echo Welcome to the cluster' >worker/.bashrc
cat >passwd <<END
root:*:0:0::$0/guest:/bin/sh
worker:*:0:0::$0/worker:/bin/bash
guest:*:0:0::$0/guest:/bin/sh
$(grep ^sshd: /etc/passwd)
END
printf '%s: files\n' passwd group shadow hosts >nsswitch.conf
cat >hosts <<END
127.0.0.1 localhost
192.0.2.100 head
$(for i in 1 2 3 4; do echo 192.0.2.$i node$i; done)
END
cat >sshd_config <<END
HostKey $0/host
AuthorizedKeysFile $0/user.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
END
cat >'ssh config' <<END
$(for i in 1 2 3 4; do printf 'Host node%s\nHostName 192.0.2.%s\n' $i $i; done)
Host closed
HostName 192.0.2.1
Port 23
Host *
User worker
IdentityFile $0/user
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile $0/known_hosts
KexAlgorithms curve25519-sha256
END
cat >ssh <<END
#!/bin/sh
exec ssh -F '$0/ssh config' -l guest "\$@"
END
chmod +x ssh`

// setUp gives a host its name, and the cluster's users and names in place of this machine's.
func (c *cluster) setUp(name string) string {
	return fmt.Sprintf("hostname %s; for file in passwd hosts nsswitch.conf; do mount --bind %s/$file /etc/$file; done; mount -t tmpfs none /run; ", name, c.dir)
}

func newCluster(t *testing.T) *cluster {
	needsLaunchers(t)
	c := &cluster{dir: t.TempDir()}
	c.tryst = filepath.Join(c.dir, "tryst")
	run(t, "go", "build", "-buildvcs=false", "-o", c.tryst, "../../../cmd/tryst").wantEnd(0)
	run(t, "sh", "-ec", clusterFiles, c.dir).wantEnd(0)
	t.Chdir(c.dir)

	head := newHost(t, c.setUp("head")+"ip link add switch up type bridge; ip address add 192.0.2.100/24 dev switch; ip address add 2001:db8::100/64 dev switch nodad; "+stay)
	c.hosts = []*host{head}
	for i := 1; i <= nodes; i++ {
		node := newHost(t, c.setUp(fmt.Sprint("node", i))+"mkdir -m 755 /run/sshd; /usr/sbin/sshd -f $PWD/sshd_config -E /run/sshd.log; "+stay)
		// The kernel is slow to pass on the state of a link whose ends have the same index.
		run(t, head.onNetwork("sh", "-c", fmt.Sprintf("ip link add port%d index 10%[1]d up master switch type veth peer name eth0 netns %s", i, node.pid))...).wantEnd(0)
		run(t, node.onNetwork("sh", "-ec", fmt.Sprintf("ip address add 192.0.2.%d/24 dev eth0; ip address add 2001:db8::%[1]d/64 dev eth0 nodad; ip link set eth0 up", i))...).wantEnd(0)
		c.hosts = append(c.hosts, node)
	}
	c.idle = map[string]string{}
	for _, h := range c.hosts[1:] {
		eventually(t, func() string {
			if !slices.ContainsFunc(slices.Collect(maps.Values(h.processes())), func(line string) bool { return strings.Contains(line, "[listener]") }) {
				return fmt.Sprint("sshd is not listening: ", h.processes(), &h.log)
			}
			return ""
		})
	}
	c.awaitSwitch(t)
	c.idle = c.processes()
	return c
}

func (c *cluster) awaitSwitch(t *testing.T) {
	eventually(t, func() string {
		ports := run(t, c.hosts[0].onNetwork("bridge", "link")...)
		if ports.wantEnd(0); strings.Count(ports.stdout.String(), "forwarding") < nodes {
			return ports.String()
		}
		return ""
	})
}

// tree puts ranks 0 and 1 on node1, which logs in to node2 (rank 2). Likewise node3 (rank 3) to node4 (rank 4).
const (
	tree      = "node1:2,node2:1,node3:1,node4:1"
	treeRanks = 5
)

// launch starts tryst run on the head.
func (c *cluster) launch(t *testing.T, input string, args ...string) *job {
	t.Helper()
	ssh := fmt.Sprintf("ssh -T -o BatchMode=yes -F '%s/ssh config'", c.dir)
	return start(t, input, c.hosts[0].onNetwork(slices.Concat([]string{c.tryst, "run", "--ssh", ssh, "--fanout", "2"}, args)...)...)
}

// processes returns what runs on any of the hosts, and did not before the first job.
func (c *cluster) processes() map[string]string {
	all := map[string]string{}
	for _, h := range c.hosts {
		maps.Copy(all, h.processes())
	}
	maps.DeleteFunc(all, func(pid, _ string) bool { return c.idle[pid] != "" })
	return all
}

// awaitNothingLeft allows for the sessions of sshd, which end in their own time.
func (c *cluster) awaitNothingLeft(t *testing.T) {
	t.Helper()
	eventually(t, func() string {
		left := c.processes()
		if maps.DeleteFunc(left, func(_, line string) bool { return strings.HasPrefix(line, "sshd") }); len(left) > 0 {
			return fmt.Sprint("processes are left: ", left)
		}
		return ""
	})
}

// kill ends the one process on a host whose command line passes the test.
func (c *cluster) kill(t *testing.T, host int, test func(line string) bool) {
	t.Helper()
	found := c.hosts[host].processes()
	if maps.DeleteFunc(found, func(_, line string) bool { return !test(line) }); len(found) != 1 {
		t.Fatalf("%d processes to kill among %v", len(found), c.hosts[host].processes())
	}
	for text := range found {
		pid, err := strconv.Atoi(text)
		ok(t, err)
		ok(t, syscall.Kill(pid, syscall.SIGKILL))
	}
}

func (c *cluster) write(t *testing.T, name, content string) (path string) {
	path = filepath.Join(c.dir, name)
	ok(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
