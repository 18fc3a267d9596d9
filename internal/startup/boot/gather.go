package boot

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/shortage"
)

// linger is how long rank 0 stays to tell latecomers why the job cannot start.
const linger = 4 * maxRedialPause

// A gathering is rank 0's side of the meeting at the root.
type gathering struct {
	size    int
	decided chan struct{} // closed once answer is set
	allTold chan struct{} // closed once size-1 visitors have had the answer
	spell   shortage.Spell

	mu     sync.Mutex
	cards  map[int]string
	answer []byte
	err    error
	told   int
}

func newGathering(size int, card string) *gathering {
	return &gathering{size: size, cards: map[int]string{0: card}, decided: make(chan struct{}), allTold: make(chan struct{})}
}

// gather returns every rank's card, once the others have been sent them.
func (j *rootJob) gather(ctx context.Context, card string) ([]string, error) {
	g := newGathering(j.size, card)
	serving, stop := context.WithCancel(ctx)
	var server sync.WaitGroup
	defer server.Wait()
	defer stop()
	server.Go(func() { j.key().Serve(serving, handshake.ReportShortages(j.listener, g.noteShortage), g.receive) })

	warning := time.AfterFunc(j.peerTimeout, func() {
		slog.Warn("rank 0 is still waiting", "library", "tryst", "rank", 0, "root", j.address, "absent", g.absent())
	})
	select {
	case <-g.decided:
	case <-ctx.Done():
	}
	warning.Stop()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("waiting at %s for ranks [%s]: %w", j.address, g.absent(), ctx.Err())
	}

	var giveUp <-chan time.Time
	if g.err != nil {
		giveUp = time.After(linger)
	}
	select {
	case <-g.allTold:
	case <-giveUp:
	case <-ctx.Done():
		if g.err == nil {
			return nil, fmt.Errorf("answering the other ranks: %w", ctx.Err())
		}
	}
	if g.err != nil {
		return nil, g.err
	}
	cards := make([]string, g.size)
	for rank, card := range g.cards {
		cards[rank] = card
	}
	return cards, nil
}

// noteShortage ends the meeting if rank 0 stays unable to let a visitor in. It holds a
// descriptor for each until all have come.
func (g *gathering) noteShortage(err error) {
	if g.spell.Fail(time.Now()) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.decide(shortage.Explain(0, err))
	}
}

// receive serves one visitor, which has proved the secret.
func (g *gathering) receive(conn net.Conn) {
	g.spell.Succeed()
	rank, err1 := handshake.ReadInt(conn)
	size, err2 := handshake.ReadInt(conn)
	card, err3 := readCard(conn)
	if err1 != nil || err2 != nil || err3 != nil {
		return
	}
	if !g.admit(rank, size, card) {
		_, _ = conn.Write(handshake.AppendText(nil, fmt.Sprintf("the job there already has all of its %d ranks", g.size)))
		return
	}

	// A visitor sends nothing more, so a read ends only when it has left.
	left := make(chan struct{})
	go func() {
		defer close(left)
		_, _ = conn.Read(make([]byte, 1))
	}()
	select {
	case <-g.decided:
	case <-left:
		g.mu.Lock()
		g.decide(leftEarly(rank))
		g.mu.Unlock()
	}
	_, _ = conn.Write(g.answer) // if it has died since, connecting to it will tell
	_ = conn.Close()
	<-left

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.told++; g.told == g.size-1 {
		close(g.allTold)
	}
}

// admit notes a visitor's card. It returns false if the job is complete without it.
func (g *gathering) admit(rank, size int, card string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, taken := g.cards[rank]
	switch {
	case g.answer != nil:
		return g.err != nil
	case size != g.size || rank >= size:
		g.decide(fmt.Errorf("rank %d has a %s of %d, but rank 0 has %d; give every rank the same", rank, settings.Size, size, g.size))
	case taken:
		g.decide(duplicate(rank))
	default:
		g.cards[rank] = card
		if len(g.cards) == g.size {
			g.decide(nil)
		}
	}
	return true
}

// decide fixes the answer, unless there is one. The caller holds mu.
func (g *gathering) decide(err error) {
	if g.answer != nil {
		return
	}
	if g.err = err; err != nil {
		g.answer = handshake.AppendText(nil, err.Error())
	} else {
		g.answer = handshake.AppendText(nil, "")
		for rank := range g.size {
			g.answer = handshake.AppendText(g.answer, g.cards[rank])
		}
	}
	close(g.decided)
}

// absent lists the first few ranks that have not arrived.
func (g *gathering) absent() string {
	const most = 8
	g.mu.Lock()
	defer g.mu.Unlock()
	var ranks []string
	for rank := range g.size {
		if _, arrived := g.cards[rank]; arrived {
			continue
		}
		if len(ranks) == most {
			ranks = append(ranks, "...")
			break
		}
		ranks = append(ranks, strconv.Itoa(rank))
	}
	return strings.Join(ranks, " ")
}

func duplicate(rank int) error {
	return fmt.Errorf("two processes have a %s of %d; give each its own", settings.Rank, rank)
}
