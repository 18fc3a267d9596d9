// Package boot is how the ranks of a job find each other. Each publishes a
// card, a short text that says how to reach it, and can then read the others'.
package boot

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/tryst/tryst/internal/pmi"
	"github.com/tryst/tryst/internal/settings"
)

// MaxCard is the longest card, in bytes.
const MaxCard = 4096

// A Job is one rank's view of start-up.
type Job interface {
	Rank() int
	Size() int
	// Secret is known to the job's ranks alone. Jobs that meet at a root have the
	// user's secret, so two of them may have the same.
	Secret() []byte
	// OneHost reports whether all ranks are known to be on this host.
	OneHost() bool
	// Exchange publishes this rank's card and waits until every rank has. It is called once.
	Exchange(ctx context.Context, card string) error
	// Card returns a rank's card, after Exchange. It is goroutine-safe, and needs
	// no other rank to be alive.
	Card(ctx context.Context, rank int) (string, error)
	// Close is idempotent. Exchange has returned, or was never called.
	Close() error
}

type jobKey struct{}

// WithJob returns a context for which Join gives job.
func WithJob(ctx context.Context, job Job) context.Context {
	return context.WithValue(ctx, jobKey{}, job)
}

// Join finds the job that this process belongs to: the one in ctx, the one that
// the settings describe, the launcher's, or else a job of one rank.
func Join(ctx context.Context, s settings.Settings) (Job, error) {
	if job, ok := ctx.Value(jobKey{}).(Job); ok {
		return job, nil
	}
	if s.PeerTimeout <= 0 {
		s.PeerTimeout = settings.DefaultPeerTimeout
	}
	if s.Rank < 0 {
		if os.Getenv(pmi.FD) != "" {
			return joinPMI(ctx)
		}
		if l, ok := findLauncher(os.Getenv); ok {
			return l.join(ctx, s)
		}
		if s.Size == 0 && s.Root == "" && s.Secret == "" {
			return InProcess(1)[0], nil
		}
	}
	return joinRoot(ctx, s)
}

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
			l.name, l.remedy, strings.Join(missing, " and "))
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

// member is what every kind of Job knows from the start.
type member struct {
	rank, size int
	secret     []byte
	oneHost    bool
}

func (m *member) Rank() int      { return m.rank }
func (m *member) Size() int      { return m.size }
func (m *member) Secret() []byte { return m.secret }
func (m *member) OneHost() bool  { return m.oneHost }

func checkCard(card string) error {
	if len(card) > MaxCard {
		return fmt.Errorf("a card of %d bytes is over the limit of %d", len(card), MaxCard)
	}
	return nil
}

func cardAt(cards []string, rank int) (string, error) {
	if rank < 0 || rank >= len(cards) {
		return "", fmt.Errorf("rank %d has published no card", rank)
	}
	return cards[rank], nil
}

func leftEarly(rank int) error {
	return fmt.Errorf("rank %d left before start-up was complete", rank)
}
