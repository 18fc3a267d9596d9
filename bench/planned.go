package bench

import (
	"context"
	"errors"
	"time"

	"github.com/tryst/tryst/engine"
)

// Planned is a whole benchmark, and not for Measure: planned channels against Send and Recv.
const Planned Kind = "planned"

const (
	// contestTurns is how often each way is timed. Turns expose both to the same changes in the machine's speed.
	contestTurns     = 4
	mostChannelBytes = 32 << 20
)

// PlannedResults are those of Planned.
type PlannedResults struct {
	Contests []Contest `json:"contests"`
	Urgency  Urgency   `json:"urgency"`
}

// A Contest compares the two ways for one size. Times are per message.
type Contest struct {
	Size     int  `json:"size"`
	PingPong Ways `json:"ping_pong"`
	Stream   Ways `json:"stream"`
}

// Ways holds a time with Send and Recv, and with planned channels.
type Ways struct {
	Ordinary Summary `json:"ordinary"`
	Planned  Summary `json:"planned"`
}

// Ratio is the channels' median over that of Send and Recv.
func (w Ways) Ratio() float64 { return w.Planned.Median / w.Ordinary.Median }

// Planned compares planned channels with Send and Recv at each size, and then measures what a priority gains.
func (j *Job) Planned(ctx context.Context) (*PlannedResults, error) {
	sizes, results := j.options.Sizes.List(2), &PlannedResults{}
	j.progress(0, len(sizes)+1)
	for i, size := range sizes {
		contest, err := holdContest(ctx, j.comm, j.caseOf(size))
		if err != nil {
			return nil, err
		}
		results.Contests = append(results.Contests, contest)
		j.progress(i+1, len(sizes)+1)
	}
	var err error
	results.Urgency, err = measureUrgency(ctx, j.comm, j.caseOf(j.options.Sizes.Max))
	j.progress(len(sizes)+1, len(sizes)+1)
	return results, err
}

// A way carries messages to and from the other rank. Their bytes are the payload's business.
type way interface {
	send(ctx context.Context, p *payload) error
	recv(ctx context.Context, p *payload) error
	// answer is recv and then send.
	answer(ctx context.Context, p *payload) error
}

// A payload writes and checks messages, if it is told to. That is timed, as a channel's
// buffer can be written only between its calls.
type payload struct {
	rank           int
	write, check   bool
	sent, received int
}

func (p *payload) produce(message []byte) {
	if p.sent++; p.write {
		fill(message, mix(0, p.rank, p.sent), 0)
	}
}

func (p *payload) consume(message []byte) error {
	if p.received++; p.check {
		if at := firstWrongByte(message, mix(0, 1-p.rank, p.received)); at >= 0 {
			return wrongByte(at, len(message), 1-p.rank, p.rank)
		}
	}
	return nil
}

type ordinaryWay struct {
	comm    *engine.Comm
	out, in []byte
}

func (w *ordinaryWay) send(ctx context.Context, p *payload) error {
	p.produce(w.out)
	return engine.Send(ctx, w.comm, 1-p.rank, payloadTags, w.out)
}

func (w *ordinaryWay) recv(ctx context.Context, p *payload) error {
	if _, err := engine.Recv(ctx, w.comm, 1-p.rank, payloadTags, w.in); err != nil {
		return err
	}
	return p.consume(w.in)
}

func (w *ordinaryWay) answer(ctx context.Context, p *payload) error {
	if err := w.recv(ctx, p); err != nil {
		return err
	}
	return w.send(ctx, p)
}

type plannedWay struct{ out, in *engine.Channel[byte] }

// declareWay declares a channel in each direction.
func declareWay(c *engine.Comm, plan engine.Plan) *plannedWay {
	out, in := plan, plan
	out.Src, out.Dst, in.Src, in.Dst = c.Rank(), 1-c.Rank(), 1-c.Rank(), c.Rank()
	return &plannedWay{engine.NewChannel[byte](c, out), engine.NewChannel[byte](c, in)}
}

func (w *plannedWay) send(ctx context.Context, p *payload) error {
	buf, _, err := w.out.Acquire(ctx)
	if err != nil {
		return err
	}
	p.produce(buf)
	return w.out.Release(buf)
}

func (w *plannedWay) recv(ctx context.Context, p *payload) error {
	buf, _, err := w.in.Acquire(ctx)
	if err == nil {
		err = p.consume(buf)
	}
	if err != nil {
		return err
	}
	return w.in.Release(buf)
}

// answer holds both buffers at once, as a program that computes one from the other does.
func (w *plannedWay) answer(ctx context.Context, p *payload) error {
	out, _, err := w.out.Acquire(ctx)
	if err != nil {
		return err
	}
	in, _, err := w.in.Acquire(ctx)
	if err == nil {
		err = p.consume(in)
	}
	if err != nil {
		return err
	}
	p.produce(out)
	if err := w.out.Release(out); err != nil {
		return err
	}
	return w.in.Release(in)
}

func (w *plannedWay) close(ctx context.Context) error {
	return errors.Join(w.out.Close(ctx), w.in.Close(ctx))
}

// channelBuffers is the window, or fewer where that would take much memory.
func (k Case) channelBuffers() int { return min(k.Window, max(2, mostChannelBytes/k.Size)) }

// A contender is one rank's side of a Contest.
type contender struct {
	Case
	comm    *engine.Comm
	payload payload
	samples []float64
}

func holdContest(ctx context.Context, c *engine.Comm, k Case) (contest Contest, err error) {
	buffers := k.channelBuffers()
	channels := declareWay(c, engine.Plan{Len: k.Size, Buffers: buffers})
	if err := c.Commit(ctx); err != nil {
		return contest, err
	}
	defer func() { err = errors.Join(err, channels.close(ctx)) }()
	stride := max(k.stride(), minBlock)
	block := make([]byte, 2*stride)
	if k.Alloc {
		if block, err = engine.Alloc[byte](c, 2*stride); err != nil {
			return contest, err
		}
		defer func() { err = errors.Join(err, engine.Free(c, block)) }()
	}
	fill(block, 0, 0) // or every page would be the kernel's one page of zeros
	ordinary := &ordinaryWay{c, block[:k.Size], block[stride:][:k.Size]}

	m := &contender{Case: k, comm: c, payload: payload{rank: c.Rank()}}
	contest.Size, m.Kind, m.Window = k.Size, PingPong, 0
	if contest.PingPong, err = m.compare(ctx, ordinary, channels); err != nil {
		return contest, err
	}
	m.Kind, m.Window = Stream, 2*buffers // so that the buffers go round
	contest.Stream, err = m.compare(ctx, ordinary, channels)
	return contest, err
}

func (m *contender) compare(ctx context.Context, ways ...way) (Ways, error) {
	batches, samples := make([]int, len(ways)), make([][]float64, len(ways))
	for i, w := range ways {
		// Speed does not count if messages are wrong.
		m.payload.write, m.payload.check = true, true
		_, err := m.round(ctx, w, 1)
		if m.payload.write, m.payload.check = m.rewrites(), m.Validate; err == nil {
			batches[i], err = m.warmUp(ctx, m.messages(), func(ctx context.Context, n int) (time.Duration, error) { return m.round(ctx, w, n) })
		}
		if err != nil {
			return Ways{}, err
		}
	}
	for turn := range contestTurns {
		for i, w := range ways {
			if _, err := m.round(ctx, w, (batches[i]+turn)/contestTurns); err != nil {
				return Ways{}, err
			}
			samples[i] = append(samples[i], m.samples...)
		}
	}
	return Ways{Summarize(samples[0]), Summarize(samples[1])}, nil
}

// messages is how many make a batch.
func (m *contender) messages() int { return m.Batch() * m.messagesPerIteration(m.comm.Size()) }

// round replaces the samples with those of so many batches.
func (m *contender) round(ctx context.Context, w way, batches int) (time.Duration, error) {
	m.samples = make([]float64, batches)
	messages := m.messages()
	return slowest(ctx, m.comm, func() error {
		for i := range m.samples {
			start := now()
			if err := m.batch(ctx, w, messages); err != nil {
				return err
			}
			m.samples[i] = micros(now()-start) / float64(messages)
		}
		return nil
	})
}

// batch begins and ends on rank 0, whose clock counts. So a stream ends with an empty reply.
func (m *contender) batch(ctx context.Context, w way, messages int) (err error) {
	repeat := func(times int, step func(context.Context, *payload) error) {
		for ; times > 0 && err == nil; times-- {
			err = step(ctx, &m.payload)
		}
	}
	switch leader := m.payload.rank == 0; {
	case m.Kind == PingPong && leader:
		repeat(1, w.send)
		repeat(messages/2-1, w.answer)
		repeat(1, w.recv)
	case m.Kind == PingPong:
		repeat(messages/2, w.answer)
	case leader:
		if repeat(messages, w.send); err == nil {
			_, err = engine.Recv[byte](ctx, m.comm, 1, signalTags, nil)
		}
	default:
		if repeat(messages, w.recv); err == nil {
			err = engine.Send[byte](ctx, m.comm, 0, signalTags, nil)
		}
	}
	return err
}
