package main

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestRunInAnAllocation(t *testing.T) {
	const ssh = `sh -c 'ON=$0 exec sh -c "$1"'`
	t.Setenv("SLURM_TASKS_PER_NODE", "2,1")
	t.Setenv("SLURM_JOB_CPUS_PER_NODE", "2")
	for _, c := range []struct{ nodes, env, flags, want string }{
		{"n[1-2]", "", "", "0@n1 1@n1 2@n2"},
		{"n[1-2]", "", "-n 1", "0@n1"},
		{"n[1-2]", "", "-n 4", "4 ranks do not fit in the 3 slots that Slurm has allocated"},
		{"n[1-2]", "", "--hosts other", "0@other"},
		{"n[1-2]", "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", "-n 1", "0@ "},
		{"n[2-1]", "", "-n 1", "SLURM_JOB_NODELIST"},
		{"localhost", "", "", "0@ 1@ "},
		{"localhost", "", "-n 3", "0@ 1@ 2@ "},
	} {
		cmd := trystRun(slices.Concat([]string{"--ssh", ssh}, strings.Fields(c.flags), []string{"sh", "-c", "echo $PMI_RANK@$ON"})...)
		cmd.Env = slices.Concat(os.Environ(), strings.Fields(c.env), []string{"SLURM_JOB_NODELIST=" + c.nodes})
		output, err := cmd.CombinedOutput()
		got := strings.Join(slices.Sorted(slices.Values(strings.Fields(string(output)))), " ")
		if err == nil && got != strings.TrimSpace(c.want) || err != nil && !strings.Contains(string(output), c.want) {
			t.Errorf("%+v: got %q, %v", c, output, err)
		}
	}
}

func TestRunCanLeaveItsInputAlone(t *testing.T) {
	input, feed, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	_, _ = feed.WriteString("next turn\n") // The pipe has room.
	_ = feed.Close()
	for _, where := range []string{"-n=1", "--hosts=localhost"} {
		cmd := trystRun(where, "--stdin", "none", "cat")
		cmd.Stdin = input
		if output, err := cmd.CombinedOutput(); err != nil || len(output) > 0 {
			t.Errorf("%s: %q, %v", where, output, err)
		}
	}
	if left, err := io.ReadAll(input); string(left) != "next turn\n" {
		t.Errorf("the input still has %q, %v", left, err)
	}
}

func TestBenchStartsItsOwnRanksInAStepOfOneTask(t *testing.T) {
	cmd := trystRun()
	cmd.Args = []string{commandName, "bench", "latency", "-m", "8:8", "-i", "1", "-x", "0"}
	cmd.Env = append(os.Environ(), "SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=1")
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "shm") {
		t.Errorf("%v:\n%s", err, output)
	}
}
