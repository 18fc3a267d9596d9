package cpu

// SumBytes adds up the bytes of whole little-endian words, each after an exclusive or with mask.
func SumBytes(words []byte, mask uint64) int {
	lines := len(words) &^ (CacheLine - 1)
	if lines == 0 {
		return sumWords(words, mask)
	}
	return sumLines(&words[0], lines, mask) + sumWords(words[lines:], mask)
}

// sumLines takes a positive multiple of 64 bytes. It needs only SSE2, which every amd64 has.
//
//go:noescape
func sumLines(first *byte, length int, mask uint64) int
