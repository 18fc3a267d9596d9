package faults

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/rendezvous"
)

func init() { register(force{}, giant{}, alternate{}) }

var protocols = rendezvous.Forceable()[1:]

// force changes the protocol setting of a running rank, as the benchmarks do.
type force struct{ Protocol rendezvous.Protocol }

func (o force) run(_ context.Context, p *process) error {
	(*core.Comm)(p.world).ForceProtocol(o.Protocol)
	return nil
}

const twoGiB = 2 << 30

// A giant goes from rank 0 to rank 1, whose receive is early. It is zeros, which cost
// the sender no memory, but for a mark every few megabytes.
type giant struct {
	Size int
	Mark byte
}

func (o giant) run(ctx context.Context, p *process) (err error) {
	const stride = 4<<20 - 3
	if p.giant == nil {
		if p.giant, err = unix.Mmap(-1, 0, twoGiB+guardSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err != nil {
			return err
		}
		if p.world.Rank() == 1 {
			_ = unix.Madvise(p.giant, unix.MADV_HUGEPAGE) // only saves time
		}
	}
	marks := []int{twoGiB - 2, twoGiB - 1, twoGiB}[:o.Size-twoGiB+2]
	for at := 0; at < twoGiB-2; at += stride {
		marks = append(marks, at)
	}
	buf := p.giant[:o.Size]
	if p.world.Rank() == 0 {
		for i, at := range marks {
			buf[at] = o.Mark + byte(i%7)
		}
		if _, err := engine.Recv[byte](ctx, p.world, 1, cueTag, nil); err != nil {
			return err
		}
		return engine.Send(ctx, p.world, 1, 0, buf)
	}

	// Every page is spoilt first, so that one which is left out shows.
	for at := 0; at < o.Size; at += 4096 {
		buf[at] = blank
	}
	fill(p.giant[o.Size:])
	status, err := transfer{Peer: 0}.lead(ctx, p.world, p.giant)
	if err != nil {
		return err
	}
	for i, at := range marks {
		if buf[at] != o.Mark+byte(i%7) {
			return fmt.Errorf("byte %d is %d", at, buf[at])
		}
	}
	if zeros := bytes.Count(buf, []byte{0}); status.Count != o.Size || zeros != o.Size-len(marks) || !isBlank(p.giant[o.Size:]) {
		return fmt.Errorf("%d bytes came, %d of them zero, or the ones after them were written to", status.Count, zeros)
	}
	return nil
}

// The kernel copies less than 2 GiB in one call. By default each protocol gets one of the
// sizes, and TCP, where all protocols relay alike, one protocol.
func TestMessagesAroundTwoGiB(t *testing.T) {
	skipIfBrief(t)
	for _, transport := range []string{"shm", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			j := localJob(t, 2, "TRYST_TRANSPORT="+transport).join()
			mark := byte(0)
			for i, protocol := range protocols {
				for _, size := range []int{twoGiB + 1, twoGiB - 1, twoGiB} {
					if !*all && (size != twoGiB+1-i%2*2 || transport == "tcp" && i > 0) {
						continue
					}
					ran := protocol.String()
					if protocol == rendezvous.Hybrid { // past the staging limit
						ran = rendezvous.SenderGet.String()
					}
					before := succeed(j.each(force{protocol})...)[0].Stats.Messages[ran]
					mark++
					if after := succeed(j.each(giant{size, mark})...)[0].Stats.Messages; after[ran] != before+1 {
						t.Errorf("under %v, the counts became %v", protocol, after)
					}
				}
			}
			j.finish()
		})
	}
}

// alternate has rank 0 send tiny and huge messages by turns on one tag, a few at a time, while
// both ranks change their protocol setting at every call and the receiver mixes in wildcards.
type alternate struct{ Batches, Huge int }

func (o alternate) run(ctx context.Context, p *process) error {
	const batch = 4
	c, random := p.world, rand.New(rand.NewPCG(1, uint64(p.world.Rank())))
	whole := message(0, o.Huge+o.Batches*batch)
	buffers := make([]byte, batch*o.Huge)
	for first := 0; first < o.Batches*batch; first += batch {
		want := func(i int) []byte { return whole[first+i:][:[]int{o.Huge, 8}[i%2]] }
		receiverIsEarly := first/batch%2 == 1
		if receiverIsEarly == (c.Rank() == 0) {
			if _, err := engine.Recv[byte](ctx, c, 1-c.Rank(), cueTag, nil); err != nil {
				return err
			}
		}
		var requests [batch]engine.Request
		for i := range requests {
			(*core.Comm)(c).ForceProtocol(rendezvous.Forceable()[random.IntN(len(rendezvous.Forceable()))])
			if c.Rank() == 0 {
				requests[i] = engine.Isend(c, 1, 0, want(i))
			} else {
				source, tag := []int{0, 0, engine.AnySource}[random.IntN(3)], []int{0, 0, engine.AnyTag}[random.IntN(3)]
				requests[i] = engine.Irecv(c, source, tag, buffers[i*o.Huge:][:o.Huge])
			}
		}
		if receiverIsEarly == (c.Rank() == 1) {
			if err := engine.Send[byte](ctx, c, 1-c.Rank(), cueTag, nil); err != nil {
				return err
			}
		}
		for i, r := range requests {
			status, err := r.Wait(ctx)
			if err != nil {
				return err
			}
			if c.Rank() == 1 && !bytes.Equal(buffers[i*o.Huge:][:status.Count], want(i)) {
				return fmt.Errorf("receive %d got another message, of %d bytes", first+i, status.Count)
			}
		}
	}
	return nil
}

func TestOrderHoldsWhileProtocolsSwitch(t *testing.T) {
	o := alternate{Batches: 20, Huge: 8 << 20}
	if brief() {
		o.Huge = 128 << 10
	}
	for _, transport := range some("shm", "tcp") {
		t.Run(transport, func(t *testing.T) {
			j := localJob(t, 2, "TRYST_TRANSPORT="+transport).join()
			ran := succeed(j.each(o)...)[0].Stats.Messages
			if t.Log(ran); len(ran) < len(protocols) {
				t.Error("too few protocols ran")
			}
			j.finish()
		})
	}
}
