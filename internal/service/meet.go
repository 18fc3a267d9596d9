package service

// After the handshake, a socket goes:
//
//	listener:  the name of its Unix socket, and the transports that it has
//	dialler:   the transport that it proposes, and the two ends of its first TCP connection
//	listener:  its objection, or an empty text
//	both:      handshake.Join
//
// The dialler begins on TCP, and takes the Unix socket to propose shared memory. A socket carries one
// proposal, since a Join that fails leaves it in no state for another.

import (
	"fmt"
	"io"
	"strings"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/handshake"
)

// socketPrefix begins the name of a listener's Unix socket, so that none can send a dialler to another program's.
const socketPrefix = "@tryst-service-"

// keyOf returns what both ends must know. A proof for a service is none for a job with the same secret.
func keyOf(s settings.Settings) (handshake.Key, error) {
	if s.Secret == "" {
		return handshake.Key{}, fmt.Errorf("%w: both ends need the same secret; set %s, or pass WithSecret", errs.ErrInvalid, settings.Secret)
	}
	return handshake.Key{Secret: []byte(s.Secret), Listener: "service"}, nil
}

type offer struct {
	socket     string // It follows socketPrefix.
	transports []string
}

func (o offer) write(w io.Writer) error {
	return writeTexts(w, o.socket, strings.Join(o.transports, ","))
}

func readOffer(r io.Reader) (o offer, err error) {
	var transports string
	err = readTexts(r, &o.socket, &transports)
	o.transports = strings.Split(transports, ",")
	return o, err
}

type proposal struct{ transport, dialler, listener string }

func (p proposal) write(w io.Writer) error { return writeTexts(w, p.transport, p.dialler, p.listener) }

func readProposal(r io.Reader) (p proposal, err error) {
	err = readTexts(r, &p.transport, &p.dialler, &p.listener)
	return p, err
}

func writeTexts(w io.Writer, texts ...string) error {
	var b []byte
	for _, text := range texts {
		b = handshake.AppendText(b, text)
	}
	_, err := w.Write(b)
	return err
}

// maxTexts bounds the bytes of an offer, a proposal or an objection.
const maxTexts = 1 << 10

func readTexts(r io.Reader, texts ...*string) (err error) {
	r = io.LimitReader(r, maxTexts)
	for _, text := range texts {
		*text, err = handshake.ReadText(r)
		if err != nil {
			return err
		}
	}
	return nil
}
