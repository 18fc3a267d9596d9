package collective

import (
	"encoding/binary"
	"slices"
)

// Nodes says which ranks of a communicator share a node. They find out in the first call
// that has use for it, so a job pays nothing at its start.
type Nodes struct {
	// Own is the same number on ranks that share a node, and on no others.
	Own uint64

	known    bool
	barriers int
	nodeOf   []int   // by rank
	members  [][]int // by node
	leaders  []int   // the first member of each node
	order    []int   // all ranks, node by node
	position []int   // of each rank in order
}

// Known reports whether they have found out. From then on calls only read n, and so may run at once.
func (n *Nodes) Known() bool { return n.known }

// learnNodes is called on the group of all ranks.
func (g Group) learnNodes() error {
	if g.size <= 2 || g.call.nodes.known {
		return nil // two ranks exchange directly, wherever they are
	}
	return g.shareNodes()
}

func (g Group) shareNodes() error {
	n := g.call.nodes
	const idSize = 8
	ids := make([]byte, idSize*g.size)
	binary.LittleEndian.PutUint64(ids[idSize*g.rank:], n.Own)
	if err := g.shareBlocks(evenBlocks(ids, g.size, idSize), Nobody); err != nil {
		return err
	}
	numbers := map[uint64]int{}
	for rank := range g.size {
		id := binary.LittleEndian.Uint64(ids[idSize*rank:])
		node, seen := numbers[id]
		if !seen {
			node, numbers[id] = len(n.members), len(n.members)
			n.members, n.leaders = append(n.members, nil), append(n.leaders, rank)
		}
		n.nodeOf, n.members[node] = append(n.nodeOf, node), append(n.members[node], rank)
	}
	n.known, n.order, n.position = true, slices.Concat(n.members...), make([]int, g.size)
	for position, rank := range n.order {
		n.position[rank] = position
	}
	return nil
}

// A level is a group that is within a node, or else has one rank of each.
type level struct {
	Group // of size 0 on a rank that takes no part
	root  int
	local bool
}

// levels splits the group of all ranks in two: this rank's node, and the leaders of all
// nodes. Root leads its own node.
func (g Group) levels(root int) (node, leaders level) {
	n := g.call.nodes
	switch {
	case len(n.members) == 1:
		return level{g, root, true}, level{}
	case !n.known || len(n.members) == g.size:
		return level{}, level{g, root, false}
	}
	own, rootNode := n.nodeOf[g.rank], n.nodeOf[root]
	leader := n.leaders[own]
	if own == rootNode {
		leader = root
	}
	if leader == g.rank {
		ranks := &n.leaders
		if n.leaders[rootNode] != root {
			ranks = &g.call.leaders
			*ranks = append((*ranks)[:0], n.leaders...)
			(*ranks)[rootNode] = root
		}
		leaders = level{Group{g.call, ranks, own, len(n.leaders)}, rootNode, false}
	}
	members := n.members[own]
	return level{Group{g.call, &n.members[own], slices.Index(members, g.rank), len(members)}, slices.Index(members, leader), true}, leaders
}

// byNode renumbers the group of all ranks, and root, so that the lower branches of a tree stay within nodes.
func (g Group) byNode(root int) (Group, int) {
	if n := g.call.nodes; n.known {
		return Group{g.call, &n.order, n.position[g.rank], g.size}, n.position[root]
	}
	return g, root
}
