package core

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/rendezvous"
)

func TestALinkThatEndsWithoutGoodbyeIsExplained(t *testing.T) {
	for cause, want := range map[error]string{
		io.EOF:             "its process ended without Close",
		syscall.ECONNRESET: "its process ended without Close",
		syscall.EPIPE:      "its process ended without Close",
		errs.ErrMalformed:  "link: it sent a malformed record",
	} {
		s := newScript(t, rendezvous.Hybrid)
		s.do(func() { s.receiver.Down(cause) })
		err := s.world.Send(t.Context(), 1, 0, bytesOf(long), Caller{})
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, io.EOF) {
			t.Errorf("after %v: got %v, want %q and no io.EOF", cause, err, want)
		}
	}
}
