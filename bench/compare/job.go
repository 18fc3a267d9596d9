package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

// A job is a contender's running ranks. They sleep on a socket between
// requests, so that jobs can take turns within milliseconds of each other.
type job struct {
	ranks  []rank
	log    *os.File // what the job prints
	cancel context.CancelFunc
	ended  chan struct{}
}

type rank struct {
	conn    *net.UnixConn
	answers *json.Decoder
	process *os.Process
	cpus    []int
}

// An answer is what a rank says on connecting, and after each request.
type answer struct {
	Rank    int
	Samples []float64       `json:",omitempty"` // microseconds per message
	Value   float64         `json:",omitempty"` // of a request that has no samples
	Report  *suite.Report   `json:",omitempty"`
	Outcome outcome         `json:",omitzero"`
	Stamps  []time.Duration `json:",omitempty"` // of a burst's steps

	// tryst names its transport. The twin counts the bytes that it received: as
	// payload, by TCP from a loopback address, and by TCP from any other.
	Transport                    string
	Payload, Loopback, Elsewhere int64
}

var errHung = errors.New("timed out")

// start runs c, and waits until all of its ranks have connected.
func start(ctx context.Context, c *contender, dir string, timeout time.Duration) (*job, error) {
	dir, err := os.MkdirTemp(dir, "job")
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "socket")})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	j := &job{ranks: make([]rank, c.arena.ranks), ended: make(chan struct{})}
	if j.log, err = os.OpenFile(filepath.Join(dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	ctx, j.cancel = context.WithCancel(ctx)
	go func() {
		defer close(j.ended)
		defer listener.Close()
		if err := c.run(ctx, listener.Addr().String(), j.log); err != nil && ctx.Err() == nil {
			fmt.Fprintln(j.log, err)
		}
	}()

	deadline := time.Now().Add(timeout)
	err = listener.SetDeadline(deadline)
	for i := 0; i < len(j.ranks) && err == nil; i++ {
		err = j.accept(listener, deadline)
	}
	if err == nil {
		err = checkPlacement(c.arena, j.cpus())
	}
	if err != nil {
		return nil, j.fail(err)
	}
	return j, nil
}

func (j *job) accept(listener *net.UnixListener, deadline time.Time) error {
	conn, err := listener.AcceptUnix()
	if err != nil {
		return err
	}
	r := rank{conn: conn, answers: json.NewDecoder(conn)}
	var hello answer
	pid, err := peerPID(conn)
	if err = errors.Join(err, conn.SetDeadline(deadline), r.answers.Decode(&hello)); err != nil {
		return errors.Join(err, conn.Close())
	}
	if hello.Rank < 0 || hello.Rank >= len(j.ranks) || j.ranks[hello.Rank].conn != nil {
		return errors.Join(fmt.Errorf("unexpected rank %d: do mpicc and mpiexec belong together?", hello.Rank), conn.Close())
	}
	if r.process, err = os.FindProcess(pid); err == nil {
		r.cpus, err = bench.CPUs(pid)
	}
	j.ranks[hello.Rank] = r
	return err
}

func peerPID(conn *net.UnixConn) (pid int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		var peer *unix.Ucred
		if peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid, errors.Join(controlErr, err)
}

// cpus lists those of each rank.
func (j *job) cpus() (all [][]int) {
	for _, r := range j.ranks {
		all = append(all, r.cpus)
	}
	return all
}

// checkPlacement makes sure that the launcher did as it was asked.
func checkPlacement(a arena, cpus [][]int) error {
	all := slices.Sorted(slices.Values(slices.Concat(cpus...)))
	distinct := len(slices.Compact(slices.Clone(all)))
	switch {
	case a.unbound && (distinct > 2 || len(all) != distinct*len(cpus)):
		return fmt.Errorf("the ranks do not all share the same two CPUs: %v", cpus)
	case !a.unbound && distinct != len(all):
		return fmt.Errorf("the ranks are not bound to CPUs of their own: %v", cpus)
	}
	return nil
}

// ask gives every rank a request, and returns their answers. After an error the job is gone.
func (j *job) ask(line string, timeout time.Duration) ([]answer, error) {
	deadline := time.Now().Add(timeout)
	for _, r := range j.ranks {
		if err := r.conn.SetDeadline(deadline); err != nil {
			return nil, j.fail(err)
		}
		if _, err := fmt.Fprintln(r.conn, line); err != nil {
			return nil, j.fail(err)
		}
	}
	answers := make([]answer, len(j.ranks))
	for i, r := range j.ranks {
		if err := r.answers.Decode(&answers[i]); err != nil {
			return nil, j.fail(err)
		}
	}
	return answers, nil
}

// fail ends the job, and adds the start of its output to the cause.
func (j *job) fail(cause error) error {
	switch {
	case errors.Is(cause, os.ErrDeadlineExceeded):
		cause = errHung
		j.cancel()
	case errors.Is(cause, net.ErrClosed), errors.Is(cause, io.EOF):
		cause = errors.New("the job ended")
	}
	j.stop()
	output, err := os.ReadFile(j.log.Name())
	return errors.Join(withOutput(cause, string(output)), err)
}

func withOutput(cause error, output string) error {
	return fmt.Errorf("%w\n%s", cause, strings.TrimSpace(output[:min(len(output), 1500)]))
}

// stop lets the ranks finish, and kills those that do not.
func (j *job) stop() {
	for _, r := range j.ranks {
		if r.conn != nil {
			_ = r.conn.Close()
		}
	}
	impatience := time.AfterFunc(3*time.Second, j.cancel)
	<-j.ended
	impatience.Stop()
	j.cancel()
	for _, r := range j.ranks {
		if r.process != nil && r.process.Pid != os.Getpid() { // tests play ranks themselves
			_ = r.process.Kill() // a launcher that was killed leaves its ranks behind
			_ = r.process.Release()
		}
	}
	_ = j.log.Close()
}

// checkPath makes sure that the timed messages took the arena's transport.
func checkPath(c *contender, answers []answer) error {
	var total answer
	for _, a := range answers {
		if c.ours && a.Transport != c.arena.transport {
			return fmt.Errorf("the messages went by %q", a.Transport)
		}
		total.Payload += a.Payload
		total.Loopback += a.Loopback
		total.Elsewhere += a.Elsewhere
	}
	// A little may arrive before a rank has read its counters, and a launcher has traffic of its own.
	byTCP := total.Loopback >= total.Payload/2
	if !c.ours && (total.Elsewhere > total.Payload/100 || byTCP != (c.arena == tcp)) {
		return fmt.Errorf("wrong path: for a payload of %d bytes, TCP carried %d on loopback and %d elsewhere",
			total.Payload, total.Loopback, total.Elsewhere)
	}
	return nil
}
