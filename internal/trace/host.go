package trace

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// Build tells this executable from others, by its first pages, where the linker puts the build ID.
func Build() string { return Digest(head("/proc/self/exe")) }

// Machine names this kind of host.
func Machine() string {
	for line := range strings.Lines(head("/proc/cpuinfo")) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			return strings.Join(strings.Fields(value), " ")
		}
	}
	return runtime.GOARCH
}

// Clock returns the same text in processes that read the same CLOCK_MONOTONIC, or "" if it cannot tell.
func Clock() string {
	boot := head("/proc/sys/kernel/random/boot_id")
	if boot == "" {
		return ""
	}
	namespace, _ := os.Readlink("/proc/self/ns/time") // which old kernels lack
	return Digest(boot + namespace)
}

// CPUs returns how many CPUs this process may run on and the lowest of their numbers, or zeros if it cannot tell.
func CPUs() (count, first int) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil || set.Count() == 0 {
		return 0, 0
	}
	for !set.IsSet(first) {
		first++
	}
	return set.Count(), first
}

// Digest returns a short name for text.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// head returns as much of the start of a file as can be read.
func head(name string) string {
	f, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, 16<<10))
	return string(text)
}
