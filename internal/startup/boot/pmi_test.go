package boot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/pmi"
)

// strictLauncher serves rank 0 of 2 within Slurm's limits. It calls before ahead
// of each reply, and yields the last command that it got once the rank hangs up.
func strictLauncher(t *testing.T, mapping string, before func(command map[string]string)) (fd int, last <-chan string) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	setEnvironment(t, fmt.Sprintf("PMI_FD=%d PMI_RANK=0 PMI_SIZE=2", fds[0]))
	done := make(chan string, 1)
	go func() {
		socket := os.NewFile(uintptr(fds[1]), "pmi")
		defer socket.Close()
		store := map[string]string{pmi.MappingKey: mapping}
		buf := make([]byte, 1024)
		for command := map[string]string{}; ; {
			n, err := socket.Read(buf)
			if err != nil {
				done <- command["cmd"]
				return
			}
			line := string(buf[:n])
			if command = pmi.Parse(line); strings.Index(line, "\n") != n-1 || len(command["value"]) > 512 {
				t.Errorf("Slurm would not take %q", line)
			}
			before(command)
			if command["cmd"] == "put" {
				store[command["key"]] = command["value"]
			}
			_, _ = fmt.Fprintf(socket, "cmd=%s\n", map[string]string{
				"init": "response_to_init rc=0", "get_my_kvsname": "my_kvsname kvsname=1.0", "put": "put_result rc=0",
				"get": "get_result rc=0 value=" + store[command["key"]], "barrier_in": "barrier_out", "finalize": "finalize_ack",
			}[command["cmd"]])
		}
	}()
	return fds[0], done
}

func joinLauncher(t *testing.T) Job {
	job, err := Join(t.Context(), settings.Settings{Rank: -1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = job.Close() })
	return job
}

func TestPMICarriesAnyCard(t *testing.T) {
	for _, size := range []int{0, pieceSize * 3 / 4, maxCard} {
		fd, last := strictLauncher(t, "", func(map[string]string) {})
		job := joinLauncher(t)
		if flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); flags&unix.FD_CLOEXEC == 0 {
			t.Error("children would inherit the descriptor")
		}
		_, err := Join(t.Context(), settings.Settings{Rank: -1})
		wantError(t, err, "only once")

		card := strings.Repeat(" =\n\xff", maxCard)[:size]
		if err := job.Exchange(t.Context(), card); err != nil {
			t.Fatal(err)
		}
		if got, err := job.Card(t.Context(), 0); err != nil || got != card {
			t.Errorf("a card of %d bytes came back as %d, %v", size, len(got), err)
		}
		if _ = job.Close(); <-last != "finalize" {
			t.Error("Close did not finalize")
		}
	}
}

func TestPMIStartsWithTheSameCommandsAtAnySize(t *testing.T) {
	for _, size := range []int{2, settings.MaxSize} {
		var commands []string
		_, last := strictLauncher(t, "", func(command map[string]string) { commands = append(commands, command["cmd"]) })
		t.Setenv(pmi.Size, fmt.Sprint(size))
		job := joinLauncher(t)
		if err := errors.Join(job.Exchange(t.Context(), "mine"), job.Close()); err != nil {
			t.Fatal(err)
		}
		<-last
		if got := strings.Join(commands, " "); got != "init get_my_kvsname put barrier_in get get put barrier_in finalize" {
			t.Errorf("rank 0 of %d sent: %s", size, got)
		}
	}
}

func TestPMIMapping(t *testing.T) {
	for mapping, want := range map[string]bool{
		"(vector,(0,1,2))": true, "(vector,(0,1,1),(0,1,1))": true,
		"(vector,(0,2,1))": false, "(vector,(0,10,1))": false, "(vector)": false, "(vector,(0,1,1),(1,1,1))": false, "": false,
	} {
		_, last := strictLauncher(t, mapping, func(map[string]string) {})
		job := joinLauncher(t)
		if job.OneHost() != want {
			t.Errorf("%q: OneHost is %v", mapping, !want)
		}
		if _ = job.Close(); <-last == "finalize" {
			t.Error("a rank that never published its card finalized, which leaves the others waiting")
		}
	}
}

func TestPMIStaysInStepAfterCancelling(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	returned := make(chan struct{})
	strictLauncher(t, "", func(command map[string]string) {
		if command["key"] == pieceKey(1, 0) {
			cancel()
			<-returned
		}
	})
	job := joinLauncher(t)
	if err := job.Exchange(t.Context(), "mine"); err != nil {
		t.Fatal(err)
	}
	if _, err := job.Card(ctx, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("the cancelled call: %v", err)
	}
	close(returned)
	if card, err := job.Card(t.Context(), 0); card != "mine" {
		t.Errorf("the next call: %q, %v", card, err)
	}
}
