package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/startup/handshake"
)

var strangersTransport = flag.String("strangers-transport", "shm,tcp", "the transports of the job that strangers visit")

const (
	// In a job of this size, opposite ranks are not connected at the start.
	besiegedRanks = 6
	crowd         = 1000
)

// besieged makes a new link at the first cue, and ends at the second.
func besieged(ctx context.Context, world *engine.Comm, cues <-chan os.Signal) error {
	opposite := (world.Rank() + besiegedRanks/2) % besiegedRanks
	if err := world.Barrier(ctx); err != nil {
		return err
	}
	speak(world, world.Transport(opposite))
	<-cues
	got := []int{-1}
	if _, err := engine.Sendrecv(ctx, world, opposite, 0, []int{world.Rank()}, opposite, 0, got); err != nil || got[0] != opposite {
		return fmt.Errorf("rank %d sent %d: %w", opposite, got, err)
	}
	speak(world, world.Transport(opposite))
	<-cues
	speak(world, "")
	return world.Barrier(ctx)
}

func TestStrangersDisturbNoRank(t *testing.T) {
	c := startCast(t, "besieged", besiegedRanks, "--transport", *strangersTransport)
	before := c.hear()
	var stranded []net.Conn
	target := before[besiegedRanks/2]
	descriptors := len(descriptorsOf(t, target.PID))
	listeners := listenersOf(t, target.PID)
	if len(listeners) < 3 {
		t.Fatalf("found only %v; there is one for inspect, one for this host and one for TCP", listeners)
	}
	for _, pid := range append(c.pids, c.Process.Pid, parentOf(t, target.PID)) {
		for _, l := range listenersOf(t, pid) {
			if tcp, ok := l.(*net.TCPAddr); ok && !tcp.IP.IsLoopback() {
				t.Fatalf("process %d of a job on one host listens on %s", pid, l)
			}
		}
	}
	for _, l := range listeners {
		knock(t, l, "")
		stranded = append(stranded, besiege(t, l)...)
		wantFewDescriptors(t, target.PID, descriptors, len(listeners))
	}

	c.cue()
	for rank, line := range c.hear() {
		if want, _, _ := strings.Cut(*strangersTransport, ","); before[rank].Text != "" || line.Text != want {
			t.Errorf("rank %d had the link %q, and now %q; want a new one over %s", rank, before[rank].Text, line.Text, want)
		}
	}
	for _, conn := range stranded {
		_ = conn.Close()
	}
	for _, l := range listeners {
		knock(t, l, "") // which returns once all that came before have been accepted
	}
	const forTheLink = 8
	for deadline := time.Now().Add(time.Minute); len(descriptorsOf(t, target.PID)) > descriptors+forTheLink; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the rank had %d descriptors, and now has %v", descriptors, descriptorsOf(t, target.PID))
		}
	}
	c.cue()
	// A few hundred bytes kept for each stranger would show.
	if after := c.hear()[target.Rank]; after.Heap > target.Heap+768<<10 {
		t.Errorf("the rank's heap grew from %d to %d bytes", target.Heap, after.Heap)
	}
	c.wantSuccess()
	if strings.Count(c.stderr.String(), "\n") > crowd/10 { // the machine may call for a few notices
		t.Errorf("strangers can fill the log:\n%s", &c.stderr)
	}
}

func TestStrangersAtTheRootLearnNoSecret(t *testing.T) {
	secret, wrongSecret := rand.Text(), rand.Text()
	start := func(root net.Addr, secret string, first, ranks int) *cast {
		file := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(file, []byte(secret), 0o600); err != nil {
			t.Fatal(err)
		}
		return startCast(t, "besieged", ranks, "--transport", "tcp", "--root", root.String(), "--secret-file", file,
			"--size", strconv.Itoa(besiegedRanks), "--rank", strconv.Itoa(first))
	}
	tap := newWiretap(t)
	zero := start(tap.root, secret, 0, 1)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if slices.ContainsFunc(listenersOf(t, zero.pids[0]), func(l net.Addr) bool { return l.String() == tap.root.String() }) {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("rank 0 does not listen at the root")
		}
	}
	knock(t, tap.root, secret)
	mistaken := start(tap.Addr(), wrongSecret, 1, 1)
	if err := mistaken.Wait(); err == nil || !strings.Contains(mistaken.stderr.String(), "different secret") {
		t.Errorf("a rank with another secret: %v, %s", err, &mistaken.stderr)
	}
	descriptors := len(descriptorsOf(t, zero.pids[0]))
	besiege(t, tap.root)
	wantFewDescriptors(t, zero.pids[0], descriptors, 1)
	rest := start(tap.Addr(), secret, 1, besiegedRanks-1)

	public := map[string]string{}
	casts := []*cast{zero, rest}
	for _, c := range casts {
		c.hear()
		for _, pid := range append(c.pids, c.Process.Pid, parentOf(t, c.pids[0])) {
			public[fmt.Sprint("the command line of ", pid)] = readProc(t, pid, "cmdline")
			public[fmt.Sprint("the socket names of ", pid)] = fmt.Sprint(listenersOf(t, pid))
		}
	}
	for _, l := range listenersOf(t, zero.pids[0]) {
		knock(t, l, secret)
	}
	var err error
	if public["tryst inspect"], err = runInspect(t, "--json", strconv.Itoa(zero.pids[0])); err != nil {
		t.Error(err)
	}
	for range 2 {
		zero.cue()
		rest.cue()
		zero.hear()
		rest.hear()
	}
	zero.wantSuccess()
	rest.wantSuccess()
	public["standard error"] = zero.stderr.String() + rest.stderr.String() + mistaken.stderr.String()
	if public["the wire"] = tap.stop(); !strings.Contains(public["the wire"], "transports") {
		t.Error("the wiretap has seen no card")
	}
	for where, text := range public {
		if strings.Contains(text, secret) || strings.Contains(text, wrongSecret) {
			t.Errorf("a secret shows in %s", where)
		}
	}
}

// visit connects to a listener of a process that this test has started.
func visit(t *testing.T, listener net.Addr) net.Conn {
	t.Helper()
	for {
		conn, err := net.Dial(listener.Network(), listener.String())
		if errors.Is(err, syscall.EAGAIN) { // its backlog is full
			time.Sleep(time.Millisecond)
			continue
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
}

// knock checks that a listener refuses a wrong secret, another job that has the same
// secret, another version and noise, and tells them nothing but its greeting.
func knock(t *testing.T, listener net.Addr, secret string) {
	t.Helper()
	for _, key := range []handshake.Key{{Secret: []byte("wrong"), Listener: "root"}, {Secret: []byte(secret), Listener: "of another job"}} {
		err := handshake.ErrBusy
		for errors.Is(err, handshake.ErrBusy) {
			conn := visit(t, listener)
			err = key.Prove(conn)
			_ = conn.Close()
		}
		if !errors.Is(err, handshake.ErrSecret) {
			t.Errorf("%s, to a key for %q: %v", listener, key.Listener, err)
		}
	}
	noise := make([]byte, 64<<10)
	_, _ = rand.Read(noise)
	const greetingSize = 40
	for _, said := range [][]byte{noise, append([]byte("tryst\x00\xff\xff"), noise...)} {
		conn := visit(t, listener)
		_, _ = conn.Write(said) // it may hang up first
		if answer, err := io.ReadAll(conn); len(answer) > greetingSize || err != nil && !handshake.Dropped(err) {
			t.Errorf("%s, to %q: %q, %v", listener, said[:8], answer, err)
		}
	}
}

// besiege opens a crowd of connections that say nothing, and stay open.
func besiege(t *testing.T, listener net.Addr) (conns []net.Conn) {
	for range crowd {
		conns = append(conns, visit(t, listener))
	}
	// Once the first has been put out, the listener holds as many as it ever will.
	if _, err := io.ReadAll(conns[0]); err != nil {
		t.Errorf("%s, to a silent connection: %v", listener, err)
	}
	return conns
}

func wantFewDescriptors(t *testing.T, pid, before, listeners int) {
	t.Helper()
	// A listing takes time, in which one connection can follow another.
	if now := len(descriptorsOf(t, pid)); now > before+listeners*castDescriptors/8 {
		t.Errorf("strangers took process %d from %d descriptors to %d", pid, before, now)
	}
}

func readProc(t *testing.T, pid int, name string) string {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	if err != nil && name != "net/tcp6" { // a kernel may lack IPv6
		t.Fatal(err)
	}
	return string(content)
}

func parentOf(t *testing.T, pid int) int {
	stat := readProc(t, pid, "stat")
	parent, _ := strconv.Atoi(strings.Fields(stat[strings.LastIndexByte(stat, ')'):])[2])
	return parent
}

func descriptorsOf(t *testing.T, pid int) (targets []string) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, path := range paths {
		if target, err := os.Readlink(path); err == nil {
			targets = append(targets, target)
		}
	}
	if len(targets) == 0 {
		t.Fatalf("process %d has ended", pid)
	}
	return targets
}

// listenersOf asks the kernel, so that it also finds those that are added later.
func listenersOf(t *testing.T, pid int) (listeners []net.Addr) {
	descriptors := descriptorsOf(t, pid)
	owns := func(inode string) bool { return slices.Contains(descriptors, "socket:["+inode+"]") }
	for line := range strings.Lines(readProc(t, pid, "net/unix")) {
		if f := strings.Fields(line); len(f) == 8 && f[3] == "00010000" && owns(f[6]) {
			listeners = append(listeners, &net.UnixAddr{Net: "unix", Name: f[7]})
		}
	}
	for line := range strings.Lines(readProc(t, pid, "net/tcp") + readProc(t, pid, "net/tcp6")) {
		if f := strings.Fields(line); f[3] == "0A" && owns(f[9]) {
			var address net.TCPAddr
			if _, err := fmt.Sscanf(f[1], "%x:%x", (*[]byte)(&address.IP), &address.Port); err != nil {
				t.Fatal(err)
			}
			for word := range slices.Chunk(address.IP, 4) {
				slices.Reverse(word)
			}
			listeners = append(listeners, &address)
		}
	}
	return listeners
}

// A wiretap passes connections on to the root, which has its port at another loopback
// address, and keeps all that is said.
type wiretap struct {
	net.Listener
	root    *net.TCPAddr
	copying sync.WaitGroup
	mu      sync.Mutex
	heard   strings.Builder
}

func newWiretap(t *testing.T) *wiretap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	w := &wiretap{Listener: listener, root: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2), Port: listener.Addr().(*net.TCPAddr).Port}}
	t.Cleanup(func() { w.stop() })
	w.copying.Go(func() {
		for near, err := w.Accept(); err == nil; near, err = w.Accept() {
			far, err := net.Dial("tcp", w.root.String())
			if err != nil {
				_ = near.Close()
				continue
			}
			w.copying.Go(func() { w.pass(near, far) })
			w.copying.Go(func() { w.pass(far, near) })
		}
	})
	return w
}

func (w *wiretap) pass(to, from net.Conn) {
	var said bytes.Buffer
	_, _ = io.Copy(to, io.TeeReader(from, &said))
	_ = to.Close()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.heard.Write(said.Bytes())
}

func (w *wiretap) stop() string {
	_ = w.Close()
	w.copying.Wait()
	return w.heard.String()
}
