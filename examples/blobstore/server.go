package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	"github.com/tryst/tryst/engine"
)

// capacity is the bytes that the server keeps. Past it, the oldest blobs go.
const capacity = 1 << 30

type digest = [sha256.Size]byte

func serve(ctx context.Context, address string) error {
	listener, err := engine.Listen(ctx, address)
	if err != nil {
		return err
	}
	defer listener.Close()
	fmt.Println("listening on", listener.Addr())

	blobs := &store{blobs: map[digest][]byte{}}
	var handlers sync.WaitGroup
	defer handlers.Wait()
	for number := 1; ; number++ {
		c, err := listener.Accept(ctx)
		if err != nil {
			return nil //nolint:nilerr // Only the end of ctx can cause that.
		}
		handlers.Go(func() {
			defer c.Close(ctx)
			// Cancelling a long receive takes the client's answer, which one that is stopped does not give. Close does not.
			defer context.AfterFunc(ctx, func() { _ = c.Close(ctx) })()
			var err error
			for err == nil {
				err = blobs.answer(ctx, c)
			}
			if gone, ok := errors.AsType[*engine.PeerError](err); ok && gone.Exited {
				fmt.Printf("client %d has left\n", number)
			} else {
				fmt.Printf("client %d is dropped: %v\n", number, err)
			}
		})
	}
}

type store struct {
	mu    sync.Mutex
	blobs map[digest][]byte // A blob never changes, so any number of sends may read it.
	order []digest
	bytes int
}

// answer serves one request.
func (s *store) answer(ctx context.Context, c *engine.Comm) error {
	// The limit keeps a client from choosing how much memory the server takes.
	request, status, err := engine.RecvGrow[byte](ctx, c, client, engine.AnyTag, nil, largest)
	switch {
	case err != nil:
		return err
	case status.Tag == putTag:
		name := s.put(request)
		return engine.Send(ctx, c, client, answerTag, name[:])
	case status.Tag != getTag || len(request) != sha256.Size:
		return fmt.Errorf("%d bytes with tag %d are no request", len(request), status.Tag)
	}
	if blob, found := s.get(digest(request)); found {
		return engine.Send(ctx, c, client, answerTag, blob)
	}
	return engine.Send[byte](ctx, c, client, missingTag, nil)
}

func (s *store) put(blob []byte) digest {
	name := sha256.Sum256(blob)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, found := s.blobs[name]; !found {
		s.blobs[name], s.order, s.bytes = blob, append(s.order, name), s.bytes+max(len(blob), smallest)
	}
	for s.bytes > capacity {
		s.bytes -= max(len(s.blobs[s.order[0]]), smallest)
		delete(s.blobs, s.order[0])
		s.order = s.order[1:]
	}
	return name
}

func (s *store) get(name digest) (blob []byte, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	blob, found = s.blobs[name]
	return blob, found
}
