package launch

// Two hosts of a list may be one machine, under two names or two users. So before bound
// ranks start, each keeper tells the top which CPUs it has, and the top answers with the
// seats of those that have the same.

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A seat is the place of a host's ranks among all those that share their CPUs.
type seat struct{ Before, Total int }

func allowedCPUs() (cpus []int, err error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, fmt.Errorf("finding the CPUs to bind to: %w", err)
	}
	for cpu := range len(set) * strconv.IntSize {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// bindThread sets the CPUs that the next rank inherits.
func bindThread(cpus []int) error {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return unix.SchedSetaffinity(0, &set)
}

// divide returns the CPUs of each of the keeper's ranks.
func (p plan) divide(allowed []int, s seat) [][]int {
	t := readTopology(os.DirFS("/sys/devices/system/cpu"), allowed)
	if p.WholeCores {
		return t.wholeCores(s.Total)[s.Before:]
	}
	return t.threads(s.Total)[s.Before:]
}

// askForSeat has the ranks start once the top has answered.
func (k *keeper) askForSeat(p program) error {
	cpus, err := allowedCPUs()
	if err != nil {
		return err
	}
	machine, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		machine = []byte(k.Host.Name)
	}
	k.unseated = &p
	k.parent.send(message{Kind: kindMachine, Rank: k.First, Value: fmt.Sprint(string(machine), cpus)})
	return nil
}

// noteMachine hears which CPUs the host whose first rank is m.Rank has.
func (k *keeper) noteMachine(m message) {
	switch {
	case !k.isTop():
		k.parent.send(m)
	case k.machines != nil:
		if k.machines[m.Rank] = m.Value; len(k.machines) == len(k.Below) {
			k.giveSeats()
		}
	}
}

// giveSeats answers once: when all hosts have asked, or when one has failed and may never ask.
func (k *keeper) giveSeats() {
	if k.machines != nil {
		k.tellBranches(message{Kind: kindSeats, Seats: sharedSeats(k.Below, k.machines)})
		k.machines = nil
	}
}

// sharedSeats has a seat for each host that shares its machine, by the host's first rank.
func sharedSeats(shares []share, machines map[int]string) map[int]seat {
	totals, before := map[string]int{}, map[int]int{}
	for _, s := range shares {
		if machine, known := machines[s.First]; known {
			before[s.First] = totals[machine]
			totals[machine] += s.Ranks
		}
	}
	seats := map[int]seat{}
	for _, s := range shares {
		if machine, known := machines[s.First]; known && totals[machine] > s.Ranks {
			seats[s.First] = seat{before[s.First], totals[machine]}
		}
	}
	return seats
}

func (k *keeper) takeSeat(m message) {
	k.tellBranches(m)
	p := k.unseated
	if k.unseated = nil; p == nil || k.ending() {
		return
	}
	s, shared := m.Seats[k.First]
	if !shared || s.Before < 0 || s.Before+k.Ranks > s.Total || s.Total > k.Size {
		s = seat{Total: k.Ranks}
	}
	if err := k.startRanks(*p, s); err != nil {
		k.fail(k.startFailure(err))
	}
}
