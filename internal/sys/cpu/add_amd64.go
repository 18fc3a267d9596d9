package cpu

import (
	"reflect"

	"golang.org/x/sys/cpu"
)

// Add adds numbers of a kind from the start of in to acc, which is as long, with vector
// instructions. It returns how many bytes it has done; the rest are the caller's.
func Add(kind reflect.Kind, acc, in []byte) int {
	const block = 64
	n := len(in) &^ (block - 1)
	if n == 0 || !cpu.X86.HasAVX2 {
		return 0
	}
	switch to, from := &acc[:n][0], &in[0]; kind {
	case reflect.Int8, reflect.Uint8:
		addInt8(to, from, n)
	case reflect.Int16, reflect.Uint16:
		addInt16(to, from, n)
	case reflect.Int32, reflect.Uint32:
		addInt32(to, from, n)
	case reflect.Int64, reflect.Uint64, reflect.Int, reflect.Uint, reflect.Uintptr:
		addInt64(to, from, n)
	case reflect.Float32, reflect.Complex64:
		addFloat32(to, from, n)
	case reflect.Float64, reflect.Complex128:
		addFloat64(to, from, n)
	default:
		return 0
	}
	return n
}

//go:noescape
func addInt8(acc, in *byte, n int)

//go:noescape
func addInt16(acc, in *byte, n int)

//go:noescape
func addInt32(acc, in *byte, n int)

//go:noescape
func addInt64(acc, in *byte, n int)

//go:noescape
func addFloat32(acc, in *byte, n int)

//go:noescape
func addFloat64(acc, in *byte, n int)
