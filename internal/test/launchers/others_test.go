package launchers

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	onOneHost  = ring("shm", "shm", "shm", "shm")
	onTwoHosts = ring("tcp", "shm", "tcp", "shm")
	hidden     = slices.Repeat([]string{"hidden"}, 4)
)

// atRoot starts a command line whose job meets at host, with the secret "KNOWN TO THE JOB".
func atRoot(host string) []string {
	return []string{"sh", "-c", `export TRYST_ROOT=$0:7000 TRYST_SECRET="$(echo known to the job | tr a-z A-Z)"; exec "$@"`, host}
}

// stranded is a rank that prints its exit status, so that no launcher ends the others before they have spoken.
var stranded = []string{"sh", "-c", `"$0" rank; echo status $?`, program}

// wantRefusal checks that four stranded ranks, with no way to find each other, ran as no job at all.
func (j *job) wantRefusal(remedy string) {
	j.t.Helper()
	j.wantLines(slices.Repeat([]string{"status 1"}, 4)...)
	j.wantEnd(0, "without PMI-1", remedy, "TRYST_ROOT and TRYST_SECRET")
}

func TestSlurm(t *testing.T) {
	needsLaunchers(t)
	slurmbox, err := filepath.Abs("../../../scripts/slurmbox")
	ok(t, err)
	srun := func(t *testing.T, prefix []string, args ...string) *job {
		return run(t, slices.Concat([]string{slurmbox}, prefix, []string{"srun", "--overcommit", "-N", "2", "-n", "4"}, args)...)
	}
	for _, mpi := range []string{"--mpi=pmi2", "--mpi=pmix"} {
		t.Run(mpi, func(t *testing.T) { srun(t, nil, mpi, program, "rank").wantLines(onTwoHosts...) })
		t.Run(mpi+" with a failing rank", func(t *testing.T) {
			j := srun(t, []string{"env", "FAILING_RANK=2"}, mpi, "--kill-on-bad-exit", program, "rank")
			if _ = j.Wait(); j.ProcessState.ExitCode() <= 0 || !strings.Contains(j.stderr.String(), "srun: error: node") {
				t.Error(j)
			}
		})
	}
	t.Run("at a root", func(t *testing.T) { srun(t, atRoot("node1"), "--mpi=none", program, "rank").wantLines(onTwoHosts...) })
	t.Run("alone", func(t *testing.T) {
		srun(t, nil, append([]string{"--mpi=none"}, stranded...)...).wantRefusal("srun --mpi=pmix")
	})
	t.Run("secret", func(t *testing.T) {
		srun(t, nil, "--mpi=pmix", program, "secret").wantLines(hidden...)
		srun(t, atRoot("node1"), program, "secret", "KNOWN TO THE JOB").wantLines("shown", "shown", "shown", "shown")
	})
	t.Run("a shell runs lone programs", func(t *testing.T) {
		alone := ring("self")[0]
		run(t, slurmbox, "sh", "-ec", `for mpi in pmi2 pmix; do srun -n 1 --mpi=$mpi sh -c "$0 rank; $0 rank"; done`, program).wantLines(alone, alone, alone, alone)
		// The script command gives srun a terminal. The other task's shell has no input, and ends.
		j := start(t, program+" rank; exit\n", slurmbox, "script", "-qec", "srun -N 2 --mpi=pmi2 --pty bash --norc", os.DevNull)
		if j.wantEnd(0); !strings.Contains(j.stdout.String(), alone) {
			t.Error(j)
		}
	})
	t.Run("a step within a step", func(t *testing.T) {
		run(t, slurmbox, "salloc", "--overcommit", "-N", "2", "-n", "4", "srun", "-N", "1", "-n", "1", "--mpi=pmi2",
			"srun", "--overlap", "--distribution=block", "--overcommit", "-N", "2", "-n", "4", "--mpi=pmix", program, "rank").wantLines(onTwoHosts...)
	})
	t.Run("a batch script is one process", func(t *testing.T) {
		output := filepath.Join(t.TempDir(), "output")
		run(t, slurmbox, "sh", "-ec", `sbatch --overcommit -n 4 -o "$1" --wrap "$0 rank"; until grep -qs . "$1"; do sleep 0.1; done`, program, output).wantEnd(0)
		if got, err := os.ReadFile(output); string(got) != ring("self")[0]+"\n" {
			t.Errorf("%q, %v", got, err)
		}
	})
}

// onHead runs a command line on the head, with its name and its own process IDs.
func (c *cluster) onHead(t *testing.T, parts ...[]string) *job {
	t.Helper()
	return run(t, c.hosts[0].inside(slices.Concat(parts...)...)...)
}

const twoHosts = "node1:2,node2:2"

func (c *cluster) testHydra(t *testing.T) {
	here := []string{"mpiexec.hydra", "-n", "4"}
	away := []string{"mpiexec.hydra", "-launcher-exec", c.dir + "/ssh", "-hosts", twoHosts, "-n", "4"}
	c.onHead(t, here, []string{program, "rank"}).wantLines(onOneHost...)
	c.onHead(t, away, []string{program, "rank"}).wantLines(onTwoHosts...)
	// This way it gives a port to connect to, in place of a descriptor.
	c.onHead(t, []string{"mpiexec.hydra", "-pmi-port", "-n", "4"}, stranded).wantRefusal("without that flag")

	j := c.onHead(t, here, []string{"env", "FAILING_RANK=2", program, "rank"})
	if _ = j.Wait(); j.ProcessState.ExitCode() <= 0 { // below 0, the test ran out of patience
		t.Errorf("a rank failed, and did not end the job: %v", j)
	}
}

func (c *cluster) testOpenMPI(t *testing.T) {
	away := c.testMpirun(t, "mpirun.openmpi", "plm_rsh_agent")
	c.onHead(t, atRoot("node1"), away, []string{"-x", "TRYST_ROOT", "-x", "TRYST_SECRET", program, "rank"}).wantLines(onTwoHosts...)
}

// Open MPI 5 keeps its libpmix in a folder of its own.
func (c *cluster) testOpenMPI5(t *testing.T) {
	mpirun := filepath.Join(*openMPI5, "bin/mpirun")
	c.testMpirun(t, mpirun, "plm_ssh_agent")
	j := c.onHead(t, []string{mpirun, "--allow-run-as-root", "--oversubscribe", "-n", "2", c.tryst, "doctor", "--transport", "shm"})
	if j.wantEnd(0); !strings.Contains(j.stdout.String(), "Open MPI: rank 1 joins through PMIx, with "+*openMPI5) {
		t.Error(j)
	}
}

// testMpirun returns the command line that starts four ranks on two hosts.
func (c *cluster) testMpirun(t *testing.T, mpirun, sshParameter string) (away []string) {
	here := []string{mpirun, "--allow-run-as-root", "--oversubscribe", "-n", "4"}
	away = slices.Concat(here, []string{"--mca", sshParameter, c.dir + "/ssh", "--host", twoHosts, "--map-by", "ppr:2:node", "--bind-to", "none"})
	c.onHead(t, here, []string{program, "rank"}).wantLines(onOneHost...)
	c.onHead(t, away, []string{program, "rank"}).wantLines(onTwoHosts...)
	c.onHead(t, here, []string{program, "secret"}).wantLines(hidden...)
	c.onHead(t, here, []string{"env", "FAILING_RANK=2", program, "rank"}).wantEnd(3)
	j := c.onHead(t, here, []string{program, "parent"})
	if j.wantEnd(0); strings.Count(j.stdout.String(), "its children cannot") != 4 {
		t.Error(j)
	}
	return away
}

// The first host is told that the master is localhost, and sshd has the master's port, as torchrun's store would.
func (c *cluster) testTorchrunVariables(t *testing.T) {
	var ranks []*job
	for rank, master := range []string{"localhost", "localhost", "node1", "node1"} {
		ranks = append(ranks, run(t, c.hosts[1+rank/2].inside("env", fmt.Sprint("RANK=", rank), "WORLD_SIZE=4", "LOCAL_WORLD_SIZE=2",
			"MASTER_ADDR="+master, "MASTER_PORT=22", "TRYST_SECRET=known to the job", program, "rank")...))
	}
	for rank, j := range ranks {
		j.wantLines(onTwoHosts[rank])
	}
}
