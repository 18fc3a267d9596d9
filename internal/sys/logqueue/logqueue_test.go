package logqueue

import (
	"context"
	"log/slog"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

// A pipe is a handler that blocks until its message is read.
type pipe struct {
	slog.Handler
	messages chan string
}

func (pipe) Enabled(context.Context, slog.Level) bool { return true }

func (p pipe) Handle(_ context.Context, r slog.Record) error {
	p.messages <- r.Message
	return nil
}

func TestBlockedHandlerCostsOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := pipe{messages: make(chan string)}, time.Now()
		log := slog.New(New(p))
		for i := range maxQueued + 10 {
			log.Warn(strconv.Itoa(i))
		}
		if took := time.Since(start); took != patience {
			t.Errorf("logging took %v", took)
		}
		for i := range maxQueued {
			if got := <-p.messages; got != strconv.Itoa(i) {
				t.Fatalf("record %s came in place of %d", got, i)
			}
		}
	})
}

func TestRecordIsHandledBeforeTheCallReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipe{messages: make(chan string, 1)}
		slog.New(New(p)).Warn("a warning")
		if len(p.messages) != 1 {
			t.Error("the call has returned first")
		}
	})
}
