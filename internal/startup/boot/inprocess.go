package boot

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
)

// InProcess returns the ranks of a job that lives in this process.
func InProcess(n int) []Job {
	shared := &meeting{cards: make([]string, n), absent: n, over: make(chan struct{})}
	secret := []byte(rand.Text())
	jobs := make([]Job, n)
	for rank := range jobs {
		jobs[rank] = &localJob{member: member{rank: rank, size: n, secret: secret, oneHost: true}, meeting: shared}
	}
	return jobs
}

type meeting struct {
	over chan struct{} // closed when all have arrived, or one never will

	mu     sync.Mutex
	cards  []string
	absent int
	err    error
}

type localJob struct {
	member
	*meeting
	arrived bool // guarded by mu
}

func (j *localJob) Exchange(ctx context.Context, card string) error {
	if err := checkCard(card); err != nil {
		return err
	}
	j.arrive(card)
	select {
	case <-j.over:
		return j.err
	case <-ctx.Done():
		return fmt.Errorf("waiting for the other ranks: %w", ctx.Err())
	}
}

func (j *localJob) arrive(card string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.arrived || j.err != nil {
		return
	}
	j.arrived = true
	j.cards[j.rank] = card
	if j.absent--; j.absent == 0 {
		close(j.over)
	}
}

func (j *localJob) Card(_ context.Context, rank int) (string, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return cardAt(j.cards, rank)
}

func (j *localJob) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.arrived && j.err == nil {
		j.err = leftEarly(j.rank)
		close(j.over)
	}
	return nil
}
