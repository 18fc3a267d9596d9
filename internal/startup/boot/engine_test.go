package boot_test

import (
	"context"
	"math/bits"
	"sync"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/startup/boot"
)

// A watchedJob counts how often each card is fetched.
type watchedJob struct {
	boot.Job
	mu      sync.Mutex
	fetches map[int]int
}

func (j *watchedJob) Card(ctx context.Context, rank int) (string, error) {
	j.mu.Lock()
	j.fetches[rank]++
	j.mu.Unlock()
	return j.Job.Card(ctx, rank)
}

func (j *watchedJob) fetched(rank int) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.fetches[rank]
}

func TestCardsAreFetchedOnFirstUse(t *testing.T) {
	const size, from, to = 32, 1, 12
	jobs, worlds := make([]*watchedJob, size), make([]*engine.Comm, size)
	var ranks sync.WaitGroup
	for rank, job := range boot.InProcess(size) {
		jobs[rank] = &watchedJob{Job: job, fetches: map[int]int{}}
		ranks.Go(func() {
			var err error
			if worlds[rank], err = engine.Init(boot.WithJob(t.Context(), jobs[rank])); err == nil {
				err = worlds[rank].Barrier(t.Context())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	ranks.Wait()
	defer func() {
		for _, world := range worlds {
			ranks.Go(func() { _ = world.Close(t.Context()) })
		}
		ranks.Wait()
	}()

	for rank, job := range jobs {
		for other := range size {
			// Ranks a power of two apart watch each other, and rank 0's card names the job.
			most := 0
			if bits.OnesCount(uint(other-rank)%size) == 1 || bits.OnesCount(uint(rank-other)%size) == 1 {
				most++
			}
			if other == 0 {
				most++
			}
			if n := job.fetched(other); n > most {
				t.Errorf("to start, rank %d fetched the card of rank %d %d times", rank, other, n)
			}
		}
	}
	for range 3 {
		request := engine.Irecv(worlds[to], engine.AnySource, 0, []byte{})
		if err := engine.Ssend(t.Context(), worlds[from], to, 0, []byte{}); err != nil {
			t.Fatal(err)
		}
		if _, err := request.Wait(t.Context()); err != nil || jobs[from].fetched(to) != 1 {
			t.Fatalf("the receiver's card was fetched %d times: %v", jobs[from].fetched(to), err)
		}
	}
}
