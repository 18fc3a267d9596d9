package launch

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A patientFile is one of the standard files. Other processes have it too, and any
// of them can make it non-blocking at any time, so it waits where a call would not.
type patientFile struct{ file *os.File }

func (f patientFile) Read(b []byte) (int, error) {
	for {
		n, err := f.file.Read(b)
		if !errors.Is(err, unix.EAGAIN) {
			return n, err
		}
		f.await(unix.POLLIN)
	}
}

func (f patientFile) Write(b []byte) (written int, _ error) {
	for {
		n, err := f.file.Write(b[written:])
		if written += n; !errors.Is(err, unix.EAGAIN) {
			return written, err
		}
		f.await(unix.POLLOUT)
	}
}

// await may return early. If the file has a lasting fault, the next call reports it.
func (f patientFile) await(events int16) {
	if raw, err := f.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, -1) })
	}
}
