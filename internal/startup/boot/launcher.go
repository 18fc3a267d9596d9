package boot

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/pmi"
)

// Launched reports whether a process with this environment was started as a rank.
func Launched(environ []string) bool {
	values := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = strings.TrimSpace(value)
	}
	_, found := findLauncher(func(name string) string { return values[name] })
	return found || values[settings.Rank] != "" || values[pmi.FD] != ""
}

// A launcher without PMI-1 tells a process no more than its rank, and perhaps the size.
type launcher struct{ name, rankVariable, sizeVariable, remedy string }

// Those that can run inside a Slurm step come before it.
var launchers = []launcher{
	{"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "mpiexec.hydra or tryst run"},
	{"a PMI launcher", pmi.Rank, pmi.Size, "one that sets " + pmi.FD},
	{"Hydra's -pmi-port", "PMI_ID", "", "mpiexec.hydra without that flag"},
	// SLURM_NTASKS would not do: a batch script has it too, and is one process.
	{"Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "srun --mpi=pmi2"},
	{"a PMIx launcher", "PMIX_RANK", "", "srun --mpi=pmi2, mpiexec.hydra or tryst run"},
}

func findLauncher(getenv func(string) string) (launcher, bool) {
	for _, l := range launchers {
		if getenv(l.rankVariable) != "" && (l.sizeVariable == "" || getenv(l.sizeVariable) != "") {
			return l, true
		}
	}
	return launcher{}, false
}

func (l launcher) join(ctx context.Context, s settings.Settings) (Job, error) {
	var err error
	if s.Size == 0 && l.sizeVariable != "" {
		if s.Size, err = intVariable(l.sizeVariable, 1, settings.MaxSize); err != nil {
			return nil, err
		}
	}
	if missing := missingSettings(s)[1:]; s.Size != 1 && len(missing) > 0 { // the first is the rank
		return nil, fmt.Errorf("%s started this process without PMI-1, so it cannot find the other ranks: use %s, or set %s for all of them",
			l.name, l.remedy, inWords(missing))
	}
	if s.Rank, err = intVariable(l.rankVariable, 0, s.Size-1); err != nil {
		return nil, err
	}
	return joinRoot(ctx, s)
}

func intVariable(name string, least, most int) (int, error) {
	value := os.Getenv(name)
	n, err := strconv.Atoi(value)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("the launcher's %s is %q, not a number from %d to %d", name, value, least, most)
	}
	return n, nil
}
