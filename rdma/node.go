package rdma

// The ranks of a job on one node share a ring table. The first to listen on the
// job's abstract socket makes it. It hands each rank that proves the secret both the
// table and the listening socket, so all of them serve, any of them may die, and
// nothing outlives the last.

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/startup/handshake"
	"github.com/tryst/tryst/internal/sys/arena"
)

// A node finds the table in the background, since the rank that has it may be
// stopped. Records go by SEND meanwhile.
type node struct {
	table atomic.Pointer[ringTable] // nil until found
	stop  context.CancelFunc        // nil until started
	done  chan struct{}
}

type ringTable struct {
	name   uint64 // random: it is what receivers know the node by
	file   int
	memory []byte
}

// randomName is never zero.
func randomName() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return max(binary.LittleEndian.Uint64(b[:]), 1)
}

// nodeKey names the job's socket, which every user of the host can list. A secret
// that a user chose might be guessed from its hash, and may serve two jobs.
func nodeKey(secret []byte, root string) handshake.Key {
	job := secret
	if root != "" {
		job = []byte(root)
	}
	sum := sha256.Sum256(append([]byte("ring table\x00"), job...))
	return handshake.Key{Secret: secret, Listener: fmt.Sprintf("@tryst-rings-%x", sum[:16])}
}

func (n *node) start(key handshake.Key, logger *slog.Logger) {
	var ctx context.Context
	ctx, n.stop = context.WithCancel(context.Background())
	n.done = make(chan struct{})
	go func() {
		defer close(n.done)
		table, listener, err := findTable(ctx, key)
		switch {
		case err == nil:
			n.table.Store(table)
			key.Serve(ctx, listener, func(conn net.Conn) { table.hand(conn, listener) })
		case ctx.Err() == nil:
			logger.Warn("cannot share RDMA rings with the other ranks of this node, so all records go by SEND", "socket", key.Listener, "error", err)
		}
	}()
}

func (n *node) close() error {
	if n.stop == nil {
		return nil
	}
	n.stop()
	<-n.done
	if table := n.table.Swap(nil); table != nil {
		return errors.Join(arena.Unmap(table.memory), unix.Close(table.file))
	}
	return nil
}

// findTable makes or fetches the table, for as long as its holders may merely be
// stopped, starting or leaving.
func findTable(ctx context.Context, key handshake.Key) (*ringTable, net.Listener, error) {
	for pause := time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Second) {
		table, listener, err := makeTable(key.Listener)
		if errors.Is(err, unix.EADDRINUSE) {
			table, listener, err = fetchTable(ctx, key)
		}
		if !handshake.Dropped(err) && !os.IsTimeout(err) && !errors.Is(err, unix.ECONNREFUSED) {
			return table, listener, err
		}
		handshake.Pause(ctx, pause)
	}
	return nil, nil, ctx.Err()
}

func makeTable(socket string) (*ringTable, net.Listener, error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, nil, err
	}
	file, err := arena.NewFile("tryst-rings", eager.RingTableSize)
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	return mapTable(randomName(), file, listener)
}

// mapTable closes file and listener if it fails.
func mapTable(name uint64, file int, listener net.Listener) (*ringTable, net.Listener, error) {
	memory, err := arena.Map(file, 0, eager.RingTableSize)
	if err != nil {
		return nil, nil, errors.Join(err, unix.Close(file), listener.Close())
	}
	return &ringTable{name, file, memory}, listener, nil
}

// hand sends the table's name, its file and the listener. A rank that gets nothing asks again.
func (t *ringTable) hand(conn net.Conn, listener net.Listener) {
	raw, err := listener.(*net.UnixListener).SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(socket uintptr) {
		name := binary.LittleEndian.AppendUint64(nil, t.name)
		_, _, _ = conn.(*net.UnixConn).WriteMsgUnix(name, unix.UnixRights(t.file, int(socket)), nil)
	})
}

func fetchTable(ctx context.Context, key handshake.Key) (*ringTable, net.Listener, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: key.Listener})
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	defer handshake.CloseWith(ctx, conn)()
	// The rank that accepted may stop halfway, while others could answer.
	if err := conn.SetDeadline(time.Now().Add(handshake.Patience)); err != nil {
		return nil, nil, err
	}
	// Anyone can listen under this name, and a proof helps to guess a weak secret.
	if _, err := handshake.OwnProcess(conn); err != nil {
		return nil, nil, err
	}
	if err := key.Prove(conn); err != nil {
		return nil, nil, err
	}
	var name [8]byte
	files, err := readFiles(conn, name[:], 2)
	if err != nil {
		return nil, nil, err
	}
	socket := os.NewFile(uintptr(files[1]), key.Listener)
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if _, ok := listener.(*net.UnixListener); err == nil && !ok {
		err = errors.Join(errors.New("a rank handed over the wrong socket"), listener.Close())
	}
	if err != nil {
		return nil, nil, errors.Join(err, unix.Close(files[0]))
	}
	return mapTable(binary.LittleEndian.Uint64(name[:]), files[0], listener)
}

// readFiles fills message, and returns the count descriptors that came with it.
func readFiles(conn *net.UnixConn, message []byte, count int) (files []int, err error) {
	rights := make([]byte, unix.CmsgSpace(4*count))
	n, rightsLen, _, _, err := conn.ReadMsgUnix(message, rights)
	if err != nil {
		return nil, err
	}
	if controls, _ := unix.ParseSocketControlMessage(rights[:rightsLen]); len(controls) == 1 {
		files, _ = unix.ParseUnixRights(&controls[0])
	}
	if n == len(message) && len(files) == count {
		return files, nil
	}
	for _, file := range files {
		_ = unix.Close(file)
	}
	return nil, errors.New("the node's ring table did not arrive; is `ulimit -n` too low?")
}
