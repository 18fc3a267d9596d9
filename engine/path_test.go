package engine_test

import (
	"context"
	"sync"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/startup/boot"
)

// These benchmarks play both ranks from one goroutine. No cache line changes
// cores, so they show what the code on a message's path costs by itself.

func pair(b *testing.B) (sender, receiver *engine.Comm) {
	var worlds [2]*engine.Comm
	var starting sync.WaitGroup
	for rank, job := range boot.InProcess(len(worlds)) {
		starting.Go(func() {
			var err error
			if worlds[rank], err = engine.Init(boot.WithJob(b.Context(), job), engine.WithTransport("shm")); err != nil {
				b.Error(err)
			}
			b.Cleanup(func() { _ = worlds[rank].Close(context.Background()) })
		})
	}
	if starting.Wait(); b.Failed() {
		b.FailNow()
	}
	b.ReportAllocs()
	return worlds[0], worlds[1]
}

func BenchmarkSendRecv(b *testing.B) {
	sender, receiver := pair(b)
	ctx, buf := context.Background(), make([]byte, 8)
	for b.Loop() {
		if err := engine.Send(ctx, sender, 1, 0, buf); err != nil {
			b.Fatal(err)
		}
		if _, err := engine.Recv(ctx, receiver, 0, 0, buf); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkWindowOf64(b *testing.B) {
	sender, receiver := pair(b)
	ctx, out, in := context.Background(), make([]byte, 8), make([][8]byte, 64)
	sends, recvs := make([]engine.Request, 64), make([]engine.Request, 64)
	for b.Loop() {
		for i := range sends {
			recvs[i] = engine.Irecv(receiver, 0, 0, in[i][:])
			sends[i] = engine.Isend(sender, 1, 0, out)
		}
		if err := engine.WaitAll(ctx, sends...); err != nil {
			b.Fatal(err)
		}
		if err := engine.WaitAll(ctx, recvs...); err != nil {
			b.Fatal(err)
		}
	}
}
