package faults

import (
	"context"
	"fmt"
	"slices"
	"testing"
)

func init() { register(regroup{}) }

// regroup revokes the world, shrinks it, and checks who is in the new group and that it works.
type regroup struct{ Want []int }

func (o regroup) run(ctx context.Context, p *process) error {
	p.world.Revoke()
	group, err := p.world.Shrink(ctx)
	if err != nil {
		return err
	}
	var members []int
	for rank := range group.Size() {
		members = append(members, group.WorldRank(rank))
	}
	if !slices.Equal(members, o.Want) {
		return fmt.Errorf("the group is %v", members)
	}
	return group.Barrier(ctx)
}

// Each side takes the other for dead, including the rank there to which it had no link.
func TestBothSidesOfAPartitionGoOn(t *testing.T) {
	t.Parallel()
	near, far, n := twoHosts(t)
	j := jobOn(t, []*host{near, far, near, far, near, far}, peerTimeout(shortTimeout)).join()
	j.ranks[0].reaches(j.ranks[stranger], "")
	n.silence(far)
	cutAt := now()
	var calls []*call
	for i, r := range j.ranks {
		calls = append(calls, r.start(regroup{[]int{i % 2, i%2 + 2, i%2 + 4}}))
	}
	succeed(calls...)
	within(t, shortTimeout, cutAt)
	succeed(j.each(leave{})...)
}

// The other ranks follow the lower of the two, and the higher is told that it is left out.
// In the tree of an agreement, rank 1 would be the next root, and rank 2 has a child.
func TestCutBetweenTwoRanksSparesTheirOtherLinks(t *testing.T) {
	t.Parallel()
	for _, higher := range some(2, 1) {
		t.Run(fmt.Sprint("0 and ", higher), func(t *testing.T) {
			t.Parallel()
			hosts := []*host{newHost(t), newHost(t), newHost(t), newHost(t)}
			n := newNetwork(t, "eth0", "192.0.2", hosts...)
			j := jobOn(t, hosts, peerTimeout(shortTimeout)).join()
			a, b, third, fourth := j.ranks[0], j.ranks[higher], j.ranks[3-higher], j.ranks[3]
			n.mute(hosts[0], hosts[higher])
			n.mute(hosts[higher], hosts[0])
			calls := startExchange(a, b, small)
			calls[0].loses(b)
			calls[1].loses(a)
			exchange(a, third, large)
			exchange(b, third, large)

			rest := regroup{[]int{0, 3 - higher, 3}}
			leftOut := b.start(regroup{})
			succeed(a.start(rest), third.start(rest), fourth.start(rest))
			leftOut.loses(b)
		})
	}
}
