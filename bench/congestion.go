package bench

import (
	"context"
	"errors"

	"github.com/tryst/tryst/engine"
)

// A Congestion has the round trips of rank 0 and its partner for one size, while the other ranks
// sleep and while they stream in pairs.
type Congestion struct {
	Quiet  Tail `json:"quiet"`
	Loaded Tail `json:"loaded"`
	// Load is the total MB/s of the other pairs.
	Load float64 `json:"load_mb_per_s"`
}

// stopTag is that of the message with which rank 0 has rank 1 end the load.
const stopTag = payloadTags + MaxGoroutines

// Congestion measures round trips at each size, without a load and with one.
func (j *Job) Congestion(ctx context.Context) (rows []Congestion, err error) {
	c, sizes := j.comm, j.options.Sizes.List(2)
	color := min(c.Rank()%(c.Size()/2), 1)
	group, err := c.Split(ctx, color, 0) // Both groups keep the pairs that c has.
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, group.Close(ctx)) }()

	j.progress(0, len(sizes))
	for i, size := range sizes {
		var row Congestion
		load := []float64{0}
		if color == 0 {
			row, err = j.suffer(ctx, group, j.caseOf(size))
		} else {
			load[0], err = j.congest(ctx, group)
		}
		if err == nil {
			err = engine.Allreduce(ctx, c, load, engine.Max)
		}
		if err != nil {
			return nil, err
		}
		row.Load = load[0]
		rows = append(rows, row)
		j.progress(i+1, len(sizes))
	}
	return rows, nil
}

// suffer is the part of the pair that is measured. It meets congest at two barriers: one that
// ends the quiet, and one at which the load is under way.
func (j *Job) suffer(ctx context.Context, pair *engine.Comm, k Case) (row Congestion, err error) {
	if row.Quiet, err = measureTail(ctx, pair, k); err != nil {
		return row, err
	}
	for range 2 {
		if err := j.comm.Barrier(ctx); err != nil {
			return row, err
		}
	}
	if row.Loaded, err = measureTail(ctx, pair, k); err != nil || pair.Rank() != 0 {
		return row, err
	}
	return row, engine.Send[byte](ctx, j.comm, 1, stopTag, nil)
}

// congest streams until rank 0 has its figures, and returns the MB/s of all the pairs that do so.
func (j *Job) congest(ctx context.Context, group *engine.Comm) (bandwidth float64, err error) {
	if err := j.comm.Barrier(ctx); err != nil {
		return 0, err
	}
	k := j.caseOf(j.options.LoadSize)
	k.Kind, k.Iterations = BiStream, Automatic
	t, err := newTeam(ctx, group, k)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, t.free()) }()
	if err := j.comm.Barrier(ctx); err != nil {
		return 0, err
	}

	start, batches := now(), 0
	for stop := []uint8{0}; stop[0] == 0; batches++ {
		t[0].reserve(1)
		if err := t.run(ctx, 1); err != nil {
			return 0, err
		}
		if group.Rank() == 0 {
			_, told, err := engine.Iprobe[byte](j.comm, 0, stopTag)
			if told {
				stop[0] = 1
				_, err = engine.Recv[byte](ctx, j.comm, 0, stopTag, nil)
			}
			if err != nil {
				return 0, err
			}
		}
		if err := engine.Bcast(ctx, group, 0, stop); err != nil {
			return 0, err
		}
	}
	messages := batches * t[0].messagesPerBatch * (group.Size() / 2)
	return float64(messages) * float64(k.Size) / micros(now()-start), t[0].check()
}
