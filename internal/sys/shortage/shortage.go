// Package shortage recognises the errors that say only that this process has run out of
// something: descriptors, ports or memory. They say nothing of a peer, and they may pass.
//
// It is a part of the engine; programs import package engine instead.
package shortage

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

var (
	// ErrPorts stands for EADDRNOTAVAIL where that is known to mean a lack of ports. The
	// same number can mean a missing address, which no wait mends.
	ErrPorts = errors.New("no local port is free")
	// ErrLimit marks a failure that may be a shortage, but may as well be a fixed limit of
	// one transport. If it persists, another transport is better than a wait.
	ErrLimit = errors.New("the transport may be at a limit")
)

const morePorts = "local ports: close connections, or widen net.ipv4.ip_local_port_range"

// kinds says what each error is a shortage of, and the remedy. The first that matches counts.
var kinds = []struct {
	err  error
	lack string
}{
	{ErrLimit, "room for another link"},
	{unix.EMFILE, "file descriptors: close files, or raise `ulimit -n`"},
	{unix.ENFILE, "file descriptors: close files on this host, or raise fs.file-max"},
	{unix.ETOOMANYREFS, "descriptors in flight on Unix sockets: raise `ulimit -n`"},
	{unix.ENOSPC, "epoll watches: raise fs.epoll.max_user_watches"},
	{ErrPorts, morePorts},
	{unix.EADDRINUSE, morePorts},
	{unix.ENOBUFS, "socket buffers: free memory, or raise net.ipv4.tcp_mem and net.core.optmem_max"},
	{unix.ENOMEM, "memory: free some, or raise `ulimit -v`, vm.max_map_count or the container's limit"},
}

func lack(err error) string {
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			return kind.lack
		}
	}
	return ""
}

// Is reports whether err, which came from making a connection, is a shortage.
func Is(err error) bool { return lack(err) != "" }

// Explain adds to a shortage whose it is, what is lacking and the remedy. It returns
// any other error as it is.
func Explain(rank int, err error) error {
	if !Is(err) {
		return err
	}
	return fmt.Errorf("rank %d is short of %s (%w)", rank, lack(err), err)
}

// Probe returns a shortage if the process cannot now open a descriptor and have Go poll it.
func Probe() error {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	file := os.NewFile(uintptr(fd), "probe")
	defer file.Close()
	// NewFile hides the error of epoll_ctl, but only a file that Go polls takes a deadline.
	if file.SetDeadline(time.Time{}) != nil {
		return os.NewSyscallError("epoll_ctl", unix.ENOSPC)
	}
	return nil
}
