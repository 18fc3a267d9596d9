package bench

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tryst/tryst/internal/tool/force"
	"github.com/tryst/tryst/rendezvous"
)

const (
	// messagesPerTurn is how many timed messages a protocol sends before the next one has its turn.
	messagesPerTurn = 6
	// SettleLimit is how many messages auto is watched for after a change of pattern.
	SettleLimit = 64
	// SettleRun is how many messages in a row, but for one, use auto's lasting choices once it has settled.
	SettleRun = 8
)

// A Cell compares the protocols for one pattern and size.
type Cell struct {
	Pattern string  `json:"pattern"`
	Size    int     `json:"size"`
	Auto    Trial   `json:"auto"`
	Forced  []Trial `json:"forced"`
	Best    string  `json:"best"` // the forced protocol with the least median total
	// Distance is by how many percent auto's median total is above the best one's.
	Distance float64 `json:"auto_over_best_percent"`
	// Settle is how many messages auto sent after the previous pattern before it
	// kept to its choice for this one. SettleLimit means that many or more.
	Settle int `json:"settle_messages"`
}

// A Trial is the time inside calls, per message, under one protocol setting.
type Trial struct {
	Setting string  `json:"setting"`
	Send    Summary `json:"send"`
	Recv    Summary `json:"recv"`
	Total   Summary `json:"total"`
	Path
}

// BestTrial returns the forced trial with the least median total.
func (c Cell) BestTrial() Trial {
	return slices.MinFunc(c.Forced, func(a, b Trial) int { return cmp.Compare(a.Total.Median, b.Total.Median) })
}

// AutoIsClose reports whether auto is within 10%, or 1 µs, of the best forced protocol.
func (c Cell) AutoIsClose() bool {
	best := c.BestTrial().Total.Median
	return c.Auto.Total.Median <= max(1.1*best, best+1)
}

// Scenarios compares the protocols for each size and pattern.
func (j *Job) Scenarios(ctx context.Context) (cells []Cell, err error) {
	defer force.Protocol(j.comm, rendezvous.Auto)
	sizes := j.options.Sizes.List(4)
	total := len(sizes) * len(patterns)
	j.progress(0, total)
	for _, size := range sizes {
		t, err := newTeam(ctx, j.comm, j.caseOf(size))
		if err != nil {
			return nil, err
		}
		err = grid{t, t[0]}.eachPattern(ctx, func(cell Cell) {
			cells = append(cells, cell)
			j.progress(len(cells), total)
		})
		if err = errors.Join(err, t.free()); err != nil {
			return nil, err
		}
	}
	return cells, nil
}

// A grid measures the cells of one size.
type grid struct {
	team team
	lane *lane // the team's only one
}

func (g grid) eachPattern(ctx context.Context, add func(Cell)) error {
	// The first pattern needs one to settle from, like the others.
	g.lane.Pattern = patterns[len(patterns)-1]
	if _, err := g.watchAuto(ctx); err != nil {
		return err
	}
	for _, g.lane.Pattern = range patterns {
		choices, err := g.watchAuto(ctx)
		if err != nil {
			return err
		}
		trials, err := g.takeTurns(ctx)
		if err != nil {
			return err
		}
		cell := Cell{Pattern: g.lane.Pattern.Name, Size: g.lane.Size, Auto: trials[0], Forced: trials[1:]}
		best := cell.BestTrial()
		cell.Best = best.Setting
		cell.Distance = 100 * (cell.Auto.Total.Median/best.Total.Median - 1)
		cell.Settle = settled(choices, cell.Auto.Protocols)
		add(cell)
	}
	return g.lane.check()
}

// use switches both ranks to p. Each setting has a tag of its own, so that what
// the selector notes per tag under auto comes from auto's messages alone.
func (g grid) use(ctx context.Context, p rendezvous.Protocol) error {
	if err := g.lane.comm.Barrier(ctx); err != nil {
		return err
	}
	force.Protocol(g.lane.comm, p)
	g.lane.tag = payloadTags + int(p)
	return g.lane.comm.Barrier(ctx)
}

// watchAuto returns the protocols of auto's next messages, which only the sender knows.
func (g grid) watchAuto(ctx context.Context) ([]string, error) {
	if err := g.use(ctx, rendezvous.Auto); err != nil {
		return nil, err
	}
	g.lane.reserve(SettleLimit)
	choices := make([]string, SettleLimit)
	for i := range choices {
		before := g.team.path()
		if err := g.lane.run(ctx, 1); err != nil {
			return nil, err
		}
		choices[i] = g.team.path().since(before).Protocol()
	}
	return choices, nil
}

// takeTurns returns a trial for each setting, auto's first. Short turns expose
// all of them to the same changes in the machine's speed.
func (g grid) takeTurns(ctx context.Context) ([]Trial, error) {
	settings := rendezvous.Forceable()
	own := make([]Measurement, len(settings))
	for turn := range ceilDiv(g.lane.Iterations, messagesPerTurn) {
		messages := min(messagesPerTurn, g.lane.Iterations-turn*messagesPerTurn)
		for i := range settings {
			next := (i + turn) % len(settings)
			if err := g.turn(ctx, settings[next], messages, &own[next]); err != nil {
				return nil, err
			}
		}
	}
	both, err := Gather(ctx, g.lane.comm, own)
	if err != nil {
		return nil, err
	}
	trials := make([]Trial, len(settings))
	for i, p := range settings {
		send, recv := both[0][i], both[1][i]
		trials[i] = Trial{
			p.String(), Summarize(send.Samples), Summarize(recv.Samples),
			Summarize(sums(send.Samples, recv.Samples)), send.Path.plus(recv.Path),
		}
	}
	return trials, nil
}

func (g grid) turn(ctx context.Context, p rendezvous.Protocol, messages int, m *Measurement) error {
	if err := g.use(ctx, p); err != nil {
		return err
	}
	if err := g.lane.run(ctx, g.lane.Warmup); err != nil {
		return err
	}
	g.lane.reserve(messages)
	before := g.team.path()
	if err := g.lane.run(ctx, messages); err != nil {
		return err
	}
	m.Samples = append(m.Samples, g.lane.samples...)
	m.Path = m.Path.plus(g.team.path().since(before))
	return nil
}

// settled returns how many choices precede the first run of lasting ones: those
// that made up a fifth or more of the later messages. One stray in a run is
// allowed, because a selector has to try the alternatives now and then.
func settled(choices []string, later map[string]uint64) int {
	lasting := func(choice string) bool { return later[choice] > 0 && 5*later[choice] >= sum(later) }
	for start := 0; start+SettleRun <= len(choices); start++ {
		strays := 0
		for _, choice := range choices[start : start+SettleRun] {
			if !lasting(choice) {
				strays++
			}
		}
		if strays <= 1 && lasting(choices[start]) {
			return start
		}
	}
	return SettleLimit
}

// Trials returns those of the forced protocols, and then that of auto.
func (c Cell) Trials() []Trial { return append(slices.Clone(c.Forced), c.Auto) }
