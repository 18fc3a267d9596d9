package mesh

// A shortage of descriptors, ports or memory, on either rank, never settles a pair. The
// attempt ends and frees all that it holds, its turn too, and the dialler begins again from
// the best transport after a pause. A death meanwhile refuses the next attempt, or reaches a
// rank that cannot even dial as news from its neighbours.

import (
	"errors"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/shortage"
	"github.com/tryst/tryst/internal/transport"
)

// limitAttempts in a row, which take about a second, show that shortage.ErrLimit is no passing shortage.
const limitAttempts = 10

// A delay is the outcome of an attempt that is to be made again.
type delay struct{ error }

// A peerShortage is an objection that holds for one attempt.
type peerShortage struct {
	text    string
	atLimit bool
}

func (s peerShortage) Error() string { return s.text }

// These begin the text of a peerShortage on the wire.
const shortPrefix, limitPrefix = "short: ", "limit: "

func (m *Mesh) encodeShortage(err error) string {
	prefix := shortPrefix
	if atLimit(err) {
		prefix = limitPrefix
	}
	return prefix + shortage.Explain(m.config.Job.Rank(), err).Error()
}

func decodeShortage(objection string) (s peerShortage, ok bool) {
	if s.text, s.atLimit = strings.CutPrefix(objection, limitPrefix); s.atLimit {
		return s, true
	}
	s.text, ok = strings.CutPrefix(objection, shortPrefix)
	return s, ok
}

// passes reports whether a later attempt may get past err.
func passes(err error) bool {
	return shortage.Is(err) || errors.As(err, new(peerShortage)) || errors.Is(err, handshake.ErrAbandoned)
}

func atLimit(err error) bool {
	theirs, _ := errors.AsType[peerShortage](err)
	return theirs.atLimit || errors.Is(err, shortage.ErrLimit)
}

// noteShortage counts an attempt that this rank's own shortage has failed.
func (m *Mesh) noteShortage(err error) {
	if m.ownSpell.Fail(time.Now()) {
		err = shortage.Explain(m.config.Job.Rank(), err)
		m.config.Logger.Warn("a shortage keeps this rank from connecting; waiting for it to pass", "cause", err)
		m.config.Board.Short(err)
	}
}

func (m *Mesh) noteDelay(p *peer, cause error) {
	switch {
	case shortage.Is(cause):
		m.noteShortage(cause)
	case m.peerSpell.Fail(time.Now()):
		m.config.Logger.Warn("a rank is alive, but cannot connect yet; waiting", "peer", p.rank, "cause", cause)
	}
}

// handOver gives the board a link. The peer has its end already, so a board that cannot start
// the link is offered the same one again. Until then this rank looks like a stopped one.
func (m *Mesh) handOver(rank int, via transport.Transport, link transport.Link) {
	err := m.config.Board.Connected(rank, via, link)
	if err == nil {
		m.ownSpell.Succeed()
		return
	}
	m.work.Go(func() {
		for failures := 0; err != nil; failures++ {
			m.noteShortage(err)
			handshake.Pause(m.ctx, shortage.Backoff(failures))
			if m.ctx.Err() != nil {
				link.Close()
				return
			}
			err = m.config.Board.Connected(rank, via, link)
		}
		m.ownSpell.Succeed()
	})
}
