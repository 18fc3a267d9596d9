package launch

// This file refuses ranks that a host has no room for. Finding that out by starting
// them would leave its other users unable to start anything.

import (
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

const (
	// maxHostRanks is the most ranks on one host, and many times the CPUs of any.
	maxHostRanks = 1 << 14
	// rankThreads is the fewest threads that a Go program has. Each takes a process ID.
	rankThreads = 4
)

// checkRoom goes by the limits in root's proc and sys. One that cannot be read is no limit.
func checkRoom(root fs.FS, ranks int) error {
	read := func(name string) string {
		text, _ := fs.ReadFile(root, name)
		return strings.TrimSpace(string(text))
	}
	check := func(limitFile, usedText string, each int) error {
		limit, err := strconv.Atoi(read(limitFile))
		used, _ := strconv.Atoi(usedText)
		if room := max(limit-used, 0) / each; err == nil && ranks > room {
			return fmt.Errorf("%d ranks are too many for this host: /%s leaves room for %d; lower -n, or use more hosts", ranks, limitFile, room)
		}
		return nil
	}
	_, threads, _ := strings.Cut(read("proc/loadavg"), "/")
	threads, _, _ = strings.Cut(threads, " ")
	// The count is the whole machine's, so a lower pid_max of a container's own is not held against it.
	if err := check("proc/sys/kernel/threads-max", threads, rankThreads); err != nil {
		return err
	}
	if err := check("proc/sys/kernel/pid_max", "0", rankThreads); err != nil {
		return err
	}
	// Root is exempt from ulimit -u. What the user runs already is not counted, which would take a walk over every process.
	_, limits, _ := strings.Cut(read("proc/self/limits"), "Max processes")
	_, user, _ := strings.Cut(read("proc/self/status"), "\nUid:")
	var limit, uid int
	if _, err := fmt.Sscan(limits, &limit); err == nil && ranks > limit/rankThreads {
		if _, err := fmt.Sscan(user, &uid); err == nil && uid != 0 {
			return fmt.Errorf("%d ranks are too many for this host: ulimit -u leaves room for %d at most; lower -n, or use more hosts", ranks, limit/rankThreads)
		}
	}
	_, group, _ := strings.Cut("\n"+read("proc/self/cgroup"), "\n0::")
	group, _, _ = strings.Cut(group, "\n")
	const top = "sys/fs/cgroup"
	for dir := path.Join(top, group); strings.HasPrefix(dir, top); dir = path.Dir(dir) {
		if err := check(dir+"/pids.max", read(dir+"/pids.current"), 1); err != nil {
			return err
		}
	}
	return nil
}
