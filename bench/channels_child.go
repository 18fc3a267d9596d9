package bench

// A job cannot change its size, so to compare sizes each rank starts a child process,
// and the children form a job of their own. A child reads orders from its standard
// input, replies on its standard output, and ends when its input does.

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/startup/boot"
)

const childName = "tryst-bench-child"

// This is in init so that whatever can run a benchmark, test binaries too, can be its child.
func init() {
	if len(os.Args) == 1 && os.Args[0] == childName {
		go func() { // as the goroutine of init is tied to a thread
			serveParent()
			syscall.Exit(0) // unlike os.Exit, does not linger under the race detector
		}()
		select {}
	}
}

// An enlistment is a child's first order.
type enlistment struct {
	Rank, Size int
	Secret     string
	OneHost    bool
	Options    Options
}

type reply[T any] struct {
	Value T
	Error string
}

// A child is its parent's end. The nil child is that of a rank that sits a job out.
type child struct {
	process *exec.Cmd
	orders  io.WriteCloser
	replies *json.Decoder
	paired  bool // it is one of the two whose latency is measured
}

// spread returns that many of the ranks, evenly spaced. The first and the middle one
// are the same however many there are.
func spread(chosen, ranks int) []int {
	members := make([]int, chosen)
	for i := range members {
		members[i] = i * ranks / chosen
	}
	return members
}

// startChildren starts a job of a size, and returns once its ranks have each other's
// cards. It is collective.
func (j *Job) startChildren(ctx context.Context, size int, oneHost bool) (c *child, err error) {
	secret, err := Share(ctx, j.comm, rand.Text())
	if err != nil {
		return nil, err
	}
	members, card := spread(size, j.comm.Size()), ""
	for rank, member := range members {
		if member == j.comm.Rank() {
			if c, err = startChild(ctx, rank, size); err != nil {
				return nil, fmt.Errorf("starting rank %d of a job of %d: %w", rank, size, err)
			}
			if card, err = ask[string](c, enlistment{rank, size, secret, oneHost, j.options}); err != nil {
				return nil, errors.Join(err, c.stop())
			}
		}
	}
	all, err := Gather(ctx, j.comm, card)
	if err == nil && c != nil {
		cards := make([]string, size)
		for rank, member := range members {
			cards[rank] = all[member]
		}
		err = json.NewEncoder(c.orders).Encode(cards)
	}
	if err != nil {
		return nil, errors.Join(err, c.stop())
	}
	return c, nil
}

func startChild(ctx context.Context, rank, size int) (*child, error) {
	process := exec.CommandContext(ctx, "/proc/self/exe")
	process.Args, process.Stderr = []string{childName}, os.Stderr
	orders, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := process.StdoutPipe()
	if err != nil {
		return nil, errors.Join(err, orders.Close())
	}
	c := &child{process, orders, json.NewDecoder(replies), rank == 0 || rank == size/2}
	if !c.paired {
		return c, process.Start()
	}
	// A child inherits the CPUs of the thread that starts it, and that thread ends with
	// its goroutine.
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := bindThread(min(rank, 1))
		if err == nil {
			err = process.Start()
		}
		started <- err
	}()
	return c, <-started
}

// bindThread binds the caller's thread to one of its CPUs, by their order.
func bindThread(index int) error {
	cpus, err := CPUs(0)
	if err != nil {
		return err
	}
	var one unix.CPUSet
	one.Set(cpus[index%len(cpus)])
	return unix.SchedSetaffinity(0, &one)
}

func ask[Reply, Order any](c *child, order Order) (value Reply, err error) {
	if err := json.NewEncoder(c.orders).Encode(order); err != nil {
		return value, fmt.Errorf("lost a child process: %w", err)
	}
	return hear[Reply](c)
}

func hear[T any](c *child) (T, error) {
	var r reply[T]
	if err := c.replies.Decode(&r); err != nil {
		return r.Value, fmt.Errorf("lost a child process: %w", err)
	}
	if r.Error != "" {
		return r.Value, errors.New(r.Error)
	}
	return r.Value, nil
}

func (c *child) stop() error {
	if c == nil {
		return nil
	}
	return errors.Join(c.orders.Close(), c.process.Wait())
}

// A parent is the child's end.
type parent struct{ orders chan json.RawMessage }

func serveParent() {
	ctx, cancel := context.WithCancel(context.Background())
	p := parent{make(chan json.RawMessage)}
	go func() {
		defer close(p.orders)
		defer cancel()
		for decoder := json.NewDecoder(os.Stdin); ; {
			var order json.RawMessage
			if decoder.Decode(&order) != nil {
				return
			}
			p.orders <- order
		}
	}()
	var e enlistment
	err := await(p, &e)
	if err == nil {
		err = beChannelsRank(boot.WithJob(ctx, &childJob{p, e, nil}), p, e.Options)
	}
	if err != nil {
		_ = json.NewEncoder(os.Stdout).Encode(reply[*int]{Error: fmt.Sprintf("rank %d of a job of %d: %v", e.Rank, e.Size, err)})
	}
}

// await returns io.EOF once there are no more orders.
func await[T any](p parent, order *T) error {
	encoded, ok := <-p.orders
	if !ok {
		return io.EOF
	}
	return json.Unmarshal(encoded, order)
}

func tell[T any](value T) error { return json.NewEncoder(os.Stdout).Encode(reply[T]{Value: value}) }

// A childJob is a boot.Job whose cards travel through the parents' job.
type childJob struct {
	parent parent
	own    enlistment
	cards  []string
}

func (j *childJob) Rank() int      { return j.own.Rank }
func (j *childJob) Size() int      { return j.own.Size }
func (j *childJob) Secret() []byte { return []byte(j.own.Secret) }
func (j *childJob) OneHost() bool  { return j.own.OneHost }
func (j *childJob) Close() error   { return nil }

func (j *childJob) Exchange(_ context.Context, card string) error {
	if err := tell(card); err != nil {
		return err
	}
	return await(j.parent, &j.cards)
}

func (j *childJob) Card(_ context.Context, rank int) (string, error) {
	if rank < 0 || rank >= len(j.cards) {
		return "", fmt.Errorf("%w: rank %d has no card", engine.ErrInvalid, rank)
	}
	return j.cards[rank], nil
}
