package engine

import (
	"fmt"
	"math"
	"reflect"

	"github.com/tryst/tryst/internal/core/errs"
)

// Alloc returns n zeroed elements in memory that other ranks on the host, and RDMA
// devices, reach directly, which makes long messages to and from it faster. The garbage
// collector does not free it. Its contents are lost on [Free], and when the world is
// closed, but touching it never faults. Closing a connection frees what Alloc gave on it, and as
// after Free, the memory may then hold something else. More than the machine has gives [ErrLimit].
func Alloc[T Element](c *Comm, n int) ([]T, error) {
	switch {
	case c == nil:
		return nil, errs.ErrNilComm
	case n < 0 || n > math.MaxInt>>shift[T]():
		return nil, fmt.Errorf("%w: a length of %d", ErrInvalid, n)
	}
	block, err := c.core().Alloc(n << shift[T]())
	if err != nil {
		return nil, err
	}
	return elements[T](block), nil
}

// Free takes back a slice exactly as [Alloc] gave it. Any other slice, or a second Free,
// gives [ErrInvalid].
func Free[T Element](c *Comm, buf []T) error {
	switch {
	case c == nil:
		return errs.ErrNilComm
	case len(buf) == 0 && cap(buf) > 0:
		return fmt.Errorf("%w: Free takes the whole slice that Alloc gave", ErrInvalid)
	}
	return c.core().Free(bytesOf(buf))
}

// Bytes views a slice of structs as bytes, without copying, to send or receive it. Both
// ends must lay the struct out alike. It panics if S holds pointers, as strings, slices
// and maps do.
func Bytes[S any](s []S) []byte {
	if t := reflect.TypeFor[S](); hasPointers(t) {
		panic(fmt.Sprintf("engine.Bytes: %v holds pointers", t))
	}
	return bytesOf(s)
}

// View views bytes as a slice of structs, without copying: the reverse of [Bytes]. It
// gives [ErrInvalid] if S holds pointers or has no size, or if b is not aligned for it. If
// b is no whole number of them, the error is both ErrInvalid and [ErrMismatch].
func View[S any](b []byte) ([]S, error) {
	switch t := reflect.TypeFor[S](); {
	case hasPointers(t):
		return nil, fmt.Errorf("%w: %v holds pointers", ErrInvalid, t)
	case t.Size() == 0:
		return nil, fmt.Errorf("%w: %v has no size", ErrInvalid, t)
	case len(b)%sizeOf[S]() != 0:
		return nil, fmt.Errorf("%w: size %w: %d bytes are no multiple of the %d of %v", ErrInvalid, ErrMismatch, len(b), t.Size(), t)
	case len(b) > 0 && !aligned[S](b):
		return nil, fmt.Errorf("%w: the bytes are not aligned to the %d that %v needs", ErrInvalid, t.Align(), t)
	}
	return elements[S](b), nil
}

func hasPointers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() > 0 && hasPointers(t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			if hasPointers(t.Field(i).Type) {
				return true
			}
		}
		return false
	}
	return t.Kind() > reflect.Complex128
}
