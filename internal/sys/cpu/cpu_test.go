package cpu

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestCopyIsCopyAtEveryLengthAndAlignment(t *testing.T) {
	src := make([]byte, 1024)
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for length := range 700 {
		for offset := range 33 {
			got, want := make([]byte, 1024), make([]byte, 1024)
			room := offset + 690
			from := src[offset*7%32:][:length]
			if Copy(got[offset:room], from) != copy(want[offset:room], from) || !bytes.Equal(got, want) {
				t.Fatalf("Copy of %d bytes to offset %d", length, offset)
			}
			clear(got)
			if Stream(got[offset:room], from[:min(length, 690)]); !bytes.Equal(got, want) {
				t.Fatalf("Stream of %d bytes to offset %d", length, offset)
			}
		}
	}
}
