package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// describeIdleServer prints what a server's process uses for clients that say nothing.
func describeIdleServer(ctx context.Context, out io.Writer, via carrier, length time.Duration) error {
	server, address, err := startChild(echoing, via, "", smallEcho.size)
	if err != nil {
		return err
	}
	defer server.stop()
	first, err := via.open(ctx, address)
	if err != nil {
		return err
	}
	defer first.Close()
	alone, err := server.usage()
	if err != nil {
		return err
	}
	others, _, err := startChild(idling, via, address, idleClients)
	if err != nil {
		return err
	}
	defer others.stop()
	time.Sleep(5 * length)
	before, err := server.usage()
	if err != nil {
		return err
	}
	time.Sleep(40 * length)
	after, err := server.usage()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "\nAn idle server with %d clients over %s uses %.3f%% of a CPU, and %.1f KiB of resident memory for each.\n",
		idleClients, via, 100*float64(after.cpu-before.cpu)/float64(40*length), float64(after.resident-alone.resident)/idleClients/1024)
	return err
}

type usage struct {
	cpu      time.Duration
	resident int
}

func (c child) usage() (u usage, err error) {
	var used unix.Timespec
	const cpuTime = 2 // With the complement of a process's ID, it makes the ID of that process's CPU clock.
	if err := unix.ClockGettime(int32(^c.Process.Pid<<3|cpuTime), &used); err != nil {
		return u, err
	}
	pages, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", c.Process.Pid))
	if err == nil {
		_, err = fmt.Sscan(string(pages), new(int), &u.resident)
	}
	return usage{time.Duration(used.Nano()), u.resident * os.Getpagesize()}, err
}
