package main

import (
	"context"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/internal/test/softverbs"
	"github.com/tryst/tryst/internal/tool/launch"
)

//go:embed twin
var twinSources embed.FS

// A contender is one configuration of one library, in one arena.
type contender struct {
	name       string
	arena      arena
	ours       bool // it is tryst: the work tree, or the baseline
	isBaseline bool
	tuned      bool
	// run runs the job until it ends. Its ranks connect to socket.
	run func(ctx context.Context, socket string, output io.Writer) error

	job     *job   // nil while it is not running
	cpus    string // where its ranks last ran
	retired bool   // it cannot start, or has hung too often
	hangs   int
}

// confine keeps an unbound job on two CPUs, however many the machine has.
func confine(a arena, argv ...string) ([]string, error) {
	if !a.unbound {
		return argv, nil
	}
	cpus, err := bench.CPUs(0)
	return append([]string{"taskset", "-c", bench.FormatCPUs(cpus[:min(2, len(cpus))])}, argv...), err
}

// tryst runs this program's own "rank" command, so it measures the work tree.
func tryst(a arena) *contender {
	return &contender{name: "tryst", arena: a, ours: true, run: func(ctx context.Context, socket string, output io.Writer) error {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		job := launch.Job{Ranks: a.ranks, Bind: !a.unbound, Stdout: output, Stderr: output}
		if job.Argv, err = confine(a, self, "rank", socket); err != nil {
			return err
		}
		if a == tcp {
			job.Env = []string{"TRYST_TRANSPORT=tcp"}
		}
		if a.transport != "rdma" {
			return launch.Run(ctx, job)
		}
		return onAdapter(a, func(fabric *softverbs.Fabric) error {
			job.Env = append(fabric.Env(), "TRYST_TRANSPORT=rdma")
			return launch.Run(ctx, job)
		})
	}}
}

// A library is an MPI installation, with the twin built against it.
type library struct {
	name, version string
	mpiexec, twin string
	openMPI       bool // else it is taken for one of MPICH's family
}

func installedPeers() ([]string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	return []string{filepath.Join(cache, "tryst/peers/openmpi/bin/mpicc"), filepath.Join(cache, "tryst/peers/mpich/bin/mpicc")}, nil
}

// build compiles the twin with mpicc, in dir.
func build(ctx context.Context, mpicc, dir string) (library, error) {
	mpicc, err := exec.LookPath(mpicc)
	if err != nil {
		return library{}, fmt.Errorf("%w; run scripts/install-peers, or give --mpicc", err)
	}
	// Debian has mpicc.mpich beside mpiexec.mpich.
	lib := library{name: "mpich", mpiexec: filepath.Join(filepath.Dir(mpicc), "mpiexec"+filepath.Ext(mpicc))}
	about, err := exec.CommandContext(ctx, lib.mpiexec, "--version").Output()
	if err != nil {
		return lib, fmt.Errorf("asking %s for its version: %w", lib.mpiexec, err)
	}
	if text := string(about); strings.Contains(text, "Open MPI") || strings.Contains(text, "OpenRTE") {
		lib.name, lib.openMPI = "openmpi", true
	}
	lib.version = regexp.MustCompile(`\d+(\.\d+)+`).FindString(string(about))

	if dir, err = os.MkdirTemp(dir, lib.name); err != nil {
		return lib, err
	}
	if err := os.CopyFS(dir, twinSources); err != nil {
		return lib, err
	}
	lib.twin = filepath.Join(dir, "twin", "twin")
	sources, err := fs.Glob(twinSources, "twin/*.c")
	if err != nil {
		return lib, err
	}
	for i, name := range sources {
		sources[i] = filepath.Join(dir, name)
	}
	// Not every wrapper records where its library is.
	libDir, err := filepath.Abs(filepath.Join(mpicc, "../../lib"))
	if err != nil {
		return lib, err
	}
	compile := exec.CommandContext(ctx, mpicc, append(sources, "-O2", "-o", lib.twin, "-Wl,-rpath,"+libDir)...)
	// conda's wrappers name a compiler that is not installed with them. The user's choice comes later, and wins.
	compile.Env = append([]string{"OMPI_CC=cc", "MPICH_CC=cc"}, os.Environ()...)
	if output, err := compile.CombinedOutput(); err != nil {
		return lib, fmt.Errorf("compiling the twin with %s: %w\n%s", mpicc, err, output)
	}
	return lib, nil
}

// contenders lists the library's configurations. No variable tunes a library
// beyond what the name states; most hold a job to its arena's transport.
func (lib library) contenders(a arena) []*contender {
	if a.transport == "rdma" {
		return lib.verbsContenders(a)
	}
	var all []*contender
	add := func(suffix string, tuned bool, env ...string) {
		all = append(all, &contender{name: lib.name + suffix, arena: a, tuned: tuned, run: lib.runner(a, env, nil)})
	}
	const noRendezvous = "UCX_RNDV_THRESH=inf"
	ucx, ob1 := []string{"UCX_TLS=self,sm"}, []string{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,sm"}
	if a == tcp {
		ucx = []string{"UCX_TLS=self,tcp", "UCX_NET_DEVICES=lo"}
		ob1 = []string{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo"}
	}
	if !lib.openMPI {
		if a.crowded {
			return nil // it never yields, so each hop takes a time slice
		}
		env := slices.Concat(ucx, []string{"FI_TCP_IFACE=lo"})
		if a == tcp {
			env = append(env, "MPIR_CVAR_NOLOCAL=1", "FI_PROVIDER=tcp")
		}
		add("", false, env...)
		add("+rndv-inf", true, slices.Concat(env, []string{noRendezvous})...)
		return all
	}
	// Without the last two, Open MPI takes UCX only for a Mellanox device.
	ucx = append(ucx, "OMPI_MCA_pml=ucx", "OMPI_MCA_pml_ucx_tls=any", "OMPI_MCA_pml_ucx_devices=any")
	if a.starts {
		// ob1 is Open MPI's default on one host, and has less to set up. Among so many, a rank
		// can tire of waiting for the launcher to answer its goodbye, which would fail the job.
		add("-ob1", false, append(ob1, "PRTE_MCA_prte_allowed_exit_without_sync=1", "OMPI_MCA_orte_allowed_exit_without_sync=1")...)
		return all
	}
	add("-ob1", false, ob1...)
	add("-ucx", false, ucx...)
	if !a.crowded {
		add("-ucx+rndv-inf", true, slices.Concat(ucx, []string{noRendezvous})...)
	}
	if a == shm || a == unbound {
		add("-ob1+no-cma", true, slices.Concat(ob1, []string{"OMPI_MCA_smsc=^cma", "OMPI_MCA_btl_vader_single_copy_mechanism=none"})...)
	}
	return all
}

// runner gives env to the launcher and its ranks, and rankEnv to the ranks alone.
func (lib library) runner(a arena, env, rankEnv []string) func(context.Context, string, io.Writer) error {
	args := []string{"-n", strconv.Itoa(a.ranks)}
	binding := "core"
	if a.unbound {
		binding = "none"
	}
	switch {
	case !lib.openMPI:
		args = append(args, "-bind-to", binding)
	case a.crowded:
		// Open MPI yields by itself only if it counts fewer cores than ranks.
		args = append(args, "--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1")
	default:
		args = append(args, "--bind-to", binding)
	}
	if lib.openMPI && os.Getuid() == 0 {
		args = append(args, "--allow-run-as-root") // as is usual in containers
	}
	return func(ctx context.Context, socket string, output io.Writer) error {
		argv, err := confine(a, lib.twin, socket)
		if err != nil {
			return err
		}
		if rankEnv != nil {
			argv = slices.Concat([]string{"env"}, rankEnv, argv)
		}
		return runLauncher(ctx, lib.mpiexec, slices.Concat(args, argv), env, output)
	}
}

// runLauncher runs a job to its end. If ctx ends first, the launcher gets a moment to end its ranks.
func runLauncher(ctx context.Context, path string, args, env []string, output io.Writer) error {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), output, output
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 3*time.Second
	return cmd.Run()
}
