package main

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const asProgram = "BLOBSTORE_TEST_AS_PROGRAM"

// On two hosts with RDMA ports, each runs TestAcrossHosts with the same root.
var (
	host = flag.Int("host", 0, "0 for the server, 1 for the clients")
	root = flag.String("root", "", "the `host:port` of the server")
)

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

func program(t *testing.T, transport string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "TRYST_SECRET=for this test alone", "TRYST_TRANSPORT="+transport)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

const killed, surviving = 3, 2

// startServer returns the address, and a function that waits for the end of all clients.
func startServer(t *testing.T, transport, address string) (listening string, finish func()) {
	cmd := program(t, transport, "-serve", address)
	cmd.Stderr = t.Output()
	output, err := cmd.StdoutPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatal("the server did not start")
	}
	lines := bufio.NewScanner(output)
	lines.Scan()
	return strings.TrimPrefix(lines.Text(), "listening on "), func() {
		var log string
		for i := 0; i < killed+surviving && !t.Failed() && lines.Scan(); i++ {
			log += lines.Text() + "\n"
		}
		_ = cmd.Process.Signal(os.Interrupt) // Wait says if it has ended already.
		if err := cmd.Wait(); err != nil || strings.Count(log, "is dropped: ") != killed || strings.Count(log, "has left\n") != surviving {
			t.Errorf("the server ended with %v, after\n%s", err, log)
		}
	}
}

func runClients(t *testing.T, transport, address string, upTo, blobs int) {
	var clients sync.WaitGroup
	for i := range killed + surviving {
		clients.Go(func() {
			args, want := []string{"-largest", fmt.Sprint(upTo), address}, fmt.Sprintf("<nil>: put and got %d blobs over %s\n", blobs, transport)
			if i < killed {
				args, want = append([]string{"-die"}, args...), "signal: killed: "
			}
			output, err := program(t, transport, args...).CombinedOutput()
			for *root != "" && strings.Contains(string(output), "connection refused") { // The other host may be slower to start.
				time.Sleep(time.Second)
				output, err = program(t, transport, args...).CombinedOutput()
			}
			if got := fmt.Sprintf("%v: %s", err, output); got != want {
				t.Errorf("client %d ended with %q, want %q", i, got, want)
			}
		})
	}
	clients.Wait()
}

func TestClientsOutliveThoseThatAreKilled(t *testing.T) {
	for _, transport := range []string{"shm", "tcp"} {
		address, finish := startServer(t, transport, "127.0.0.1:0")
		runClients(t, transport, address, largest, 8)
		finish()
	}
}

func TestAcrossHosts(t *testing.T) {
	switch {
	case *root == "":
		t.Skip("needs two hosts with RDMA ports: see scripts/test-rdma")
	case *host == 0:
		_, finish := startServer(t, "rdma", (*root)[strings.LastIndex(*root, ":"):])
		finish()
	case testing.Short():
		runClients(t, "rdma", *root, 4<<20, 6)
	default:
		runClients(t, "rdma", *root, largest, 8)
	}
}
