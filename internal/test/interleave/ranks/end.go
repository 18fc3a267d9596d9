package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/tryst/tryst/eager"
	"github.com/tryst/tryst/internal/test/interleave/sched"
	"github.com/tryst/tryst/internal/transport"
)

const (
	maxBody  = eager.MaxBody
	headSize = 16
)

// noise is what bodies are cut from. Each begins at a random place, so no two are alike.
var noise = func() []byte {
	b := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // which never fails
	return b
}()

func cutNoise(random *rand.Rand, length int) []byte {
	return noise[random.IntN(len(noise)-length):][:length]
}

// A record has its two ranks and its number as a head.
type record struct {
	body []byte
	// arrived, if set, is what the record tells its receiver to do.
	arrived func()
}

type linkState int

const (
	joined linkState = iota
	up
	fencing
	closed
)

// An end is a rank's side of a link, and its Receiver. As the judge it also sees the far end.
type end struct {
	rank     *rank
	far      *end
	link     transport.Link
	fastPath fastPath
	state    linkState

	// Of the records for the far end, the first accepted have been taken by Send. One more may be
	// within a call of Send, and then it may arrive before that returns, or though it never does.
	records           []record
	accepted, offered int
	unflushed         bool

	received int
	moving   []*transfer
}

func (e *end) String() string { return fmt.Sprintf("%v's link to %v", e.rank, e.far.rank) }

func (e *end) pair() uint64 { return uint64(e.rank.index)<<32 | uint64(e.far.rank.index) }

func (e *end) start() {
	e.rank.job.Logf("%v starts", e)
	e.state = up
	if err := e.link.Start(e); err != nil {
		e.rank.job.failf("misuse: %v does not start: %v", e, err)
	}
}

// burst queues records of about one size, and sends those that there is room for.
func (e *end) burst(count int) {
	j := e.rank.job
	longest := min(j.longest, oneOf(j.Rand, eager.ShortBody, 400, 2<<10, 8<<10, maxBody, maxBody))
	for range count {
		e.records = append(e.records, record{body: cutNoise(j.Rand, longest-j.Rand.IntN(longest+1)/oneOf(j.Rand, 1, 8))})
	}
	e.send(true)
	e.flush()
}

// send hands queued records to the link until it refuses one.
func (e *end) send(mayPut bool) (worked bool) {
	j := e.rank.job
	for e.state == up && e.accepted < len(e.records) {
		number, body := e.accepted, e.records[e.accepted].body
		e.offered = number + 1
		var ok bool
		if mayPut && j.Rand.IntN(2) == 0 {
			ok = e.fastPath.Put(e.pair(), uint64(number), body)
		} else {
			head := eager.Head(e.pair(), uint64(number))
			ok = e.link.Send(head[:], body)
			e.unflushed = e.unflushed || ok || j.Rand.IntN(8) == 0 // a needless Flush must do no harm
		}
		if !ok {
			e.offered = number
			break
		}
		j.Logf("%v accepts record %d, of %d bytes", e, number, headSize+len(body))
		e.accepted, worked = number+1, true
	}
	return worked
}

func (e *end) flush() {
	if e.unflushed && e.state == up {
		e.unflushed = false
		e.link.Flush()
	}
}

// advance does the chores of the link.
func (e *end) advance() (worked bool) {
	if e.state == fencing {
		return e.fence()
	}
	worked = e.move()
	return e.send(false) || worked
}

// hangUp ends the link from this side. Like the core, it flushes what it has sent.
func (e *end) hangUp() {
	switch e.state {
	case joined:
		e.close()
	case up:
		e.flush()
		e.state, e.moving = fencing, nil
		e.fence()
	}
}

func (e *end) fence() bool {
	e.rank.job.Logf("%v is fenced", e)
	if !e.link.Fence() {
		sched.Mark("a Fence waits for a writer")
		return false
	}
	e.salvage()
	for _, t := range e.rank.transfers {
		if t.owner == e {
			t.revoke()
		}
	}
	e.close()
	return true
}

func (e *end) close() {
	e.rank.job.Logf("%v closes", e)
	e.state = closed
	e.link.Close()
}

// Deliver implements transport.Receiver.
func (e *end) Deliver(got []byte) bool {
	j := e.rank.job
	// The record lies in shared memory, where it must stay as it is for the whole call.
	sched.Point("Deliver")
	if err := e.judgeRecord(got); err != nil {
		j.failf("%v%s", err, j.absentees())
		return true
	}
	j.Logf("%v delivers record %d", e, e.received)
	arrived := e.far.records[e.received].arrived
	e.received++
	if arrived != nil {
		arrived()
	}
	if j.Rand.IntN(16) == 0 {
		other := oneOf(j.Rand, e, oneOf(j.Rand, e.rank.ends...))
		other.records = append(other.records, record{body: cutNoise(j.Rand, j.Rand.IntN(64))})
		other.send(false)
	}
	return j.Rand.IntN(8) != 0
}

func (e *end) judgeRecord(got []byte) error {
	if e.state != up {
		return fmt.Errorf("misuse: %v delivers a record after Down or Fence", e)
	}
	if len(got) < headSize || binary.LittleEndian.Uint64(got) != e.far.pair() {
		return fmt.Errorf("wrong record: %v delivers %d bytes that were not sent on it", e, len(got))
	}
	switch number := binary.LittleEndian.Uint64(got[8:]); {
	case number >= uint64(e.far.offered):
		return fmt.Errorf("wrong record: %v delivers record %d, which Send has not accepted", e, number)
	case number < uint64(e.received):
		return fmt.Errorf("wrong record: %v delivers record %d again", e, number)
	case number > uint64(e.received):
		return fmt.Errorf("loss: %v delivers record %d in place of record %d", e, number, e.received)
	case !bytes.Equal(got[headSize:], e.far.records[number].body):
		return fmt.Errorf("wrong record: %v delivers record %d with other bytes", e, number)
	}
	return nil
}

// Down implements transport.Receiver.
func (e *end) Down(err error) {
	j := e.rank.job
	j.Logf("%v is down: %v", e, err)
	switch {
	case e.state != up:
		j.failf("misuse: %v goes down after Down or Fence", e)
	case e.far.state < fencing && !e.far.rank.Ended():
		j.failf("false death: %v goes down though the peer has not ended it: %v%s", e, err, j.absentees())
	case e.received < e.far.accepted:
		j.failf("loss: %v goes down after %d of %d records: %v%s", e, e.received, e.far.accepted, err, j.absentees())
	}
	e.state = fencing
}

// Land implements transport.Receiver.
func (e *end) Land([]byte, int) []byte { panic("shm delivers every record whole") }

// Landed implements transport.Receiver.
func (e *end) Landed() bool { panic("shm delivers every record whole") }

// Moved implements transport.Receiver.
func (e *end) Moved(*transport.Move) { panic("no move over shm is pending") }

// judgeRest checks a link that is up, at a rank that sleeps, when no rank can run.
func (e *end) judgeRest() {
	var due string
	switch far := e.far; {
	case far.rank.Stopped():
		return
	case far.state == closed || far.rank.Ended():
		due = "the peer has ended it"
	case far.state != up:
		return
	case e.received < far.accepted:
		due = fmt.Sprintf("record %d has been sent and flushed", e.received)
	case e.accepted < len(e.records) && far.received == e.accepted:
		due = fmt.Sprintf("record %d waits for room and the peer has read all before it", e.accepted)
	case len(e.moving) > 0:
		due = "a move is unfinished"
	default:
		return
	}
	e.rank.job.failf("stall: %v sleeps, though on its link to %v %s%s", e.rank, e.far.rank, due, e.rank.job.absentees())
}

// A fastPath is a link's short way to send a record and flush it.
type fastPath interface {
	Put(first, second uint64, body []byte) bool
}

// A reader is a transport's way to let a waiter take a record itself.
type reader interface {
	Next(from transport.Link, looks int) (to transport.Receiver, record []byte, more bool)
	Unread()
}

// take asks for a record from this link or from any, and now and then puts it back.
func (e *end) take() (worked bool) {
	r, ok := e.rank.transport.(reader)
	if !ok || e.state != up {
		return false
	}
	random := e.rank.job.Rand
	to, record, _ := r.Next(oneOf(random, e.link, nil), 1+random.IntN(3))
	if record != nil && random.IntN(4) == 0 {
		r.Unread()
	} else if record != nil {
		to.Deliver(record)
	}
	return record != nil
}
