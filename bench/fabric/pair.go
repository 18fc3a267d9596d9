package fabric

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/startup/boot"
)

// testPorts measures a link between two ports. An engine keeps the ports that it started with, so
// the two ranks start a second one each, as a job of their own. If the link is broken, only that
// job fails, and the tournament goes on.
func testPorts(ctx context.Context, pair *engine.Comm, ownPort string, oneHost bool, o bench.Options) (link Link, err error) {
	link.Transport = "rdma"
	secret, err := bench.Share(ctx, pair, rand.Text())
	if err != nil {
		return link, err
	}
	job := &pairJob{pair: pair, secret: secret, oneHost: oneHost}
	world, err := engine.Init(boot.WithJob(ctx, job), engine.WithTransport(link.Transport), engine.WithRDMADevices(ownPort))
	if err != nil {
		return link, err
	}
	defer func() { err = errors.Join(err, world.Close(ctx)) }()
	measured, err := testLink(ctx, world, o)
	link.Latency, link.Bandwidth = measured.Latency, measured.Bandwidth
	return link, err
}

// A pairJob is a boot.Job of two ranks, whose cards travel through the job that they are already in.
type pairJob struct {
	pair    *engine.Comm
	secret  string
	oneHost bool
	cards   []string
}

func (j *pairJob) Rank() int      { return j.pair.Rank() }
func (j *pairJob) Size() int      { return j.pair.Size() }
func (j *pairJob) Secret() []byte { return []byte(j.secret) }
func (j *pairJob) OneHost() bool  { return j.oneHost }
func (j *pairJob) Close() error   { return nil }

func (j *pairJob) Exchange(ctx context.Context, card string) (err error) {
	j.cards, err = bench.Gather(ctx, j.pair, card)
	return err
}

func (j *pairJob) Card(_ context.Context, rank int) (string, error) {
	if rank < 0 || rank >= len(j.cards) {
		return "", fmt.Errorf("%w: rank %d has no card", engine.ErrInvalid, rank)
	}
	return j.cards[rank], nil
}
