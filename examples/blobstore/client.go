package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/tryst/tryst/engine"
)

func visit(ctx context.Context, address string, upTo int, dies bool) (err error) {
	c, err := engine.Dial(ctx, address)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close(ctx)) }()
	if dies {
		return die(ctx, c, make([]byte, upTo))
	}
	count := 0
	for size := smallest; size <= upTo; size *= 4 {
		blob := make([]byte, size)
		_, _ = rand.Read(blob) // It never fails.
		if err := putAndGet(ctx, c, blob); err != nil {
			return fmt.Errorf("a blob of %d bytes: %w", size, err)
		}
		count++
	}
	fmt.Printf("put and got %d blobs over %s\n", count, c.Transport(server))
	return nil
}

func putAndGet(ctx context.Context, c *engine.Comm, blob []byte) error {
	var name digest
	if _, err := engine.Sendrecv(ctx, c, server, putTag, blob, server, answerTag, name[:]); err != nil {
		return err
	}
	if name != sha256.Sum256(blob) {
		return errors.New("the server has stored other bytes")
	}
	back := make([]byte, len(blob))
	status, err := engine.Sendrecv(ctx, c, server, getTag, name[:], server, engine.AnyTag, back)
	switch {
	case err != nil:
		return err
	case status.Tag == missingTag:
		return errors.New("the server no longer has it")
	case status.Count != len(blob) || !bytes.Equal(back, blob):
		return errors.New("other bytes came back")
	}
	return nil
}

// die kills the process while a put and a get are both under way, as far as a moment's wait can see to that.
func die(ctx context.Context, c *engine.Comm, blob []byte) error {
	var name digest
	if _, err := engine.Sendrecv(ctx, c, server, putTag, blob, server, answerTag, name[:]); err != nil {
		return err
	}
	if err := engine.Send(ctx, c, server, getTag, name[:]); err != nil {
		return err
	}
	time.AfterFunc(2*time.Millisecond, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
	_, err := engine.Sendrecv(ctx, c, server, putTag, blob, server, answerTag, make([]byte, len(blob)))
	if err == nil {
		<-ctx.Done()
	}
	return err
}
