package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/startup/boot"
	"github.com/tryst/tryst/internal/tool/launch"
)

var errOfRank = errors.New("the rank's own error")

// An ending is a way for Run's function to end, given what cancels its context.
type ending func(cancel context.CancelFunc) error

var endings = map[string]ending{
	"success":   func(context.CancelFunc) error { return nil },
	"cancelled": func(cancel context.CancelFunc) error { cancel(); return nil },
	"error":     func(context.CancelFunc) error { return errOfRank },
	"panic":     func(context.CancelFunc) error { panic(errOfRank) },
	"Goexit":    func(context.CancelFunc) error { runtime.Goexit(); return nil },
}

// An exit is how a call of Run ended.
type exit struct {
	returned bool
	err      error
	panicked any
}

// startRun calls Run, in a goroutine of its own, with a function that does work and then ends.
func startRun(ctx context.Context, work func(context.Context, *engine.Comm) error, end ending, options ...engine.Option) <-chan exit {
	exited := make(chan exit, 1)
	go func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var e exit
		defer func() {
			e.panicked = recover()
			exited <- e
		}()
		e.err = engine.Run(ctx, func(ctx context.Context, world *engine.Comm) error {
			if err := work(ctx, world); err != nil {
				return err
			}
			return end(cancel)
		}, options...)
		e.returned = true
	}()
	return exited
}

// A batch is within what Send buffers, and beyond what the socket of a stopped rank takes in.
const batchMessages, batchSize = 60, 8 << 10

func batchMessage(i int) []byte { return bytes.Repeat([]byte{byte(i + 1)}, batchSize) }

func sendBatch(ctx context.Context, world *engine.Comm) (err error) {
	for i := range batchMessages {
		err = errors.Join(err, engine.Send(ctx, world, 1, 0, batchMessage(i)))
	}
	return err
}

func receiveBatch(ctx context.Context, world *engine.Comm) error {
	buf := make([]byte, batchSize)
	for i := range batchMessages {
		if _, err := engine.Recv(ctx, world, 0, 0, buf); err != nil {
			return fmt.Errorf("message %d: %w", i, err)
		}
		if !bytes.Equal(buf, batchMessage(i)) {
			return fmt.Errorf("message %d has wrong bytes", i)
		}
	}
	return nil
}

func TestRunDeliversAndClosesHoweverItsFunctionEnds(t *testing.T) {
	exits := map[string]exit{
		"success": {returned: true}, "cancelled": {returned: true}, "error": {returned: true, err: errOfRank},
		"panic": {panicked: errOfRank}, "Goexit": {},
	}
	for _, transport := range []string{"shm", "tcp"} {
		for name, want := range exits {
			t.Run(transport+"/"+name, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				jobs := boot.InProcess(2)
				sender := startRun(boot.WithJob(ctx, jobs[0]), sendBatch, endings[name], engine.WithTransport(transport))

				err := engine.Run(boot.WithJob(ctx, jobs[1]), func(ctx context.Context, world *engine.Comm) error {
					if got := <-sender; got != want {
						t.Errorf("the sender ended with %+v, want %+v", got, want)
					}
					if err := receiveBatch(ctx, world); err != nil {
						t.Fatal(err)
					}
					_, err := engine.Recv[byte](ctx, world, 0, 0, nil)
					return err
				}, engine.WithTransport(transport))
				if gone, ok := errors.AsType[*engine.PeerError](err); !ok || !gone.Exited {
					t.Errorf("a receive past the last message gave %v, want word that the sender has closed", err)
				}
			})
		}
	}
}

// A stoppage is a job whose rank 1 is stopped while rank 0 sends it a batch and ends.
type stoppage struct {
	name, ending string
	lasts        time.Duration // from the end of the batch; 0 is until rank 0's Run has ended
}

func TestRunWithAStoppedPeer(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for Run's grace to pass")
	}
	// The jobs mostly sleep, so they all run at once.
	var jobs sync.WaitGroup
	for _, s := range []stoppage{
		{"an interrupt still delivers", "cancelled", 100 * time.Millisecond},
		{"success outlasts the grace", "success", 5 * time.Second},
		{"an interrupt gives up", "cancelled", 0},
		{"an error gives up", "error", 0},
		{"a panic gives up", "panic", 0},
	} {
		jobs.Go(func() { t.Run(s.name, s.run) })
	}
	jobs.Wait()
}

// run starts the ranks, each of which is this test again.
func (s stoppage) run(t *testing.T) {
	switch os.Getenv("PMI_RANK") {
	case "0":
		s.beSender(t)
	case "1":
		s.beStopped(t)
	default:
		var output strings.Builder
		err := launch.Run(t.Context(), launch.Job{
			Ranks: 2, Argv: []string{os.Args[0], "-test.v", "-test.run=" + t.Name()}, Env: []string{"TRYST_TRANSPORT=tcp"},
			Timeout: time.Minute, Grace: time.Second, Stdout: &output, Stderr: &output,
		})
		if err != nil || strings.Count(output.String(), "--- PASS: "+t.Name()) != 2 {
			t.Errorf("%v\n%s", err, &output)
		}
	}
}

func (s stoppage) beSender(t *testing.T) {
	pid := []int{0}
	resume := func() { _ = syscall.Kill(pid[0], syscall.SIGCONT) }
	got := <-startRun(t.Context(), func(ctx context.Context, world *engine.Comm) error {
		if _, err := engine.Recv(ctx, world, 1, 0, pid); err != nil {
			return err
		}
		if err := errors.Join(stopProcess(pid[0]), sendBatch(ctx, world)); err != nil {
			return err
		}
		if s.lasts > 0 {
			time.AfterFunc(s.lasts, resume)
		}
		return nil
	}, endings[s.ending])
	if s.lasts == 0 && pid[0] != 0 {
		resume()
	}
	switch {
	case s.ending == "panic":
		if got != (exit{panicked: errOfRank}) {
			t.Errorf("got %+v, want the panic", got)
		}
	case s.lasts > 0:
		if got.err != nil {
			t.Error(got.err)
		}
	case !errors.Is(got.err, engine.ErrCanceled) || errors.Is(got.err, errOfRank) != (s.ending == "error"):
		t.Errorf("got %v, want word of what was dropped, beside any error of the function", got.err)
	}
}

func (s stoppage) beStopped(t *testing.T) {
	err := engine.Run(t.Context(), func(ctx context.Context, world *engine.Comm) error {
		return errors.Join(engine.Send(ctx, world, 0, 0, []int{os.Getpid()}), receiveBatch(ctx, world))
	})
	if _, lost := errors.AsType[*engine.PeerError](err); err != nil && (s.lasts > 0 || !lost) {
		t.Error(err)
	}
}

// stopProcess returns once the process has stopped.
func stopProcess(pid int) error {
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		return err
	}
	for {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil || bytes.Contains(status, []byte("(stopped)")) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

func TestRunRefusesBadArguments(t *testing.T) {
	if err := engine.Run(t.Context(), nil); !errors.Is(err, engine.ErrInvalid) {
		t.Errorf("a nil function gave %v", err)
	}
	err := engine.Run(t.Context(), func(context.Context, *engine.Comm) error { return errOfRank }, engine.WithTransport("pigeon"))
	if !errors.Is(err, engine.ErrInvalid) || errors.Is(err, errOfRank) {
		t.Errorf("a wrong option gave %v", err)
	}
}

func TestRunLetsItsFunctionCloseTheWorld(t *testing.T) {
	if err := engine.Run(t.Context(), func(ctx context.Context, world *engine.Comm) error { return world.Close(ctx) }); err != nil {
		t.Error(err)
	}
}
