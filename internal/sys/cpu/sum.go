package cpu

import "encoding/binary"

// sumWords is SumBytes without vector instructions.
func sumWords(words []byte, mask uint64) (sum int) {
	const evenBytes, ones = 0x00ff_00ff_00ff_00ff, 0x0001_0001_0001_0001
	for ; len(words) >= 8; words = words[8:] {
		word := binary.LittleEndian.Uint64(words) ^ mask
		sum += int((word&evenBytes + word>>8&evenBytes) * ones >> 48)
	}
	return sum
}
