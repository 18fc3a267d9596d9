//go:build !amd64

package cpu

// SumBytes adds up the bytes of whole little-endian words, each after an exclusive or with mask.
func SumBytes(words []byte, mask uint64) int { return sumWords(words, mask) }
