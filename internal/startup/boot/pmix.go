package boot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/pmix"
)

const cardKey = "tryst-card"

// A pmixJob keeps cards with the launcher's PMIx servers.
type pmixJob struct {
	member
	client    *pmix.Client
	exchanged bool
	closing   sync.Once
}

func joinPMIx(ctx context.Context, w way) (Job, error) {
	client, err := pmix.Connect(ctx, LauncherProcess())
	if errors.Is(err, pmix.ErrJoined) {
		return nil, fmt.Errorf("%w; %s", err, toRunAlone)
	} else if err != nil {
		return nil, w.withoutPMIx(err)
	}
	size := client.Size
	if size < 1 || size > settings.MaxSize || client.Rank >= size {
		return nil, fmt.Errorf("PMIx makes this rank %d of %d, but a job has 1 to %d ranks", client.Rank, size, settings.MaxSize)
	}
	j := &pmixJob{member: member{rank: client.Rank, size: size, oneHost: client.LocalSize == size}, client: client}
	if j.rank == 0 {
		if err := client.Publish(ctx, secretKey, rand.Text()); err != nil {
			return nil, err
		}
	}
	if err := j.fence(ctx); err != nil {
		return nil, err
	}
	secret, err := client.Get(ctx, 0, secretKey)
	if err == nil && secret == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("fetching the job's secret from rank 0: %w", err)
	}
	j.secret = []byte(secret)
	return j, nil
}

// withoutPMIx adds to the reason why PMIx cannot be used what else would start the job.
func (w way) withoutPMIx(reason error) error {
	return fmt.Errorf("%s started this process with PMIx, but %w; or else %s", w.launcher.name, reason, askFor(w.missing()))
}

func (j *pmixJob) fence(ctx context.Context) error {
	if err := j.client.Fence(ctx); err != nil {
		return fmt.Errorf("waiting for the other ranks: %w", err)
	}
	return nil
}

func (j *pmixJob) Exchange(ctx context.Context, card string) error {
	if err := checkCard(card); err != nil {
		return err
	}
	// The library takes an empty text for no value, so each begins with a letter.
	if err := j.client.Publish(ctx, cardKey, "c"+card); err != nil {
		return err
	}
	err := j.fence(ctx)
	j.exchanged = err == nil
	return err
}

func (j *pmixJob) Card(ctx context.Context, rank int) (string, error) {
	value, err := j.client.Get(ctx, rank, cardKey)
	if err != nil {
		return "", err
	}
	if value == "" {
		return cardAt(nil, rank)
	}
	return value[1:], checkCard(value[1:])
}

// Close finalizes, without which the launcher ends the whole job. That is what a rank
// that did not finish starting needs, since the others would wait for it.
func (j *pmixJob) Close() error {
	j.closing.Do(func() {
		if j.exchanged {
			ctx, cancel := context.WithTimeout(context.Background(), finalizeTimeout)
			defer cancel()
			_ = j.client.Finalize(ctx) // A launcher that is stopped or gone takes nothing from the work done.
		}
	})
	return nil
}
