package launch

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/tryst/tryst/internal/startup/pmi"
)

// A pmiTree is a binary tree of servers, with two ranks on each but the top.
type pmiTree struct {
	servers []*pmiServer
	heard   []atomic.Int64 // the messages that each has had from its parent
	links   []*link
}

func newPMITree(hosts int) *pmiTree {
	tree := &pmiTree{heard: make([]atomic.Int64, hosts+1)}
	for i := range hosts + 1 {
		s := newPMIServer(2 * hosts)
		s.members, tree.servers = 0, append(tree.servers, s)
		if i == 0 {
			continue
		}
		above := tree.servers[(i-1)/2]
		near, far := net.Pipe()
		down, up := newLink(near), newLink(far)
		s.members, above.members = 2, above.members+1
		s.setParent(up)
		above.addBranch(down)
		tree.serve(down, func(m message) error { return above.hearBranch(down, m) })
		tree.serve(up, func(m message) error {
			tree.heard[i].Add(1)
			return s.hearParent(m)
		})
	}
	return tree
}

func (tree *pmiTree) serve(l *link, handle func(message) error) {
	tree.links = append(tree.links, l)
	go l.transmit()
	go func() { _ = l.receive(handle) }()
}

func (tree *pmiTree) close() {
	for _, l := range tree.links {
		l.close(nil)
	}
}

func (tree *pmiTree) call(rank int, format string, args ...any) map[string]string {
	return pmi.Parse(tree.servers[1+rank/2].answer(rank, pmi.Parse("cmd="+fmt.Sprintf(format, args...))))
}

func TestWorkOnAHostDoesNotGrowWithTheJob(t *testing.T) {
	for _, hosts := range []int{6, 60} {
		synctest.Test(t, func(t *testing.T) {
			tree, size := newPMITree(hosts), 2*hosts
			defer tree.close()
			var ranks sync.WaitGroup
			for rank := range size {
				ranks.Go(func() {
					tree.call(rank, "put key=k%d value=v%[1]d", rank)
					tree.call(rank, "barrier_in")
					for _, other := range []int{0, (rank + 1) % size} {
						if got := tree.call(rank, "get key=k%d", other); got["value"] != fmt.Sprint("v", other) {
							t.Errorf("rank %d got %v for rank %d", rank, got, other)
						}
					}
					tree.call(rank, "barrier_in")
				})
			}
			ranks.Wait()
			// A leaf hears of two barriers, and gets two values that are not its own.
			for leaf := (hosts + 1) / 2; leaf < hosts; leaf++ {
				if heard, stored := tree.heard[leaf].Load(), len(tree.servers[leaf].store); heard != 4 || stored != 4 {
					t.Errorf("host %d of %d heard %d messages, and stores %d values", leaf, hosts, heard, stored)
				}
			}
			if got := tree.call(size-1, "get key=absent"); got["rc"] != "-1" {
				t.Errorf("a key that nobody put: %v", got)
			}
		})
	}
}

func TestBarrierWaitsForTheWholeTree(t *testing.T) {
	for _, outcome := range []string{"0", "-1"} {
		synctest.Test(t, func(t *testing.T) {
			const size, late = 12, 7
			tree := newPMITree(size / 2)
			defer tree.close()
			codes := make(chan string, size)
			for rank := range size {
				if rank != late {
					go func() { codes <- tree.call(rank, "barrier_in")["rc"] }()
				}
			}
			if synctest.Wait(); len(codes) > 0 {
				t.Fatalf("%d ranks passed before the last arrived", len(codes))
			}
			if outcome == "0" {
				tree.call(late, "barrier_in")
			}
			tree.servers[1+late/2].leave(late) // which must not overtake the release
			for range size - 1 {
				if code := <-codes; code != outcome {
					t.Errorf("the barrier ended with %s, want %s", code, outcome)
				}
			}
		})
	}
}
