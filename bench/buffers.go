package bench

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/sys/cpu"
)

const (
	// Go gives an object of this size pages of its own, so buffers are aligned.
	minBlock = 64 << 10
)

// buffers hold one direction of a batch. A side that has no such direction has
// no messages.
type buffers struct {
	block    []byte
	messages [][]byte // all the same bytes, unless the case rewrites them
	distinct [][]byte // each of those once
}

func (k Case) rewrites() bool { return k.Fresh || k.Validate }

func (k Case) stride() int { return ceilDiv(k.Size, cpu.CacheLine) * cpu.CacheLine }

func (k Case) distinctBuffers() int {
	if k.rewrites() {
		return k.Batch() * k.window()
	}
	return 1
}

func (k Case) bufferBytes() int { return max(k.distinctBuffers()*k.stride(), minBlock) }

func (l *lane) allocate() (err error) {
	bothWays := l.Kind != Stream && l.Kind != Incast && l.Kind != Arrival
	if bothWays || l.leader {
		if l.out, err = l.newBuffers(); err != nil {
			return err
		}
	}
	if bothWays || !l.leader {
		if l.in, err = l.newBuffers(); err != nil {
			return errors.Join(err, l.free())
		}
	}
	l.writeOut()
	l.spoilIn()
	return nil
}

func (l *lane) newBuffers() (b buffers, err error) {
	if !l.Alloc {
		b.block = make([]byte, l.bufferBytes())
	} else if b.block, err = engine.Alloc[byte](l.comm, l.bufferBytes()); err != nil {
		return buffers{}, err
	}
	for i := range l.Batch() * l.window() {
		start := i % l.distinctBuffers() * l.stride()
		b.messages = append(b.messages, b.block[start:start+l.Size])
	}
	b.distinct = b.messages[:l.distinctBuffers()]
	return b, nil
}

func (l *lane) free() (err error) {
	for _, block := range [][]byte{l.out.block, l.in.block} {
		if l.Alloc && block != nil {
			err = errors.Join(err, engine.Free(l.comm, block))
		}
	}
	return err
}

// rewrite prepares the next batch.
func (l *lane) rewrite() {
	l.serial++
	l.writeOut()
	if l.Validate {
		l.spoilIn()
	}
}

func (l *lane) writeOut() {
	for i, message := range l.out.distinct {
		fill(message, l.seed(l.comm.Rank(), i), 0)
	}
}

// spoilIn makes every byte differ from the one that should arrive.
func (l *lane) spoilIn() {
	for i, message := range l.in.distinct {
		fill(message, l.seed(l.from, i), ^uint64(0))
	}
}

// check compares the last batch with what the peer wrote.
func (l *lane) check() error {
	for i, message := range l.in.distinct {
		if at := firstWrongByte(message, l.seed(l.from, i)); at >= 0 {
			return wrongByte(at, l.Size, l.comm.WorldRank(l.from), l.comm.WorldRank(l.comm.Rank()))
		}
	}
	return nil
}

func wrongByte(at, size, from, to int) error {
	return fmt.Errorf("validation failed: byte %d of a message of %d bytes from rank %d to rank %d is wrong", at, size, from, to)
}

// wordStep is odd and has no pattern, so no two words of a message are alike.
const wordStep = 0x9e3779b97f4a7c15

// seed tells apart the messages of different senders, lanes, batches and places in a batch.
func (l *lane) seed(sender, index int) uint64 { return mix(l.serial, sender, l.signalTag, index) }

func mix(seed uint64, parts ...int) uint64 {
	for _, part := range parts {
		seed = (seed + uint64(part) + 1) * wordStep
		seed ^= seed >> 32
	}
	return seed
}

// fill writes the message that starts with word, with the bits of flip inverted.
func fill(message []byte, word, flip uint64) {
	for ; len(message) >= 8; message, word = message[8:], word+wordStep {
		binary.LittleEndian.PutUint64(message, word^flip)
	}
	for i := range message {
		message[i] = byte((word ^ flip) >> (8 * i))
	}
}

// firstWrongByte returns -1 if message is the one that starts with word.
func firstWrongByte(message []byte, word uint64) int {
	at := 0
	for ; at+8 <= len(message) && binary.LittleEndian.Uint64(message[at:]) == word; at += 8 {
		word += wordStep
	}
	for i := 0; i < 8 && at+i < len(message); i++ {
		if message[at+i] != byte(word>>(8*i)) {
			return at + i
		}
	}
	return -1
}

// Memory is what the buffers of one direction take, on the rank that has the most.
func (k Case) Memory(ranks int) int {
	if k.Kind == Incast {
		return k.bufferBytes() * (ranks - 1)
	}
	return k.bufferBytes() * k.lanes()
}
