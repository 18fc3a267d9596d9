package faults

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tryst/tryst/engine"
)

func init() { register(flood{}, drain{}) }

const floodSize = 8 << 10

// flood starts all of its sends at once, each tagged with its number, and says when it has.
type flood struct{ To, Count int }

const flooding = "the flood has begun"

func (o flood) run(ctx context.Context, p *process) error {
	out := message(p.world.Rank(), floodSize)
	requests := make([]engine.Request, o.Count)
	for tag := range requests {
		requests[tag] = engine.Isend(p.world, o.To, tag, out)
	}
	fmt.Fprintln(os.Stderr, flooding)
	for _, r := range requests {
		if _, err := r.Wait(ctx); err != nil {
			return err
		}
	}
	return recv{o.To, 0}.run(ctx, p)
}

// drain receives a flood, the last message first.
type drain struct{ From, Count int }

func (o drain) run(ctx context.Context, p *process) error {
	in := make([]byte, floodSize)
	for i := range o.Count {
		asked, want := engine.AnyTag, i-1
		if i == 0 {
			asked, want = o.Count-1, o.Count-1
		}
		clear(in)
		status, err := engine.Recv(ctx, p.world, o.From, asked, in)
		if err == nil && status.Tag != want {
			err = fmt.Errorf("message %d came in place of %d", status.Tag, want)
		}
		if err == nil && (i < 2 || i%100 == 0) {
			err = verify(in, status, o.From)
		}
		if err != nil {
			return err
		}
	}
	return send{o.From, 0}.run(ctx, p)
}

func (r *rank) awaitSaying(text string) {
	r.t.Helper()
	eventually(r.t, "a rank says: "+text, func() bool { return strings.Contains(r.stderr.String(), text) })
}

// peakMemory is the most bytes that the rank has had resident.
func (r *rank) peakMemory() (bytes int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.cmd.Process.Pid))
	ok(r.t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &bytes)
	ok(r.t, err)
	return bytes << 10
}

// Neither side may hold the flood: not the senders while nothing leaves, nor the receiver once it all comes.
func TestStoppedReceiverIsFlooded(t *testing.T) {
	count := 50_000
	if brief() {
		count = 3000 // still past the credit
	}
	for _, transport := range some("shm", "tcp") {
		t.Run(transport, func(t *testing.T) {
			// Garbage would make the peak depend on how late a busy machine runs the collector.
			j := localJob(t, 3, "TRYST_TRANSPORT="+transport, "GOGC=40").join()
			receiver, senders := j.ranks[0], j.ranks[1:]
			suspend(receiver)
			var calls []*call
			for _, s := range senders {
				calls = append(calls, s.start(flood{receiver.number, count}))
				s.awaitSaying(flooding)
			}
			resume(receiver)
			for _, s := range senders {
				receiver.do(drain{s.number, count})
			}
			succeed(calls...)
			for _, r := range j.ranks {
				peak, flood := r.peakMemory(), count*floodSize
				if t.Logf("rank %d: %d MiB, for floods of %d MiB", r.number, peak>>20, flood>>20); !brief() && peak > flood*3/4 {
					t.Error("that is too much")
				}
			}
			j.finish()
		})
	}
}
