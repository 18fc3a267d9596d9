package boot

// With no launcher, ranks meet at rank 0. After the handshake each sends its
// rank, the size and its card. Once all have, rank 0 answers with an empty text
// and every card, or as soon as the job cannot start, with the reason.

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/shortage"
)

const maxRedialPause = 250 * time.Millisecond

type rootJob struct {
	member
	address     string
	peerTimeout time.Duration
	listener    net.Listener // rank 0's
	cards       []string
}

func missingSettings(s settings.Settings) (names []string) {
	if s.Rank < 0 {
		names = append(names, settings.Rank)
	}
	if s.Size == 0 {
		names = append(names, settings.Size)
	}
	if s.Root == "" {
		names = append(names, settings.Root)
	}
	if s.Secret == "" {
		names = append(names, settings.Secret)
	}
	return names
}

// inWords lists one or more names as a sentence would.
func inWords(names []string) string {
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

func joinRoot(ctx context.Context, s settings.Settings) (Job, error) {
	if s.Rank == 0 && s.Size == 1 {
		return InProcess(1)[0], nil
	}
	if missing := missingSettings(s); len(missing) > 0 {
		return nil, fmt.Errorf("starting without a launcher takes all of %s, %s, %s and %s: set %s too",
			settings.Rank, settings.Size, settings.Root, settings.Secret, inWords(missing))
	}
	host, port, err := net.SplitHostPort(s.Root)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.Root, err)
	}
	ip, _ := netip.ParseAddr(host)
	loopback := ip.IsLoopback() || strings.EqualFold(host, "localhost")
	j := &rootJob{
		member:  member{rank: s.Rank, size: s.Size, secret: []byte(s.Secret), oneHost: loopback},
		address: s.Root, peerTimeout: s.PeerTimeout,
	}
	if j.rank != 0 {
		return j, nil
	}
	if !loopback && !ip.IsValid() {
		// Here the name may resolve to loopback, or to a proxy in front of this host.
		host = ""
	}
	if j.listener, err = handshake.Listen(ctx, "tcp", net.JoinHostPort(host, port), s.PeerTimeout); err != nil {
		if shortage.Is(err) && !errors.Is(err, syscall.EADDRINUSE) { // which here is about one port
			return nil, shortage.Explain(j.rank, err)
		}
		return nil, fmt.Errorf("rank 0 cannot listen on %s: %w; it must be an address of rank 0's host, and a port that no other program or second rank 0 is using",
			settings.Root, err)
	}
	return j, nil
}

func (j *rootJob) key() handshake.Key {
	return handshake.Key{Secret: j.secret, Listener: "root"}
}

func (j *rootJob) Exchange(ctx context.Context, card string) (err error) {
	if err := checkCard(card); err != nil {
		return err
	}
	if j.rank == 0 {
		j.cards, err = j.gather(ctx, card)
		return err
	}
	if j.cards, err = j.visit(ctx, card); err != nil {
		return fmt.Errorf("meeting rank 0 at %s: %w", j.address, err)
	}
	return nil
}

// visit gives rank 0 this rank's card, and returns everyone's.
func (j *rootJob) visit(ctx context.Context, card string) ([]string, error) {
	conn, err := j.reachRoot(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer handshake.CloseWith(ctx, conn)()

	cards, err := j.trade(conn, card)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("not all ranks have arrived: %w", ctx.Err())
	case handshake.Dropped(err):
		return nil, leftEarly(0)
	}
	return cards, err
}

func (j *rootJob) trade(conn net.Conn, card string) ([]string, error) {
	if _, err := conn.Write(handshake.AppendText(handshake.AppendInt(handshake.AppendInt(nil, j.rank), j.size), card)); err != nil {
		return nil, err
	}
	answer := bufio.NewReader(conn)
	refusal, err := handshake.ReadText(answer)
	if err != nil {
		return nil, err
	}
	if refusal != "" {
		return nil, errors.New(refusal)
	}
	cards := make([]string, j.size)
	for rank := range cards {
		if cards[rank], err = readCard(answer); err != nil {
			return nil, err
		}
	}
	return cards, nil
}

func readCard(r io.Reader) (string, error) {
	card, err := handshake.ReadText(r)
	if err != nil {
		return "", err
	}
	return card, checkCard(card)
}

// reachRoot tries until ctx ends, since rank 0 may be the last to start, and
// until it has, its name need not even resolve. Only a lasting shortage here ends it sooner.
func (j *rootJob) reachRoot(ctx context.Context) (net.Conn, error) {
	began, warned := time.Now(), false
	last := errors.New("no answer")
	var spell shortage.Spell
	for pause := time.Millisecond; ; pause = min(2*pause, maxRedialPause) {
		conn, err := j.dialRoot(ctx)
		switch {
		case err == nil:
			return conn, nil
		case ctx.Err() != nil:
			return nil, fmt.Errorf("%w (%s)", ctx.Err(), last.Error())
		case errors.Is(err, handshake.ErrSecret):
			return nil, fmt.Errorf("%w; give every rank the same %s, and each job its own port", err, settings.Secret)
		case errors.Is(err, handshake.ErrStranger):
			return nil, fmt.Errorf("%w; check %s", err, settings.Root)
		case errors.Is(err, handshake.ErrVersion):
			return nil, err
		case !shortage.Is(err):
			spell.Succeed()
		case spell.Fail(time.Now()):
			return nil, shortage.Explain(j.rank, err)
		}
		last = err
		if !warned && time.Since(began) > j.peerTimeout {
			warned = true
			slog.Warn("still waiting for rank 0", "library", "tryst", "rank", j.rank, "root", j.address, "error", err)
		}
		handshake.Pause(ctx, pause)
	}
}

func (j *rootJob) dialRoot(ctx context.Context) (net.Conn, error) {
	dialer := handshake.Dialer(j.peerTimeout)
	dialer.Timeout = max(dialer.Timeout, 10*time.Second) // it covers looking up the name too
	conn, err := handshake.Dial(ctx, dialer, "tcp", j.address)
	if err != nil {
		return nil, err
	}
	defer handshake.CloseWith(ctx, conn)()
	if err := j.key().Prove(conn); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (j *rootJob) Card(_ context.Context, rank int) (string, error) {
	return cardAt(j.cards, rank)
}

func (j *rootJob) Close() error {
	if j.listener != nil {
		_ = j.listener.Close() // Exchange has closed it, if it ran
	}
	return nil
}
