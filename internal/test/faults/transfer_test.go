package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/tryst/tryst/engine"
)

func init() { register(transfer{}, cancel{}) }

// A transfer is one side's part in a message whose order of arrival is fixed: the early
// side starts a request and gives a cue, and the other then makes a blocking call.
type transfer struct {
	Peer, Size         int
	Sends, Early       bool
	Synchronous, Alloc bool
	Missing            int // bytes by which the receive buffer is too short
}

const (
	cueTag    = 2
	guardSize = 4096
	blank     = 0xA5
)

// opposite is the part of the peer of rank.
func (o transfer) opposite(rank int) transfer {
	o.Peer, o.Sends, o.Early = rank, !o.Sends, !o.Early
	return o
}

func (o transfer) start(r, peer *rank) (mine, theirs *call) {
	o.Peer = peer.number
	return r.start(o), peer.start(o.opposite(r.number))
}

// cancel ends the context of the rank's transfer, which then tries again if it was cancelled.
type cancel struct{}

const cancelWon = "the cancel won"

func (cancel) run(_ context.Context, p *process) error {
	(*p.cancel.Load())()
	return nil
}

func (o transfer) run(ctx context.Context, p *process) error {
	c := p.world
	cancellable, cancel := context.WithCancel(ctx)
	defer cancel()
	p.cancel.Store(&cancel)
	// Neither side goes on before the other can be cancelled.
	if err := o.meet(ctx, c); err != nil {
		return err
	}
	memory, err := o.attempt(cancellable, c, true)
	if errors.Is(err, engine.ErrCanceled) {
		slog.Info(cancelWon)
		if o.Sends {
			fill(memory) // which spoils the message, if it travels after all
		}
		if _, err = o.attempt(ctx, c, false); err == nil && !isBlank(memory) {
			err = errors.New("the buffer of a cancelled call was written to")
		}
	}
	if err != nil {
		return err
	}
	// A sender may have steps left after its call has ended.
	if err := o.meet(ctx, c); err != nil {
		return err
	}
	if status, found, _ := engine.Iprobe[byte](c, o.Peer, 0); found {
		return fmt.Errorf("a message came twice: %+v", status)
	}
	return nil
}

func (o transfer) meet(ctx context.Context, c *engine.Comm) error {
	_, err := engine.Sendrecv[byte](ctx, c, o.Peer, cueTag, nil, o.Peer, cueTag, nil)
	return err
}

// attempt returns its buffer, with the guards around it.
func (o transfer) attempt(ctx context.Context, c *engine.Comm, cued bool) (memory []byte, err error) {
	size := o.Size
	if !o.Sends {
		size -= o.Missing
	}
	if !o.Alloc {
		memory = make([]byte, size+2*guardSize)
	} else if memory, err = engine.Alloc[byte](c, size+2*guardSize); err != nil {
		return nil, err
	}
	fill(memory)
	buf := memory[guardSize:][:size]
	if o.Sends {
		copy(buf, message(c.Rank(), size))
	}

	var status engine.Status
	switch {
	case !cued:
		status, err = o.block(ctx, c, buf)
	case o.Early:
		status, err = o.lead(ctx, c, buf)
	default:
		if _, err = engine.Recv[byte](context.WithoutCancel(ctx), c, o.Peer, cueTag, nil); err == nil {
			status, err = o.block(ctx, c, buf)
		}
	}
	switch {
	case !isBlank(memory[:guardSize]) || !isBlank(memory[guardSize+size:]):
		return nil, errors.New("the bytes beside the buffer were written to")
	case o.Sends || err != nil && !errors.Is(err, engine.ErrTruncated):
		return memory, err
	case (err != nil) != (o.Missing > 0):
		return nil, fmt.Errorf("with %d bytes missing, the error is %q", o.Missing, fmt.Sprint(err))
	}
	status.Count -= o.Missing
	return memory, verify(buf, status, o.Peer)
}

func (o transfer) lead(ctx context.Context, c *engine.Comm, buf []byte) (engine.Status, error) {
	var r engine.Request
	switch {
	case !o.Sends:
		r = engine.Irecv(c, o.Peer, 0, buf)
	case o.Synchronous:
		r = engine.Issend(c, o.Peer, 0, buf)
	default:
		r = engine.Isend(c, o.Peer, 0, buf)
	}
	defer context.AfterFunc(ctx, r.Cancel)()
	ctx = context.WithoutCancel(ctx)
	cueErr := engine.Send[byte](ctx, c, o.Peer, cueTag, nil)
	status, err := r.Wait(ctx)
	return status, errors.Join(err, cueErr)
}

func (o transfer) block(ctx context.Context, c *engine.Comm, buf []byte) (engine.Status, error) {
	switch {
	case !o.Sends:
		return engine.Recv(ctx, c, o.Peer, 0, buf)
	case o.Synchronous:
		return engine.Status{}, engine.Ssend(ctx, c, o.Peer, 0, buf)
	}
	return engine.Status{}, engine.Send(ctx, c, o.Peer, 0, buf)
}

func fill(memory []byte) { copy(memory, bytes.Repeat([]byte{blank}, len(memory))) }

func isBlank(memory []byte) bool { return bytes.Count(memory, []byte{blank}) == len(memory) }
