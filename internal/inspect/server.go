package inspect

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"time"

	"github.com/tryst/tryst/internal/startup/handshake"
)

// A Job is as much of boot.Job as it takes to name a rank.
type Job interface {
	Rank() int
	Size() int
	Card(ctx context.Context, rank int) (string, error)
}

// A Server answers for one rank. Until it is asked, it is a socket and a goroutine asleep.
type Server struct {
	take func() Snapshot
	turn chan struct{} // so that one snapshot at most is in memory, or waits for the engine's lock

	stop    context.CancelFunc
	serving sync.WaitGroup
}

// Serve answers this user with what take returns, until Close. The job has exchanged
// its cards; ctx covers only reading one.
func Serve(ctx context.Context, job Job, take func() Snapshot) (*Server, error) {
	// Rank 0's card is random, the same for all ranks, and unlike the secret fit to show.
	card, err := job.Card(ctx, 0)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(card))
	n := Name{os.Geteuid(), os.Getpid(), binary.BigEndian.Uint64(digest[:]), job.Rank(), job.Size(), rand.Uint64()}
	listener, err := net.Listen("unix", n.String())
	if err != nil {
		return nil, err
	}
	s := &Server{take: take, turn: make(chan struct{}, 1)}
	ctx, s.stop = context.WithCancel(context.Background())
	s.serving.Go(func() { Key.Serve(ctx, ownUserOnly{listener}, s.answer) })
	return s, nil
}

func (s *Server) answer(conn net.Conn) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-time.After(handshake.Patience):
		return
	}
	snapshot := s.take()
	snapshot.Format = Format
	_ = conn.SetWriteDeadline(time.Now().Add(handshake.Patience))
	_ = json.NewEncoder(conn).Encode(snapshot) // failure is the asker's to report
}

// Close waits for take to return, so the caller must not hold the engine's lock. It
// does nothing to a nil Server.
func (s *Server) Close() {
	if s != nil {
		s.stop()
		s.serving.Wait()
	}
}

// ownUserOnly hangs up on other users before a byte is read or written.
type ownUserOnly struct{ net.Listener }

func (l ownUserOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if _, err := handshake.OwnProcess(conn); err == nil {
			return conn, nil
		}
		_ = conn.Close()
	}
}
