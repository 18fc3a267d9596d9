package kernelview

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

const maxThreads, maxSockets = 1<<16 - 1, 1 << 16

// probes are the programs and maps in the kernel, which drops them if this process dies.
type probes struct {
	processes *ebpf.Map
	held      []io.Closer
}

// attach makes room for that many processes at a time.
func attach(room int) (_ *probes, err error) {
	p := new(probes)
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	a := assembler{pid: os.Getpid(), clock: int64(clockOffset())}
	const processSize = uint32(unsafe.Sizeof(process{}))
	for to, spec := range map[**ebpf.Map]*ebpf.MapSpec{
		&a.threads:   {Type: ebpf.Hash, KeySize: 8, ValueSize: uint32(unsafe.Sizeof(thread{})), MaxEntries: maxThreads},
		&a.processes: {Type: ebpf.Hash, KeySize: 8, ValueSize: processSize, MaxEntries: uint32(room)},
		&a.sockets:   {Type: ebpf.Hash, KeySize: 8, ValueSize: 8, MaxEntries: maxSockets},
		&a.blank:     {Type: ebpf.Array, KeySize: 4, ValueSize: processSize, MaxEntries: 1},
	} {
		if *to, err = ebpf.NewMap(spec); err != nil {
			return nil, refusal(err)
		}
		p.held = append(p.held, *to)
	}
	p.processes = a.processes
	if a.layout, err = readLayout(); err != nil {
		return nil, fmt.Errorf("reading the kernel's BTF: %w", err)
	}
	if err := unix.Stat("/proc/self/ns/pid", &a.namespace); err != nil {
		return nil, fmt.Errorf("finding the PID namespace: %w", err)
	}
	// Nothing is followed before a fork is, so that comes last.
	for _, probe := range []struct {
		tracepoint string
		body       []code
	}{
		{"sched_switch", a.onSwitch()}, {"sched_wakeup", a.onWakeup()},
		{"tcp_destroy_sock", a.onDestroy()}, {a.socketUse, a.onUse()}, {"tcp_retransmit_skb", a.onRetransmit()},
		{"sched_process_fork", a.onFork()},
	} {
		if err := p.add(probe.tracepoint, program(probe.body)); err != nil {
			return nil, refusal(fmt.Errorf("%s: %w", probe.tracepoint, err))
		}
	}
	return p, nil
}

func (p *probes) add(tracepoint string, instructions code) error {
	// The kernel lets only a program under a GPL-compatible licence read its structures.
	loaded, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "tryst", Type: ebpf.RawTracepoint, Instructions: instructions, License: "Dual MIT/GPL"})
	if err != nil {
		return err
	}
	defer loaded.Close() // the link keeps it
	attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: tracepoint, Program: loaded})
	if err == nil {
		p.held = append(p.held, attached)
	}
	return err
}

func (p *probes) close() {
	for _, c := range slices.Backward(p.held) {
		_ = c.Close() // a descriptor, with nothing to flush
	}
}

func refusal(err error) error {
	if errors.Is(err, unix.EPERM) {
		return errPrivilege
	}
	return fmt.Errorf("it needs Linux 5.12 or later with eBPF, and this kernel refuses: %w", err)
}

// clockOffset is 0 but in a time namespace.
func clockOffset() time.Duration {
	var seconds, nanoseconds time.Duration
	text, _ := os.ReadFile("/proc/self/timens_offsets") // missing if the kernel has none
	_, _ = fmt.Sscanf(string(text), "monotonic %d %d", &seconds, &nanoseconds)
	return seconds*time.Second + nanoseconds
}
