package arena

// The slices made here cover mappings, not Go's heap. Their users must not touch
// them after Unmap.

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// NewFile returns a memfd that can never shrink, so that mapping it is safe from SIGBUS.
func NewFile(name string, size int) (int, error) {
	file, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return -1, fmt.Errorf("memfd_create: %w", err)
	}
	_, err = unix.FcntlInt(uintptr(file), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	if err = errors.Join(err, unix.Ftruncate(file, int64(size))); err != nil {
		return -1, errors.Join(fmt.Errorf("size shared memory: %w", err), unix.Close(file))
	}
	return file, nil
}

// Map maps a range of a file from NewFile, which may be a peer's.
func Map(file, start, size int) ([]byte, error) {
	var stat unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(file), unix.F_GET_SEALS, 0)
	if err = errors.Join(err, unix.Fstat(file, &stat)); err != nil {
		return nil, fmt.Errorf("inspect shared memory: %w", err)
	}
	if seals&unix.F_SEAL_SHRINK == 0 || start < 0 || size <= 0 || size > int(stat.Size)-start {
		return nil, fmt.Errorf("shared memory of %d bytes does not safely hold %d at %d", stat.Size, size, start)
	}
	base, err := unix.MmapPtr(file, int64(start), nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %d bytes of shared memory: %w", size, err)
	}
	return unsafe.Slice((*byte)(base), size), nil
}

// Unmap undoes Map.
func Unmap(memory []byte) error {
	return unix.MunmapPtr(unsafe.Pointer(&memory[0]), uintptr(len(memory)))
}

// blank puts private zero pages in a mapping's place, in one step.
func blank(memory []byte) error {
	const flags = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&memory[0]), uintptr(len(memory)), unix.PROT_READ|unix.PROT_WRITE, flags)
	return err
}

// Address returns where b begins. The number stays true only for memory that
// cannot move: a mapping, or pinned heap.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }
