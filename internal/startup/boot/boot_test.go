package boot

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/pmi"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "launcher" {
		fmt.Println(LauncherProcess())
		return
	}
	goleak.VerifyTestMain(m)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

// setEnvironment replaces whatever launcher the tests themselves run under.
func setEnvironment(t *testing.T, entries string) {
	for _, name := range []string{pmi.FD, "LOCAL_WORLD_SIZE", "KUBERNETES_SERVICE_HOST"} {
		t.Setenv(name, "")
	}
	for _, l := range launchers {
		t.Setenv(l.rankVariable, "")
	}
	for _, entry := range strings.Fields(entries) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

// lead returns a rank 0 that is listening on a port of its own, and its address.
func lead(t *testing.T, size int) (Job, string) {
	job := join(t, 0, size, "127.0.0.1:0", "secret")
	return job, job.(*rootJob).listener.Addr().String()
}

func join(t *testing.T, rank, size int, root, secret string) Job {
	job, err := Join(t.Context(), settings.Settings{Rank: rank, Size: size, Root: root, Secret: secret})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = job.Close() })
	return job
}

func cardOf(rank int) string { return strings.Repeat(fmt.Sprintf("%d =\n", rank), rank*100) }

func exchange(ctx context.Context, jobs ...Job) []error {
	errs := make([]error, len(jobs))
	var ranks sync.WaitGroup
	for i, job := range jobs {
		ranks.Go(func() { errs[i] = job.Exchange(ctx, cardOf(job.Rank())) })
	}
	ranks.Wait()
	return errs
}

func checkCards(t *testing.T, job Job) {
	t.Helper()
	for rank := range job.Size() {
		if card, err := job.Card(t.Context(), rank); err != nil || card != cardOf(rank) {
			t.Errorf("rank %d has %q, %v for the card of rank %d", job.Rank(), card, err, rank)
		}
	}
}

func TestInProcess(t *testing.T) {
	jobs := InProcess(3)
	if job, _ := Join(WithJob(t.Context(), jobs[2]), settings.Settings{}); job != jobs[2] {
		t.Error("Join ignored the job in its context")
	}
	if err := errors.Join(exchange(t.Context(), jobs...)...); err != nil {
		t.Fatal(err)
	}
	checkCards(t, jobs[1])

	jobs = InProcess(2)
	_ = jobs[1].Close()
	wantError(t, jobs[0].Exchange(t.Context(), ""), "rank 1 left")
}

func TestCardsOutliveRankZero(t *testing.T) {
	zero, root := lead(t, 3)
	one := join(t, 1, 3, root, "secret")
	if err := errors.Join(exchange(t.Context(), zero, one, join(t, 2, 3, root, "secret"))...); err != nil {
		t.Fatal(err)
	}
	checkCards(t, zero)
	_ = zero.Close()
	checkCards(t, one)
	if !one.OneHost() {
		t.Error("a root on loopback should mean one host")
	}
}

func TestRankZeroMayStartLast(t *testing.T) {
	placeholder, root := lead(t, 2)
	_ = placeholder.Close()
	one := join(t, 1, 2, root, "secret")
	early := make(chan error, 1)
	go func() { early <- exchange(t.Context(), one)[0] }()
	time.Sleep(20 * time.Millisecond)
	if err := errors.Join(exchange(t.Context(), join(t, 0, 2, root, "secret"))[0], <-early); err != nil {
		t.Fatal(err)
	}
}

func TestMistakesFailEveryRank(t *testing.T) {
	for want, other := range map[string]struct{ rank, size int }{
		"two processes have a TRYST_RANK of 1":           {1, 3},
		"rank 2 has a TRYST_SIZE of 4, but rank 0 has 3": {2, 4},
	} {
		zero, root := lead(t, 3)
		for _, err := range exchange(t.Context(), zero, join(t, 1, 3, root, "secret"), join(t, other.rank, other.size, root, "secret")) {
			wantError(t, err, want)
		}
	}
}

func TestSecondRankZero(t *testing.T) {
	_, root := lead(t, 2)
	_, err := Join(t.Context(), settings.Settings{Size: 2, Root: root, Secret: "secret"})
	wantError(t, err, "second rank 0")
}

func TestWrongSecretFailsOnlyItsRank(t *testing.T) {
	zero, root := lead(t, 2)
	done := make(chan error, 1)
	go func() { done <- exchange(t.Context(), zero)[0] }()
	wantError(t, exchange(t.Context(), join(t, 1, 2, root, "typo"))[0], "same TRYST_SECRET")
	if err := errors.Join(exchange(t.Context(), join(t, 1, 2, root, "secret"))[0], <-done); err != nil {
		t.Fatal(err)
	}
}

func TestRankThatLeavesFailsTheMeeting(t *testing.T) {
	zero, root := lead(t, 3)
	done := make(chan error, 1)
	go func() { done <- exchange(t.Context(), zero)[0] }()
	one := join(t, 1, 3, root, "secret").(*rootJob)
	conn, err := one.reachRoot(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_, _ = one.trade(deaf{conn}, "")
	_ = conn.Close()
	wantError(t, <-done, "rank 1 left")
}

type deaf struct{ net.Conn }

func (deaf) Read([]byte) (int, error) { return 0, net.ErrClosed }

func TestContextEndsTheWait(t *testing.T) {
	zero, _ := lead(t, 3)
	_, mute := lead(t, 2)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	errs := exchange(ctx, zero, join(t, 1, 2, mute, "secret"), InProcess(2)[0])
	for i, err := range errs {
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("job %d: %v", i, err)
		}
	}
	wantError(t, errs[0], "ranks [1 2]")
}

func TestHowAProcessWasStarted(t *testing.T) {
	const meet = " TRYST_ROOT=127.0.0.1:1 TRYST_SECRET=s"
	for _, c := range []struct {
		environ, want string
		launched      bool
	}{
		{"", "rank 0 of 1", false},
		{"SLURM_PROCID=0 SLURM_NTASKS=4", "rank 0 of 1", false},
		{"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", "rank 0 of 1", false},
		{"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMI_FD=999999 PMI_RANK=0 PMI_SIZE=1 PMI_JOBID=7.0", "rank 0 of 1", false},
		{"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0", "rank 0 of 1", false},
		{"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_JOB_ID=7 SLURM_STEP_ID=1 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0", "use srun --mpi=pmix", true},
		{"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 RANK=1 WORLD_SIZE=4" + meet, "rank 1 of 4", true},
		{"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PALS_RANKID=1", "Cray PALS started", true},
		{"SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4 PMI_FD=999999 PMI_RANK=0 PMI_SIZE=1 PMI_JOBID=7.0" + meet, "rank 2 of 4", true},
		{"RANK=1", "rank 0 of 1", false},
		{"RANK=0 WORLD_SIZE=1 TORCHELASTIC_RUN_ID=x", "rank 0 of 1", false},
		{"RANK=1 WORLD_SIZE=4 TORCHELASTIC_RUN_ID=x", "set TRYST_ROOT and TRYST_SECRET once", true},
		{"RANK=1 WORLD_SIZE=4 MASTER_ADDR=127.0.0.1 MASTER_PORT=1", "export TRYST_SECRET=$(openssl", true},
		{"RANK=1 WORLD_SIZE=4 MASTER_ADDR=127.0.0.1 MASTER_PORT=http TRYST_SECRET=s", "MASTER_PORT", true},
		{"RANK=1 WORLD_SIZE=4 TORCHELASTIC_RUN_ID=x PMI_FD=999999 PMI_RANK=0 PMI_SIZE=2" + meet, "rank 1 of 4", true},
		{"PALS_RANKID=0", "set TRYST_SIZE, TRYST_ROOT and TRYST_SECRET once", true},
		{"ALPS_APP_PE=1", "Cray ALPS started", true},
		{"ALPS_APP_PE=1 TRYST_SIZE=2" + meet, "rank 1 of 2", true},
		{"JSM_NAMESPACE_RANK=1 JSM_NAMESPACE_SIZE=2" + meet, "rank 1 of 2", true},
		{"FLUX_TASK_RANK=1 FLUX_JOB_SIZE=2", "Flux started", true},
		{"MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=2", "mpirun_rsh started", true},
		{"HOROVOD_RANK=1 HOROVOD_SIZE=2", "Horovod started", true},
		{"SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4", "use srun --mpi=pmix or srun --mpi=pmi2, or set TRYST_ROOT and TRYST_SECRET", true},
		{"SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4" + meet, "rank 2 of 4", true},
		{"SLURM_PROCID=4 SLURM_STEP_NUM_TASKS=4" + meet, "SLURM_PROCID", true},
		{"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3" + meet, "rank 1 of 3", true},
		{"PMI_ID=1 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", "use mpiexec.hydra without that flag, or set TRYST_SIZE, TRYST_ROOT and TRYST_SECRET once", true},
		{"PMI_ID=1 TRYST_SIZE=2" + meet, "rank 1 of 2", true},
		{"PMIX_RANK=1" + meet, "set TRYST_SIZE once", true},
		{"PMIX_RANK=1 TRYST_SIZE=2" + meet, "rank 1 of 2", true},
		{"TRYST_RANK=1 TRYST_SIZE=2", "set TRYST_ROOT and TRYST_SECRET too", true},
		{"TRYST_SIZE=2", "set TRYST_RANK, TRYST_ROOT and TRYST_SECRET too", false},
		{meet, "set TRYST_RANK and TRYST_SIZE too", false},
		{"PMI_FD=999999 PMI_RANK=0 PMI_SIZE=2", "not a socket from the launcher", true},
		{"PMI_FD=999999 PMI_RANK=0 PMI_SIZE=2 TRYST_RANK=0 TRYST_SIZE=1", "rank 0 of 1", true},
	} {
		t.Run(c.environ, func(t *testing.T) {
			setEnvironment(t, c.environ)
			s, err := settings.Load(strings.Fields(c.environ))
			if err != nil {
				t.Fatal(err)
			}
			job, err := Join(t.Context(), s)
			got := fmt.Sprint(err)
			if err == nil {
				got = fmt.Sprintf("rank %d of %d", job.Rank(), job.Size())
			}
			if launched := Launched(strings.Fields(c.environ)); !strings.Contains(got, c.want) || launched != c.launched {
				t.Errorf("got %q, launched %v; want %q, %v", got, launched, c.want, c.launched)
			}
		})
	}
}

func TestRanksMeetBesideATakenMasterPort(t *testing.T) {
	for _, sign := range []string{"", "TORCHELASTIC_RUN_ID=x"} {
		// The store takes connections, and never answers.
		store, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		var jobs []Job
		for rank := range 3 {
			setEnvironment(t, fmt.Sprintf("RANK=%d WORLD_SIZE=3 MASTER_ADDR=127.0.0.1 MASTER_PORT=%d %s", rank, store.Addr().(*net.TCPAddr).Port, sign))
			jobs = append(jobs, join(t, -1, 0, "", "secret"))
		}
		// Only the store's port and rank 0's are this test's to dial.
		taken, port := store.Addr().(*net.TCPAddr).Port, jobs[0].(*rootJob).listener.Addr().(*net.TCPAddr).Port
		for _, job := range jobs[1:] {
			ports := &job.(*rootJob).ports
			if !ports.Contains(port) || ports.Contains(taken) != (sign == "") && taken < math.MaxUint16-rootPorts {
				t.Fatalf("rank 0 is at %d and the store at %d, but others would try %v", port, taken, ports)
			}
			if ports.Last = port; port != taken+1 {
				ports.First = port
			}
		}
		if err := errors.Join(exchange(t.Context(), jobs...)...); err != nil {
			t.Fatal(err)
		}
		checkCards(t, jobs[2])
	}
}

func TestMasterOnLoopbackNeedNotMeanOneHost(t *testing.T) {
	for variables, want := range map[string]bool{
		"": true, "LOCAL_WORLD_SIZE=4": true, "LOCAL_WORLD_SIZE=2": false, "KUBERNETES_SERVICE_HOST=192.0.2.1": false,
	} {
		setEnvironment(t, "RANK=1 WORLD_SIZE=4 MASTER_ADDR=localhost MASTER_PORT=1 "+variables)
		if got := join(t, -1, 0, "", "secret").OneHost(); got != want {
			t.Errorf("with %q, one host: %v", variables, got)
		}
	}
}

func TestLauncherIsFoundPastWrappers(t *testing.T) {
	setEnvironment(t, "")
	const wrapped = `sh -c '"$0" launcher; :' "$0"; :`
	for variables, want := range map[string]int{
		"":                               0,
		"PMI_FD=3 PMI_RANK=1 PMI_SIZE=2": os.Getpid(),
		"OMPI_COMM_WORLD_RANK=1":         os.Getpid(),
		"RANK=0 WORLD_SIZE=2":            os.Getpid(),
		"TRYST_RANK=1":                   os.Getpid(),
	} {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", wrapped, os.Args[0])
		cmd.Env = append(os.Environ(), strings.Fields(variables)...)
		if got, err := cmd.Output(); err != nil || string(got) != fmt.Sprintln(want) {
			t.Errorf("with %q: got %q, %v; want %d", variables, got, err, want)
		}
	}
}
