package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/tryst/tryst/internal/settings"
)

// An Allocation is the hosts that a batch system has given to this job.
type Allocation struct {
	System string // It is empty outside an allocation.
	Hosts  []Host
}

// Slots is the number of ranks that a has room for.
func (a Allocation) Slots() (slots int) {
	for _, h := range a.Hosts {
		slots += h.Slots
	}
	return slots
}

// IsHere reports whether a has no host but this one.
func (a Allocation) IsHere() bool { return len(a.Hosts) == 1 && a.Hosts[0].isHere() }

// FindAllocation reads the variables of Slurm, PBS, Grid Engine or LSF.
func FindAllocation(getenv func(string) string) (a Allocation, err error) {
	readList := func(list string) ([]Host, error) { return ReadHosts(strings.NewReader(list)) }
	readWords := func(list string) ([]Host, error) { return readList(strings.Join(strings.Fields(list), ",")) }
	for _, source := range []struct {
		system, variable string
		read             func(value string) ([]Host, error)
	}{
		{"Slurm", "SLURM_JOB_NODELIST", func(list string) ([]Host, error) { return readSlurm(list, getenv) }},
		{"PBS", "PBS_NODEFILE", ReadHostfile},
		{"Grid Engine", "PE_HOSTFILE", ReadHostfile},
		{"LSF", "LSB_MCPU_HOSTS", readList},
		{"LSF", "LSB_DJOB_HOSTFILE", ReadHostfile},
		{"LSF", "LSB_HOSTS", readWords},
	} {
		value := strings.TrimSpace(getenv(source.variable))
		if value == "" {
			continue
		}
		a.System = source.system
		if a.Hosts, err = source.read(value); err != nil {
			return a, fmt.Errorf("reading %s's allocation from %s: %w", a.System, source.variable, err)
		}
		break
	}
	// Logging in to this host would take its ranks out of the batch system's sight.
	own, _ := os.Hostname()
	for i, h := range a.Hosts {
		a.Hosts[i].Counted = true
		if h.Name == getenv("SLURMD_NODENAME") || isShortFor(h.Name, own) || isShortFor(own, h.Name) {
			a.Hosts[i].Name = own
		}
	}
	return a, nil
}

func isShortFor(short, full string) bool {
	return strings.HasPrefix(strings.ToLower(full), strings.ToLower(short)+".")
}

func readSlurm(list string, getenv func(string) string) ([]Host, error) {
	hosts, err := ReadHosts(strings.NewReader(list))
	if err != nil {
		return nil, err
	}
	// Within a step the tasks are that step's, which may have fewer hosts than the job.
	for _, variable := range []string{"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"} {
		if getenv(variable) == "" {
			continue
		}
		problem := setSlurmSlots(hosts, getenv(variable))
		if problem == nil {
			return hosts, nil
		}
		err = cmp.Or(err, fmt.Errorf("%s is %.80q: %w", variable, getenv(variable), problem))
	}
	return hosts, err
}

// setSlurmSlots takes a list such as "4(x2),1", which has a number for each host.
func setSlurmSlots(hosts []Host, list string) error {
	rest := hosts
	for entry := range strings.SplitSeq(list, ",") {
		number, repeat, _ := strings.Cut(strings.TrimSuffix(strings.TrimSpace(entry), ")"), "(x")
		slots, slotsErr := strconv.Atoi(number)
		times, timesErr := strconv.Atoi(cmp.Or(repeat, "1"))
		switch {
		case slotsErr != nil || timesErr != nil || slots < 0 || slots > settings.MaxSize || times < 1:
			return errors.New("that is not a list such as 4(x2),1")
		case times > len(rest):
			return fmt.Errorf("that is for more than the %d hosts", len(hosts))
		}
		for i := range times {
			rest[i].Slots = slots
		}
		rest = rest[times:]
	}
	if len(rest) > 0 {
		return fmt.Errorf("that is for fewer than the %d hosts", len(hosts))
	}
	return nil
}
