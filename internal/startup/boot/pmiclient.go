package boot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/startup/pmi"
)

const finalizeTimeout = 5 * time.Second

// A pmiClient has one command outstanding at most, and sends each in one write,
// because Slurm takes whatever one read returns for one command.
type pmiClient struct {
	socket *os.File

	turn    chan struct{} // a lock that a context can interrupt; it guards the rest
	replies *bufio.Reader
	owed    bool // a call was cancelled before its reply came
}

// isLaunchersSocket relies on Go's opening everything close-on-exec: a descriptor with that
// flag is not the launcher's but this program's, under a number that has been reused.
func isLaunchersSocket(fd int) bool {
	flags, flagsErr := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	_, socketErr := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return flagsErr == nil && socketErr == nil && flags&unix.FD_CLOEXEC == 0
}

func newPMIClient(fd int) (*pmiClient, error) {
	if !isLaunchersSocket(fd) {
		return nil, fmt.Errorf("%s=%d is not a socket from the launcher: a rank can join its job only once, and a wrapper must keep that descriptor open; %s",
			pmi.FD, fd, toRunAlone)
	}
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, fmt.Errorf("%s: %w", pmi.FD, err)
	}
	socket := os.NewFile(uintptr(fd), "the launcher's socket")
	return &pmiClient{socket: socket, turn: make(chan struct{}, 1), replies: bufio.NewReaderSize(socket, pmi.MaxLine)}, nil
}

// call sends a command and returns the fields of its reply. Errors give only the
// command's name, as its value may be the secret.
func (c *pmiClient) call(ctx context.Context, command, wantReply string) (map[string]string, error) {
	name, _, _ := strings.Cut(command, " ")
	line, err := c.roundTrip(ctx, "cmd="+command+"\n")
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case handshake.Dropped(err):
		return nil, errors.New("the launcher has closed its connection: the job has ended, or an earlier program has been this rank")
	case err != nil:
		return nil, fmt.Errorf("PMI %s: %w", name, err)
	}
	reply := pmi.Parse(line)
	if reply["cmd"] != wantReply {
		return nil, fmt.Errorf("the launcher answered PMI %s with %q", name, reply["cmd"])
	}
	if rc := reply["rc"]; rc != "" && rc != "0" {
		return nil, fmt.Errorf("the launcher failed PMI %s with code %s: %s", name, rc, strings.ReplaceAll(reply["msg"], "_", " "))
	}
	return reply, nil
}

// sayStarted tells tryst run to expect a finalize. The job can do without, so it cannot fail.
func (c *pmiClient) sayStarted(ctx context.Context) {
	_, _ = c.call(ctx, pmi.Started, pmi.Started+"_ack")
}

// finalize cannot fail, since a launcher that is stopped or gone takes nothing from the work done.
func (c *pmiClient) finalize(fields string) {
	ctx, cancel := context.WithTimeout(context.Background(), finalizeTimeout)
	defer cancel()
	_, _ = c.call(ctx, "finalize"+fields, "finalize_ack")
}

func (c *pmiClient) roundTrip(ctx context.Context, command string) (string, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = c.socket.SetReadDeadline(time.Now())
	})
	defer func() {
		if !stop() {
			<-interrupted
			_ = c.socket.SetReadDeadline(time.Time{})
		}
	}()

	if c.owed {
		if _, err := c.readReply(); err != nil {
			return "", err
		}
	}
	if _, err := c.socket.WriteString(command); err != nil {
		return "", err
	}
	return c.readReply()
}

func (c *pmiClient) readReply() (string, error) {
	line, err := c.replies.ReadSlice('\n')
	c.owed = err != nil
	return string(line), err
}
