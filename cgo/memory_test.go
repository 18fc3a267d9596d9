package cgo

import (
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

var global [1 << 16]byte

func TestOnlyTheHeapHasObjects(t *testing.T) {
	mapped, err := unix.Mmap(-1, 0, 1<<16, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(mapped) }()
	for name, buf := range map[string][]byte{"a mapping": mapped, "a global": global[:]} {
		if _, ok := ObjectOf(buf); ok {
			t.Errorf("%s is taken for heap", name)
		}
	}

	var local [1 << 10]byte
	whole, ok := ObjectOf(local[:])
	runtime.GC()
	if part, _ := ObjectOf(local[1000:]); !ok || part != whole {
		t.Error("a part of an array has another Object than the whole")
	}
}

func TestAnObjectDiffersFromEarlierOnesAtItsAddress(t *testing.T) {
	seen := map[uintptr]Object{}
	for range 1000 {
		buf := make([]byte, 1<<20)
		object, _ := ObjectOf(buf)
		address := uintptr(unsafe.Pointer(&buf[0]))
		if earlier, reused := seen[address]; reused {
			if earlier == object {
				t.Error("a new allocation has the Object of a freed one")
			}
			return
		}
		seen[address] = object
		runtime.GC()
	}
	t.Error("no address was used twice: an Object keeps its allocation alive")
}
