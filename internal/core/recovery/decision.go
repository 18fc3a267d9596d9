package recovery

import (
	"github.com/tryst/tryst/internal/core/agreement"
	"github.com/tryst/tryst/internal/core/errs"
	"github.com/tryst/tryst/internal/core/sched"
)

// A decision is an agreement under way. It is the agreement.Port of its machine.
type decision struct {
	*Agreements
	number     uint64
	machine    *agreement.Machine
	waiter     *sched.Waiter // It is nil once the call has returned.
	overlapped bool          // The call has met that of another agreement.
}

func (d *decision) start(vote agreement.Value) {
	d.machine, d.open[d.number] = agreement.New(d, d.comm.Rank(), d.comm.Size(), vote), d
	for _, m := range d.early[d.number] {
		d.earlyOf[m.from]--
		d.receive(m)
	}
	delete(d.early, d.number)
	d.advance()
}

func (d *decision) receive(m arrival) {
	members := m.message.Value.Members
	rank, isMember := d.comm.RankOf(m.from)
	if !isMember || rank == d.comm.Rank() || len(members) > 0 && int(members[len(members)-1].Rank) >= d.comm.Size() {
		d.comm.Down(m.from, errs.ErrMalformed)
		return
	}
	d.machine.Receive(rank, m.message)
}

func (d *decision) advance() {
	if d.closed || d.failures.SelfExcluded() {
		return
	}
	d.failures.ReportCutOff(d.comm.RankOf)
	if !d.machine.Advance() {
		return
	}
	result, included := d.machine.Decision()
	for _, entry := range result.Members {
		if entry.Word == agreement.Died {
			// That rank must hear of this before it sees us leave, and decides alone.
			d.dead[int(entry.Rank)] = true
			d.failures.AgreedDead(d.comm.WorldRank(int(entry.Rank)))
		}
	}
	if included {
		d.machine.Conclude()
	}
	delete(d.open, d.number)
	d.release()
	if !included || d.dead[d.comm.Rank()] {
		d.failures.ExcludeSelf()
	}
}

// release lets the call return.
func (d *decision) release() {
	if d.waiter != nil {
		d.sched.Notify(d.waiter)
	}
}

// Gone implements agreement.Port, as do Dead and Send.
func (d *decision) Gone(rank int) bool {
	return d.dead[rank] || d.comm.Gone(rank) || d.failures.Excluded(d.comm.WorldRank(rank))
}

func (d *decision) Dead() []int { return d.comm.Dead() }

func (d *decision) Send(rank int, m agreement.Message) { d.send(rank, d.number, m) }
