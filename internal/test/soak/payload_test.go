package soak

import (
	"bytes"
	"math/rand/v2"
)

// Each block of a payload is a slice of noise, at an offset that depends on the
// message and the block. Filling and checking thus cost only a copy and a comparison.
const (
	blockSize = 1 << 10
	noiseBits = 18
)

var noise = func() []byte {
	b := make([]byte, 1<<noiseBits+blockSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // It cannot fail.
	return b
}()

func block(message, at, size int) []byte {
	var random rand.PCG
	random.Seed(uint64(message), uint64(at))
	return noise[random.Uint64()>>(64-noiseBits):][:min(blockSize, size-at)]
}

func fill(buf []byte, message int) []byte {
	for at := 0; at < len(buf); at += blockSize {
		copy(buf[at:], block(message, at, len(buf)))
	}
	return buf
}

// firstWrong returns the offset of the first byte that is not the message's, or -1.
func firstWrong(buf []byte, message int) int {
	for at := 0; at < len(buf); at += blockSize {
		want := block(message, at, len(buf))
		if bytes.HasPrefix(buf[at:], want) {
			continue
		}
		for i := range want {
			if buf[at+i] != want[i] {
				return at + i
			}
		}
	}
	return -1
}
