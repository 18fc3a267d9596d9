package engine

import (
	"fmt"
	"math"
	"reflect"

	"github.com/tryst/tryst/internal/core"
)

// Alloc returns n zeroed elements in memory that other ranks on the node reach
// directly, which makes long messages to and from it faster. The collector does not
// free it. It never faults, but its contents are lost on [Free], and when the world
// is closed.
func Alloc[T Element](c *Comm, n int) ([]T, error) {
	switch {
	case c == nil:
		return nil, core.ErrNilComm
	case n < 0 || n > math.MaxInt>>shift[T]():
		return nil, fmt.Errorf("%w: a length of %d", ErrInvalid, n)
	}
	block, err := c.core().Alloc(n << shift[T]())
	if err != nil {
		return nil, err
	}
	return elements[T](block), nil
}

// Free takes back a slice exactly as [Alloc] gave it.
func Free[T Element](c *Comm, buf []T) error {
	switch {
	case c == nil:
		return core.ErrNilComm
	case len(buf) == 0 && cap(buf) > 0:
		return fmt.Errorf("%w: Free takes the whole slice that Alloc gave", ErrInvalid)
	}
	return c.core().Free(bytesOf(buf))
}

// Bytes views a slice of structs as bytes, to send or receive it. Both ends must lay
// the struct out alike. It panics if S holds pointers.
func Bytes[S any](s []S) []byte {
	if t := reflect.TypeFor[S](); hasPointers(t) {
		panic(fmt.Sprintf("engine.Bytes: %v holds pointers", t))
	}
	return bytesOf(s)
}

// View is the reverse of [Bytes]. It fails with [ErrInvalid] if S holds pointers or b
// is not aligned for it, and also with [ErrMismatch] if b is no whole number of them.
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
