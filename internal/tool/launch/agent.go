package launch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/settings"
)

const (
	// agentName, as a process's one argument, makes it an agent.
	agentName = "tryst-agent"

	greeting     = "tryst-agent speaks version "
	agentVersion = "3"
	// maxChatter bounds what a login may print before the greeting.
	maxChatter = 64 << 10
)

// beAgent stands where Run does on the first host: it joins a keeper to its own
// standard input and output. Whichever of the two is killed, the other clears up.
func beAgent() error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	keeper, control, err := startKeeper(Job{Stderr: os.Stderr})
	if err != nil {
		return err
	}
	fmt.Print("\n" + greeting + agentVersion + "\n")
	go func() {
		// The keeper's last words may still be on their way when writing to it fails.
		if _, err := io.Copy(control, os.Stdin); !errors.Is(err, unix.EPIPE) {
			_ = control.Close()
		}
	}()
	passedOn := make(chan struct{})
	go func() {
		defer close(passedOn)
		_, _ = io.Copy(os.Stdout, control)
		_ = control.Close()
	}()

	err = keeper.Wait()
	killDescendants()
	select {
	case <-passedOn:
	case <-time.After(settings.DefaultPeerTimeout):
	}
	if err != nil {
		return fmt.Errorf("lost the process that runs the ranks: %w", err)
	}
	return nil
}

func killDescendants() {
	for range maxKills {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil)
		for pid > 0 {
			pid, err = unix.Wait4(-1, nil, unix.WNOHANG, nil)
		}
		if errors.Is(err, unix.ECHILD) {
			return
		}
		for _, pid := range ownChildren() {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		time.Sleep(sweepPeriod)
	}
}

// awaitGreeting skips what the login's start-up files print.
func awaitGreeting(r *bufio.Reader) error {
	for skipped := 0; skipped < maxChatter; {
		line, err := r.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		skipped += len(line)
		switch version, found := strings.CutPrefix(string(line), greeting); {
		case !found:
		case version == agentVersion+"\n":
			return nil
		case version == agentVersion+"\r\n":
			return errors.New("ssh gave it a terminal; add -T to --ssh")
		default:
			return errors.New("its tryst is of another version; install the same on every host")
		}
	}
	return fmt.Errorf("logging in printed over %d KiB; check --agent, and the shell's start-up files", maxChatter>>10)
}
