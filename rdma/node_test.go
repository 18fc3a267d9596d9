package rdma

import (
	"bufio"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

var holdTable = flag.String("hold-table", "", "set by a test, for its child: hold the ring table of this `secret`")

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func startNode(t *testing.T, key handshake.Key, warnings io.Writer) *node {
	n := new(node)
	n.start(key, slog.New(slog.NewTextHandler(warnings, nil)))
	t.Cleanup(func() { must(t, n.close()) })
	return n
}

func tableOf(t *testing.T, n *node) *ringTable {
	t.Helper()
	eventually(t, "the ring table", func() bool { return n.table.Load() != nil })
	return n.table.Load()
}

// processState returns the letter that ps shows, or X for no process.
func processState(pid int) byte {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 'X'
	}
	return stat[strings.LastIndexByte(string(stat), ')')+2]
}

func TestRanksThatStartTogetherShareOneTable(t *testing.T) {
	key := nodeKey([]byte(rand.Text()), "")
	var nodes []*node
	for range 8 {
		nodes = append(nodes, startNode(t, key, t.Output()))
	}
	for i, n := range nodes {
		table := tableOf(t, n)
		if count := eager.Word(table.memory, 0).Add(1); int(count) != i+1 || table.name != tableOf(t, nodes[0]).name {
			t.Errorf("rank %d has a table of its own", i)
		}
	}
	for _, n := range nodes {
		must(t, n.close())
	}
	listener, err := net.Listen("unix", key.Listener)
	if err != nil {
		t.Fatalf("the socket outlived the ranks: %v", err)
	}
	must(t, listener.Close())
}

func TestTablesOfOtherJobsAreOutOfReach(t *testing.T) {
	secret, root := []byte(rand.Text()), rand.Text()
	ours := tableOf(t, startNode(t, nodeKey(secret, root), t.Output()))
	for _, key := range []handshake.Key{nodeKey(secret, root+"2"), nodeKey(secret, ""), nodeKey([]byte(rand.Text()), "")} {
		if tableOf(t, startNode(t, key, t.Output())).name == ours.name {
			t.Errorf("another job has the same table, at %s", key.Listener)
		}
	}

	var warnings transporttest.Log
	stranger := startNode(t, nodeKey([]byte("a wrong secret"), root), &warnings)
	<-stranger.done
	if stranger.table.Load() != nil || !strings.Contains(warnings.String(), "different secret") {
		t.Errorf("a rank with a wrong secret was admitted, or not told why not: %s", &warnings)
	}
}

func TestTableOutlivesItsMaker(t *testing.T) {
	if *holdTable != "" {
		fmt.Println(tableOf(t, startNode(t, nodeKey([]byte(*holdTable), ""), os.Stderr)).name)
		_, _ = io.Copy(io.Discard, os.Stdin) // which ends with the parent
		return
	}
	secret := rand.Text()
	key := nodeKey([]byte(secret), "")
	maker := exec.CommandContext(t.Context(), os.Args[0], fmt.Sprint("-verbs=", *requireVerbs), "-test.run=^"+t.Name()+"$", "-hold-table="+secret)
	_, err := maker.StdinPipe()
	must(t, err)
	output, err := maker.StdoutPipe()
	must(t, err)
	must(t, maker.Start())
	var name uint64
	_, err = fmt.Fscanln(bufio.NewReader(output), &name)
	must(t, err)
	check := func(when string, n *node) {
		if tableOf(t, n).name != name {
			t.Errorf("%s, a rank got another table", when)
		}
	}
	stop := func() {
		must(t, maker.Process.Signal(syscall.SIGSTOP))
		eventually(t, "the maker to stop", func() bool { return processState(maker.Process.Pid) == 'T' })
	}

	stop()
	patient := startNode(t, key, t.Output())
	must(t, startNode(t, key, t.Output()).close()) // waits for nobody
	must(t, maker.Process.Signal(syscall.SIGCONT))
	check("once the maker had resumed", patient)

	stop()
	check("while the maker was stopped", startNode(t, key, t.Output()))
	must(t, maker.Process.Kill())
	_ = maker.Wait() // reports the kill
	must(t, patient.close())
	check("after the maker's death", startNode(t, key, t.Output()))
}
