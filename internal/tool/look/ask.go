package look

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/tryst/tryst/internal/inspect"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/tool/jsonlimit"
)

var (
	errStopped = errors.New("stopped, by a signal or a debugger")
	errSilent  = errors.New("no answer: the process is frozen, or gets no CPU")
	errLocked  = errors.New("no answer: the process runs, but its engine's lock is held")
)

const (
	maxNames = 4096 // in each map
	maxReply = 16 << 20
)

// snapshotLimits hold a reply to the bounds of a snapshot, in every slice and map.
var snapshotLimits = []jsonlimit.Limit{
	{Key: "requests", Most: inspect.MaxRows},
	{Key: "unexpected", Most: inspect.MaxRows},
	{Key: "revoked", Most: inspect.MaxRows},
	{Key: "peers", Most: inspect.MaxPeers},
	{Key: "listeners", Most: inspect.MaxRows},
	{Key: "connections", Most: inspect.MaxPeers},
	{Key: "waits", Most: inspect.MaxWaitRanks},
	{Key: "needs", Most: 2 * inspect.MaxWaitRanks}, // a need counts, and so does each of its ranks
	{Key: "messages", Most: maxNames},
	{Key: "moved", Most: maxNames},
	{Key: "counters", Most: maxNames},
	{Key: "devices", Most: maxNames},
}

// ask returns by the end of ctx. It finds nothing if the rank has exited, or is not this user's.
func ask(ctx context.Context, n inspect.Name) (rank Rank, found bool) {
	rank.Rank = n.Rank
	problem := errSilent
	for ; ctx.Err() == nil; handshake.Pause(ctx, 20*time.Millisecond) {
		switch err := rank.attach(ctx, n); {
		case err == nil:
			return rank, true
		case errors.Is(err, handshake.ErrOtherUser), errors.Is(err, syscall.ECONNREFUSED):
			return rank, false
		case errors.Is(err, errLocked):
			problem = errLocked
		case ctx.Err() == nil && !handshake.Dropped(err) && !errors.Is(err, syscall.EAGAIN):
			rank.Problem = inspect.Clean(err.Error())
			return rank, true
		}
	}
	rank.Problem = inspect.Text(problem.Error())
	return rank, true
}

// attach makes one attempt, and fills in what it learns.
func (r *Rank) attach(ctx context.Context, n inspect.Name) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", n.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	defer handshake.CloseWith(ctx, conn)()
	if r.PID, err = handshake.OwnProcess(conn); err != nil {
		return err
	}
	p := describeProcess(r.PID)
	if r.Program = p.program; p.stopped {
		return errStopped
	}
	if err := inspect.Key.Prove(conn); err != nil {
		return err
	}
	// The handshake needs no lock, and the snapshot nothing else.
	r.Snapshot, err = readSnapshot(conn)
	if err != nil && (ctx.Err() != nil || handshake.Dropped(err)) {
		return errLocked
	}
	return err
}

func readSnapshot(r io.Reader) (*inspect.Snapshot, error) {
	reply := &io.LimitedReader{R: r, N: maxReply}
	var text json.RawMessage
	s := new(inspect.Snapshot)
	err := json.NewDecoder(reply).Decode(&text)
	if err == nil {
		err = decodeSnapshot(text, s)
	}
	switch {
	case reply.N == 0:
		return nil, fmt.Errorf("its reply is over the limit of %d bytes", maxReply)
	case s.Format != inspect.Format && (err == nil || s.Format != 0):
		return nil, fmt.Errorf("its reply has format %d, not %d; use the tryst command of the version that it was built with", s.Format, inspect.Format)
	case err != nil:
		return nil, fmt.Errorf("reading its reply: %w", err)
	}
	return s, nil
}

// decodeSnapshot fills in only the Format of a snapshot that is past the bounds, which another format may have raised.
func decodeSnapshot(text []byte, s *inspect.Snapshot) error {
	if _, err := jsonlimit.Check(text, snapshotLimits); err != nil {
		var head struct{ Format int }
		_ = json.Unmarshal(text, &head) // err says more
		s.Format = head.Format
		return err
	}
	return json.Unmarshal(text, s)
}
