package shm

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/arena"
)

// A neighbour is the memory of another transport on this node, or of this one. Two processes may have
// any number of connections, whose links all share one set of mappings.
type neighbour struct {
	segment
	name      name
	arenaFile int
	mapped    map[arena.Segment][]byte // The core's lock guards it while there are links.
	links     int
}

// A name is the witness of a segment.
type name [witnessSize]byte

// meet returns the neighbour that has sent a greeting, for one more link. It takes over the two descriptors.
func (t *shm) meet(theirs greeting, segmentFile, arenaFile int) (*neighbour, error) {
	defer unix.Close(segmentFile)
	t.joining.Lock()
	defer t.joining.Unlock()
	if n := t.neighbours[theirs.Name]; n != nil {
		if n.slots != int(theirs.Slots) {
			return nil, errors.Join(errUndescribed, unix.Close(arenaFile))
		}
		_ = unix.Close(arenaFile)
		n.links++
		return n, nil
	}
	s, err := mapSegment(segmentFile, int(theirs.Slots))
	if err != nil {
		return nil, errors.Join(err, unix.Close(arenaFile))
	}
	n := &neighbour{segment: s, name: theirs.Name, arenaFile: arenaFile, links: 1}
	t.neighbours[n.name] = n
	return n, nil
}

// part undoes meet.
func (t *shm) part(n *neighbour) (err error) {
	t.joining.Lock()
	defer t.joining.Unlock()
	n.links--
	if n.links > 0 {
		return nil
	}
	delete(t.neighbours, n.name)
	for _, memory := range n.mapped {
		err = errors.Join(err, arena.Unmap(memory))
	}
	return errors.Join(err, arena.Unmap(n.memory), unix.Close(n.arenaFile))
}
