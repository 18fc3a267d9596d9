package boot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/startup/pmi"
)

// A watchedJob meets at a root, and tells the tryst run that started this rank when it has
// started and closed. A pmiJob does the same over the socket that it has anyway.
type watchedJob struct {
	Job
	client  *pmiClient
	started bool
	closing sync.Once
}

// Watched returns job, made to report to "tryst run --root" if that started this rank.
func Watched(job Job) Job {
	if _, atRoot := job.(*rootJob); !atRoot {
		return job
	}
	// A wrapper need not keep the descriptor, and may have opened something else under its number.
	var fd int
	var inode uint64
	var file unix.Stat_t
	_, err := fmt.Sscanf(os.Getenv(pmi.Watcher), pmi.WatcherFormat, &fd, &inode)
	if err != nil || unix.Fstat(fd, &file) != nil || file.Ino != inode {
		return job
	}
	client, err := newPMIClient(fd)
	if err != nil { // an earlier job of this process has it
		return job
	}
	return &watchedJob{Job: job, client: client}
}

func (j *watchedJob) Exchange(ctx context.Context, card string) error {
	if err := j.Job.Exchange(ctx, card); err != nil {
		return err
	}
	j.started = true
	j.client.sayStarted(ctx)
	return nil
}

func (j *watchedJob) Close() (err error) {
	j.closing.Do(func() {
		if j.started {
			j.client.finalize("")
		}
		err = errors.Join(j.Job.Close(), j.client.socket.Close())
	})
	return err
}
