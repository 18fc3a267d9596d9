package boot

// With no launcher, ranks meet at rank 0. After the handshake each sends its
// rank, the size and its card. Once all have, rank 0 answers with an empty text
// and every card, or as soon as the job cannot start, with the reason.

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/shortage"
)

type rootJob struct {
	member
	address, host string
	ports         settings.PortRange // Rank 0 listens on one of them.
	label, where  string             // Where is the root as messages name it.
	peerTimeout   time.Duration
	listener      net.Listener // rank 0's
	cards         []string
}

// RootOf returns where a job from Join meets, and the ports that its ranks must
// leave free for rank 0. Both are zero unless it meets at a root.
func RootOf(job Job) (address string, ports settings.PortRange) {
	if j, ok := job.(*rootJob); ok {
		return j.address + j.label, j.ports
	}
	return "", settings.PortRange{}
}

func joinRoot(ctx context.Context, w way) (Job, error) {
	s := w.settings
	host, portText, splitErr := net.SplitHostPort(s.Root)
	port, portErr := strconv.Atoi(portText)
	err := cmp.Or(splitErr, portErr)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.Root, err)
	}
	ip, _ := netip.ParseAddr(host)
	loopback := !w.spread && (ip.IsLoopback() || strings.EqualFold(host, "localhost"))
	j := &rootJob{
		member:  member{rank: s.Rank, size: s.Size, secret: []byte(s.Secret), oneHost: loopback},
		address: s.Root, host: host, ports: cmp.Or(w.ports, settings.PortRange{First: port, Last: port}),
		label: w.label, where: w.root(), peerTimeout: s.PeerTimeout,
	}
	if j.rank != 0 {
		return j, nil
	}
	if !loopback && (!ip.IsValid() || !w.ports.IsZero()) {
		// Here the name may resolve to loopback, or to a proxy in front of this host, as a Service's address is.
		host = ""
	}
	if j.listener, err = j.listen(ctx, host); err != nil {
		if shortage.Is(err) && !errors.Is(err, syscall.EADDRINUSE) { // which here is about one port
			return nil, shortage.Explain(j.rank, err)
		}
		return nil, fmt.Errorf("rank 0 cannot listen on %s: %w; it must be an address of rank 0's host, and a port that no other program or second rank 0 is using",
			settings.Root, err)
	}
	return j, nil
}

func (j *rootJob) key() handshake.Key {
	return handshake.Key{Secret: j.secret, Listener: "root" + j.label}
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

func (j *rootJob) Card(_ context.Context, rank int) (string, error) {
	return cardAt(j.cards, rank)
}

func (j *rootJob) Close() error {
	if j.listener != nil {
		_ = j.listener.Close() // Exchange has closed it, if it ran
	}
	return nil
}
