package boot

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/pmi"
)

// LauncherProcess returns the ancestor that this host's ranks have in common, or 0 if none is
// known. A wrapper was started with this rank's number in its environment, and the launcher was not.
func LauncherProcess() int {
	env := newEnvironment(os.Environ())
	variable := settings.Rank
	switch l, found := findLauncher(env); {
	case env[pmi.Watcher] != "":
	case usesPMI(env):
		variable = pmi.Rank
	case found && env[l.sizeVariable] != "1":
		variable = l.rankVariable
	}
	if env[variable] == "" {
		return 0
	}
	entry := variable + "=" + os.Getenv(variable)
	// Everything descends from process 1, so it stands for no job.
	for pid := os.Getppid(); pid > 1; pid = parentOf(pid) {
		// An environment that cannot be read is another user's, such as that of Slurm's daemon.
		environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if !slices.Contains(strings.Split(string(environ), "\x00"), entry) {
			return pid
		}
	}
	return 0
}

// parentOf returns 0 for a process that has gone.
func parentOf(pid int) (parent int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nPPid:")
	_, _ = fmt.Sscan(rest, &parent)
	return parent
}
