package failure

import "github.com/tryst/tryst/internal/core/errs"

// When a link between two living ranks fails, each reports the other's death, and the ranks
// that still reach them know better. An agreement needs one view, or a rank would wait for
// a vote that has gone to another. So whoever has a link to the supposed dead forwards the report
// to it, and at least one end excludes itself: from then on every agreement treats it as dead.
// Its messages go on as before.

// forwardReport tells m of a report of its death. A second report settles the matter.
func (d *Detector) forwardReport(m *member, witness int) {
	m.reports++
	switch m.reports {
	case 1:
		d.report(m, m.rank, witness)
	case 2:
		d.report(m, m.rank, secondHand)
	}
}

// AgreedDead tells rank, if it is linked, that an agreement has taken it for dead.
func (d *Detector) AgreedDead(rank int) {
	if rank != d.rank && d.port.Linked(rank) {
		d.forwardReport(d.member(rank), secondHand)
	}
}

// reportedDead learns that this rank is reported dead. If a higher rank saw the link fail, we report
// that rank in turn; otherwise we leave all agreements.
func (d *Detector) reportedDead(witness int) {
	if witness > d.rank {
		d.hearOfDeath(d.member(witness), d.rank, secondHand)
	} else {
		d.ExcludeSelf()
	}
}

// ExcludeSelf ends this rank's part in agreements, and tells its peers.
func (d *Detector) ExcludeSelf() {
	if d.SelfExcluded() || d.closed {
		return
	}
	d.log.Warn("this rank has been reported dead, and takes no further part in agreements")
	d.member(d.rank).excluded = true
	for _, m := range d.greeted {
		d.tellExcluded(m)
	}
	d.port.Exclude(d.rank)
}

func (d *Detector) tellExcluded(m *member) {
	if d.SelfExcluded() && m.rank != d.rank {
		d.report(m, d.rank, secondHand)
	}
}

// Excluded reports whether a rank, which may be this one, has left all agreements.
func (d *Detector) Excluded(rank int) bool { return d.member(rank).excluded }

// SelfExcluded reports whether this rank has.
func (d *Detector) SelfExcluded() bool { return d.Excluded(d.rank) }

// ReportCutOff announces the death of the unreachable members of a communicator that is in an agreement. Until this rank
// entered that, they mattered only to itself.
func (d *Detector) ReportCutOff(rankOf func(world int) (rank int, isMember bool)) {
	for _, m := range d.cutOff {
		if _, isMember := rankOf(m.rank); isMember && m.death == nil {
			d.announce(m, &errs.Departure{Cause: m.cause}, true)
		}
	}
}
