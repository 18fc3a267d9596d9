package shm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/sys/shortage"
	"github.com/tryst/tryst/internal/transport"
)

// A greeting goes each way, with the descriptors of the segment and the arena.
type greeting struct {
	Slots, YourSlot uint32
	Tenancy         uint64 // of that slot
	Witness         uint64 // its address in the sender
	Name            name
}

var errUndescribed = errors.New("the peer did not describe its shared memory")

func (t *shm) Join(conn net.Conn, _ int) (transport.Link, error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, fmt.Errorf("shm cannot join over a %T", conn)
	}
	index, err := t.takeSlot()
	if err != nil {
		return nil, err
	}
	l := &link{t: t, index: index, here: t.own.slot(index)}
	l.here.tenancy = l.here.word.Load()
	if err := l.join(socket); err != nil {
		t.returnSlot(l)
		return nil, err
	}
	return l, nil
}

func (l *link) join(socket *net.UnixConn) error {
	t := l.t
	mine := greeting{uint32(t.own.slots), uint32(l.index), l.here.tenancy, uint64(arena.Address(t.own.witness())), name(t.own.witness())}
	theirs, files, err := greet(socket, mine, t.file, t.arena.File())
	if err != nil {
		return err
	}
	if l.peer, err = t.meet(theirs, files[0], files[1]); err != nil {
		return err
	}
	if l.socket, err = transport.Keep(socket); err != nil {
		return errors.Join(err, t.part(l.peer))
	}
	l.there, l.peerArmed = l.peer.slot(int(theirs.YourSlot)), l.peer.armed()
	l.there.tenancy = theirs.Tenancy
	l.outbox = t.cells.NewOutbox(l.peer.inbox(), l.there.consumed, int(theirs.YourSlot))
	l.pid, l.refusal = reachableProcess(l.socket, theirs.Witness, l.peer.witness())
	return nil
}

func (t *shm) takeSlot() (index int, err error) {
	t.joining.Lock()
	defer t.joining.Unlock()
	switch last := len(t.freeSlots) - 1; {
	case last >= 0:
		index, t.freeSlots = t.freeSlots[last], t.freeSlots[:last]
	case t.usedSlots < t.own.slots:
		index = t.usedSlots
		t.usedSlots++
	default:
		err = fmt.Errorf("all %d places for peers on this node are taken", t.own.slots)
	}
	return index, err
}

// returnSlot frees the slot of a link whose peer was never let in, or will never write again.
func (t *shm) returnSlot(l *link) {
	l.here.vacate()
	t.joining.Lock()
	defer t.joining.Unlock()
	t.freeSlots = append(t.freeSlots, l.index)
}

// Reserve implements transport.Reserver.
func (l *link) Reserve() error {
	return l.t.host.Watch(l.socket, unix.EPOLLIN, func() {}) // Start replaces the callback
}

func greet(socket *net.UnixConn, mine greeting, myFiles ...int) (theirs greeting, files []int, err error) {
	message, err := binary.Append(nil, binary.LittleEndian, mine)
	if err != nil {
		return theirs, nil, err
	}
	rights := unix.UnixRights(myFiles...)
	if _, _, err := socket.WriteMsgUnix(message, rights, nil); err != nil {
		return theirs, nil, err
	}
	n, rightsLen, flags, _, err := socket.ReadMsgUnix(message, rights)
	if err != nil {
		return theirs, nil, err
	}
	if controls, _ := unix.ParseSocketControlMessage(rights[:rightsLen]); len(controls) == 1 {
		files, _ = unix.ParseUnixRights(&controls[0])
	}
	_, err = binary.Decode(message[:n], binary.LittleEndian, &theirs)
	switch {
	case err != nil || theirs.Slots > maxSlots || theirs.YourSlot >= theirs.Slots:
		err = errUndescribed
	case len(files) < len(myFiles) && flags&unix.MSG_CTRUNC != 0:
		err = fmt.Errorf("the peer's shared memory did not arrive: %w", whyTruncated())
	case len(files) != len(myFiles):
		err = errors.New("the peer did not send its shared memory")
	default:
		return theirs, files, nil
	}
	for _, file := range files {
		_ = unix.Close(file)
	}
	return theirs, nil, err
}

// whyTruncated finds out why the kernel dropped descriptors from a message, which it does not
// say. The caller still holds those that did arrive.
func whyTruncated() error {
	if err := shortage.Probe(); shortage.Is(err) {
		return err
	}
	return fmt.Errorf("%w: descriptors ran out for a moment, or a security module forbids passing them", shortage.ErrLimit)
}

// reachableProcess returns the PID behind a socket if process_vm_readv finds the peer's
// witness there, and otherwise 0 and why. Yama, seccomp and PID namespaces can each prevent it.
func reachableProcess(socket int, address uint64, witness []byte) (int, error) {
	credentials, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	if credentials.Pid == 0 {
		return 0, errors.New("the peer is in another PID namespace")
	}
	found := make([]byte, len(witness))
	if _, errno := crossCopy(int(credentials.Pid), false, found, address); errno != 0 {
		return 0, errno
	}
	if !bytes.Equal(found, witness) {
		return 0, errors.New("the peer's PID names another process")
	}
	return int(credentials.Pid), nil
}
