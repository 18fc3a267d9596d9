package bench

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// CPUs lists those that a process may run on; pid 0 is the caller.
func CPUs(pid int) ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(pid, &set); err != nil {
		return nil, fmt.Errorf("reading the CPU affinity: %w", err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// FormatCPUs writes a sorted list as the kernel does: "0-3,8".
func FormatCPUs(cpus []int) string {
	var ranges []string
	for len(cpus) > 0 {
		n := 1
		for n < len(cpus) && cpus[n] == cpus[0]+n {
			n++
		}
		text := strconv.Itoa(cpus[0])
		if n > 1 {
			text += "-" + strconv.Itoa(cpus[n-1])
		}
		ranges, cpus = append(ranges, text), cpus[n:]
	}
	return strings.Join(ranges, ",")
}
