package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/tool/force"
	"github.com/tryst/tryst/rendezvous"
)

// A kernel is the loop of a program: each step writes new data, communicates, works, and reads
// what has arrived. twin/steps.c repeats this file, call for call; change them together.
type kernel struct {
	Shape  shape
	Size   int  // of a message, in bytes
	Cold   bool // the steps go round buffers that together outgrow the caches
	Work   [2]time.Duration
	Order  order
	Figure figure
	Batch  int           // the steps between two barriers, which make one sample
	Time   time.Duration // how long to take samples

	Protocol rendezvous.Protocol // only tryst has this
}

// A shape is the calls of a step. The twin numbers shapes, orders and figures in the same way.
type shape int

const (
	exchange  shape = iota // Irecv, Isend, work, WaitAll
	halo                   // an exchange, and two dot products
	allreduce              // work, Allreduce
	alltoall               // work, AlltoallInto
	training               // an Iallreduce after each layer of the backward pass

	// In these a step is a round trip of 8 bytes. They differ in how it is received.
	wildcards
	roomy
	longPending
	probed
	tested
	waitedAll
	// This one has messages of any size, and reads none, so that a device may leave their bytes out.
	unread

	// The twin lacks the rest.
	selected
	fed
	oneWay // work, and then Send on rank 0 and Recv on rank 1
)

func (s shape) pingPong() bool { return s >= wildcards && s <= fed }

// An order says which rank has how much of a kernel's Work.
type order int

const (
	fixed       order = iota // rank r has Work[r]
	alternating              // the ranks swap after each step
	random                   // each draws from between the two, in each step
)

// A figure is what a sample says about a step.
type figure int

const (
	added   figure = iota // its length, less the work of the rank that has more in the batch
	inCalls               // the time in calls, as the mean of the ranks
	whole                 // its length, on the slower rank
	oneHop                // half of its length
)

const (
	wordBytes     = 8
	lineWords     = 8
	pageWords     = 1 << 10
	roomyWords    = 1 << 17
	coldWords     = 4 << 20 // in each direction, on each rank
	layers        = 8
	warmupBatches = 2
	timedBatches  = 3
	pendingTag    = 1
	firstStepTag  = 2048
)

// A stepper is one rank's side of a kernel.
type stepper struct {
	kernel
	comm             *engine.Comm
	rank, peer, tag  int
	words            int // of a message
	out, in          []float64
	outs, ins        [][]float64 // for the parts of an alltoall
	requests         []engine.Request
	serial, draws    int // the steps so far, and those since the random work began anew
	worked, inCalls  time.Duration
	epoch            time.Time
	dot              [1]float64
	arrivedWrongData bool
}

// run returns the samples, in microseconds for each step. They are the same on all ranks.
func (k kernel) run(ctx context.Context, c *engine.Comm) (samples []float64, err error) {
	if k.Protocol != rendezvous.Auto {
		force.Protocol(c, k.Protocol)
		defer force.Protocol(c, rendezvous.Auto)
	}
	s := newStepper(c, k)
	if len(s.in) >= coldWords {
		defer debug.FreeOSMemory() // or the scavenger would run during another job's turn
	}
	runtime.GC() // so that the buffers start no collection while the clock runs
	if k.Shape == longPending {
		pending := engine.Irecv(c, s.peer, pendingTag, make([]float64, roomyWords))
		defer func() {
			err = errors.Join(err, engine.Send[float64](ctx, c, s.peer, pendingTag, nil), engine.WaitAll(ctx, pending))
		}()
	}
	if _, err := s.sample(ctx, warmupBatches, k.Time/3); err != nil {
		return nil, err
	}
	if samples, err = s.sample(ctx, timedBatches, k.Time); err == nil && s.arrivedWrongData {
		err = errors.New("a message arrived with wrong bytes")
	}
	return samples, err
}

func newStepper(c *engine.Comm, k kernel) *stepper {
	// Each protocol has a tag of its own, so that forced messages teach auto nothing about its tag.
	s := &stepper{kernel: k, comm: c, rank: c.Rank(), peer: c.Rank() ^ 1, tag: firstStepTag + int(k.Protocol), words: k.Size / wordBytes, epoch: time.Now()}
	total := s.words
	switch {
	case k.Cold:
		total = coldWords
	case k.Shape == roomy:
		total = roomyWords
	case k.Shape == alltoall:
		total *= c.Size()
	case k.Shape == training:
		total *= layers
	}
	s.in = newWords(total)
	if k.Shape != allreduce && k.Shape != training {
		s.out = newWords(total)
	}
	for r := 0; k.Shape == alltoall && r < c.Size(); r++ {
		s.outs, s.ins = append(s.outs, s.part(s.out, r)), append(s.ins, s.part(s.in, r))
	}
	return s
}

// newWords returns memory that starts on a page, and has had its page faults.
func newWords(n int) []float64 {
	words := make([]float64, max(n, 8*pageWords))[:n]
	write(words, -1)
	return words
}

// part returns the i-th message of a buffer, going round at its end.
func (s *stepper) part(buffer []float64, i int) []float64 {
	return buffer[i%(len(buffer)/s.words)*s.words:][:s.words]
}

// sample runs at least that many batches, for at least that long.
func (s *stepper) sample(ctx context.Context, batches int, d time.Duration) (samples []float64, err error) {
	s.draws = 0 // so that every contender is timed on the same random work
	for spent := 0.0; len(samples) < batches || spent < micros(d); {
		s.worked, s.inCalls = 0, 0
		if err := s.comm.Barrier(ctx); err != nil {
			return nil, err
		}
		start := s.now()
		if err := s.batch(ctx); err != nil {
			return nil, err
		}
		most, calls := []float64{micros(s.now() - start), micros(s.worked)}, []float64{micros(s.inCalls)}
		if err := errors.Join(engine.Allreduce(ctx, s.comm, most, engine.Max), engine.Allreduce(ctx, s.comm, calls, engine.Sum)); err != nil {
			return nil, err
		}
		figures := [...]float64{added: most[0] - most[1], inCalls: calls[0] / float64(s.comm.Size()), whole: most[0], oneHop: most[0] / 2}
		samples, spent = append(samples, figures[s.Figure]/float64(s.Batch)), spent+most[0]
	}
	return samples, nil
}

func (s *stepper) batch(ctx context.Context) error {
	if s.Shape.pingPong() {
		return s.roundTrips(ctx)
	}
	for range s.Batch {
		s.serial++
		s.draws++
		if err := s.step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *stepper) step(ctx context.Context) (err error) {
	c, ranks := s.comm, s.comm.Size()
	mine, theirs, sum := s.value(s.rank), s.value(s.peer), float64(ranks)*(s.value(0)+s.value(ranks-1))/2
	switch s.Shape {
	case exchange, halo:
		out, in := s.part(s.out, s.serial), s.part(s.in, s.serial)
		write(out, mine)
		s.enter()
		recv, send := engine.Irecv(c, s.peer, s.tag, in), engine.Isend(c, s.peer, s.tag, out)
		s.leave()
		s.work()
		s.enter()
		err = engine.WaitAll(ctx, recv, send)
		s.leave()
		s.read(in, theirs)
		for i := 0; s.Shape == halo && i < 2 && err == nil; i++ {
			err = s.reduce(ctx, s.dot[:], mine, sum)
		}
	case allreduce:
		s.work()
		err = s.reduce(ctx, s.in, mine, sum)
	case alltoall:
		s.work()
		for _, out := range s.outs {
			write(out, mine)
		}
		s.enter()
		err = engine.AlltoallInto(ctx, c, s.outs, s.ins)
		s.leave()
		for r, in := range s.ins {
			s.read(in, s.value(r))
		}
	case training:
		for range layers / 2 { // the forward pass
			s.work()
		}
		s.requests = s.requests[:0]
		for layer := range layers {
			s.work()
			write(s.part(s.in, layer), mine)
			s.enter()
			s.requests = append(s.requests, engine.Iallreduce(c, s.part(s.in, layer), engine.Sum))
			s.leave()
		}
		s.enter()
		err = engine.WaitAll(ctx, s.requests...)
		s.leave()
		s.read(s.in, sum)
	case oneWay:
		if s.work(); s.rank == 0 {
			write(s.out, mine)
			return engine.Send(ctx, c, s.peer, s.tag, s.out)
		}
		_, err = engine.Recv(ctx, c, s.peer, s.tag, s.in)
		s.read(s.in, theirs)
	default:
		err = fmt.Errorf("unknown shape %d", s.Shape)
	}
	return err
}

func (s *stepper) reduce(ctx context.Context, terms []float64, mine, sum float64) error {
	write(terms, mine)
	s.enter()
	err := engine.Allreduce(ctx, s.comm, terms, engine.Sum)
	s.leave()
	s.read(terms, sum)
	return err
}

// roundTrips has each rank send and then receive. Rank 1 is half a trip behind, so it
// begins with a receive and ends with a send.
func (s *stepper) roundTrips(ctx context.Context) (err error) {
	c, out, in := s.comm, s.out[:s.words], s.in
	var feed chan arrival
	if s.Shape == fed {
		feed = make(chan arrival, s.Batch)
		go s.feed(ctx, feed)
	}
	for i := -s.rank; i < s.Batch && err == nil; i++ {
		sends, receives := i >= 0, i+s.rank < s.Batch
		out[0] = float64(s.serial + i)
		if s.Shape == waitedAll && sends && receives {
			err = engine.WaitAll(ctx, engine.Irecv(c, s.peer, s.tag, in), engine.Isend(c, s.peer, s.tag, out))
		} else {
			if sends {
				err = engine.Send(ctx, c, s.peer, s.tag, out)
			}
			if !receives || err != nil {
				break
			}
			err = s.receive(ctx, feed)
		}
		if s.Shape != unread {
			s.read(in[:1], float64(s.serial+i+s.rank))
		}
	}
	s.serial += s.Batch
	return err
}

func (s *stepper) receive(ctx context.Context, feed <-chan arrival) (err error) {
	switch c := s.comm; s.Shape {
	case wildcards:
		_, err = engine.Recv(ctx, c, engine.AnySource, engine.AnyTag, s.in)
	case probed:
		if _, err = engine.Probe[float64](ctx, c, s.peer, s.tag); err == nil {
			_, err = engine.Recv(ctx, c, s.peer, s.tag, s.in)
		}
	case tested:
		request := engine.Irecv(c, s.peer, s.tag, s.in)
		for done := false; !done && err == nil; {
			_, done, err = request.Test()
		}
	case selected:
		request := engine.Irecv(c, s.peer, s.tag, s.in)
		select {
		case <-request.Done():
		case <-ctx.Done():
		}
		err = engine.WaitAll(ctx, request)
	case fed:
		a := <-feed
		s.in[0], err = a.word, a.err
	default:
		_, err = engine.Recv(ctx, c, s.peer, s.tag, s.in)
	}
	return err
}

type arrival struct {
	word float64
	err  error
}

// feed receives the messages of one batch. The channel has room for all of them.
func (s *stepper) feed(ctx context.Context, arrivals chan<- arrival) {
	in := make([]float64, 1)
	for range s.Batch {
		_, err := engine.Recv(ctx, s.comm, s.peer, s.tag, in)
		arrivals <- arrival{in[0], err}
	}
}

// value is what a rank writes in this step. Sums of values are exact.
func (s *stepper) value(rank int) float64 { return float64(s.serial*s.comm.Size() + rank) }

// write and read touch one word of every cache line. That moves the lines as a pass over all
// words would, and takes as long in Go as in C.
func write(words []float64, value float64) {
	for i := 0; i < len(words); i += lineWords {
		words[i] = value
	}
}

func (s *stepper) read(words []float64, want float64) {
	for i := 0; i < len(words); i += lineWords {
		if words[i] != want {
			s.arrivedWrongData = true
		}
	}
}

func (s *stepper) now() time.Duration { return time.Since(s.epoch) }

// enter and leave surround calls. They read the clock only for a figure that needs it.
func (s *stepper) enter() {
	if s.Figure == inCalls {
		s.inCalls -= s.now()
	}
}

func (s *stepper) leave() {
	if s.Figure == inCalls {
		s.inCalls += s.now()
	}
}

// share returns this rank's work in this step.
func (s *stepper) share() time.Duration {
	switch s.Order {
	case alternating:
		return s.Work[(s.rank+s.serial)%2]
	case random:
		const odd = 0x9e3779b97f4a7c15
		draw := uint64(2*s.draws+s.rank+1) * odd
		draw = (draw ^ draw>>32) * odd
		return s.Work[0] + (s.Work[1]-s.Work[0])*time.Duration(draw>>54)/1024
	}
	return s.Work[s.rank%2]
}

// work computes without a call. Time for which something else has the CPU does not count, or a
// library's helper could copy for nothing.
func (s *stepper) work() {
	const longestTurn = 2 * time.Microsecond // of the loop, when nothing interrupts it
	left := s.share()
	if left == 0 {
		return
	}
	s.worked += left
	for last := s.now(); left > 0; {
		t := s.now()
		left, last = left-min(t-last, longestTurn), t
	}
}
