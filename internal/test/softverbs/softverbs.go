// Package softverbs is an RDMA adapter in software, for tests and for bench/compare. It builds a
// libibverbs (adapter/) that connects any number of processes of this host, and needs no privilege.
//
// It is strict where hardware is: keys, bounds, access rights, queue depths, states, addresses,
// partitions and receiver-not-ready. It counts verbs, and plays different devices (Device).
//
// The process that posts a request does the copying, so a time taken on it is the host's share of a
// message, and never the speed of a network. It pins no page, so it cannot show that a registration
// is stale. Soft-RoCE can.
//
// It is a part of tryst's own tests, not API.
package softverbs

import (
	"crypto/sha256"
	"embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

//go:embed adapter
var sources embed.FS

const (
	fabricVariable = "SOFTVERBS_FABRIC"
	libraryName    = "libibverbs.so.1"

	// These describe the start of struct fabric.
	maxLID   = 1024
	contexts = 511
)

// A Fabric is the folder through which processes reach each other.
type Fabric struct{ dir, library string }

// New builds the library, unless the user's cache has it, and makes a fabric with these devices.
func New(devices ...Device) (*Fabric, error) {
	library, err := build()
	if err != nil {
		return nil, err
	}
	// The pages of a file on a disk would fault after each writeback.
	dir, err := os.MkdirTemp("/dev/shm", "softverbs")
	if err != nil {
		return nil, err
	}
	f := &Fabric{dir, library}
	if err := errors.Join(os.WriteFile(f.file(), nil, 0o600), WriteSysfs(dir, devices...)); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Current returns the fabric that this process was started on, or nil.
func Current() *Fabric {
	if dir := os.Getenv(fabricVariable); dir != "" {
		return &Fabric{dir: dir}
	}
	return nil
}

func (f *Fabric) file() string { return filepath.Join(f.dir, "fabric") }

// Close removes the fabric.
func (f *Fabric) Close() error { return os.RemoveAll(f.dir) }

// Env returns the variables that put a program of tryst's on the fabric.
func (f *Fabric) Env() []string {
	path := filepath.Dir(f.library)
	if usual := os.Getenv("LD_LIBRARY_PATH"); usual != "" {
		path += ":" + usual
	}
	return append(f.variables(), "LD_LIBRARY_PATH="+path)
}

// PreloadEnv is Env for a program that is linked to the real libibverbs, such as UCX.
func (f *Fabric) PreloadEnv() []string { return append(f.variables(), "LD_PRELOAD="+f.library) }

func (f *Fabric) variables() []string {
	return []string{fabricVariable + "=" + f.dir, "SOFTVERBS_MAKER=" + strconv.Itoa(os.Getpid()), "SYSFS_PATH=" + f.dir}
}

// Command returns a command that runs this program again, on the fabric.
func (f *Fabric) Command(args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Args[0], cmd.Env = os.Args[0], append(os.Environ(), f.Env()...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Main is for a TestMain. It calls run in a process that is on a fabric with these devices, and
// returns its exit status. If the adapter cannot be built, it says why and calls run here.
func Main(run func() int, devices ...Device) int {
	if Current() != nil {
		return run()
	}
	f, err := New(devices...)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return run()
	}
	defer f.Close()
	cmd := f.Command(os.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// Counts are the verbs that all processes have called on a fabric.
type Counts struct {
	Sends, Writes, Reads   uint64 // work requests
	Signaled, Inline       uint64 // those of them with that flag
	Registrations, Relaxed uint64 // all, and those with relaxed ordering
	NotReady               uint64 // SENDs that found no receive posted
}

// Counts returns the totals so far.
func (f *Fabric) Counts() (total Counts, err error) {
	file, err := os.Open(f.file())
	if err != nil {
		return total, err
	}
	defer file.Close()
	var each [contexts][16]uint64
	if err := binary.Read(io.NewSectionReader(file, maxLID, int64(binary.Size(&each))), binary.NativeEndian, &each); err != nil {
		return total, fmt.Errorf("no process has opened a device of the fabric: %w", err)
	}
	fields := []*uint64{&total.Sends, &total.Writes, &total.Reads, &total.Signaled, &total.Inline, &total.Registrations, &total.Relaxed, &total.NotReady}
	for _, counts := range each {
		for i, field := range fields {
			*field += counts[i]
		}
	}
	return total, nil
}

// SetPort drops the port with a LID, or brings it back, and tells those who have its device open.
func (f *Fabric) SetPort(lid int, up bool) error {
	const portActive, portError = 9, 10
	dropped, event := byte(1), uint32(portError)
	if up {
		dropped, event = 0, portActive
	}
	file, err := os.OpenFile(f.file(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte{dropped}, int64(lid))
	return errors.Join(err, file.Close(), f.Raise(lid, event, 1))
}

// Raise gives an ibv_event_type, about a port or a queue pair, to those who have a device open.
func (f *Fabric) Raise(lid int, event, number uint32) error {
	pipes, err := filepath.Glob(filepath.Join(f.dir, fmt.Sprintf("events-%d???", lid)))
	for _, name := range pipes {
		if pipe, gone := os.OpenFile(name, os.O_RDWR, 0); gone == nil {
			err = errors.Join(err, binary.Write(pipe, binary.NativeEndian, [2]uint32{event, number}), pipe.Close())
		}
	}
	return err
}

// build returns the path of the library, whose folder is named after its sources.
func build() (string, error) {
	names, err := fs.Glob(sources, "adapter/*")
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, name := range names {
		text, _ := sources.ReadFile(name) // It is embedded.
		hash.Write(text)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "tryst", fmt.Sprintf("softverbs-%x", hash.Sum(nil)[:8]))
	library := filepath.Join(dir, libraryName)
	if _, err := os.Stat(library); err == nil {
		return library, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(dir, "build")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	if err := os.CopyFS(scratch, sources); err != nil {
		return "", err
	}
	args := []string{"-O2", "-flto", "-Wall", "-Wextra", "-shared", "-fPIC", "-pthread", "-Wl,-Bsymbolic", "-o", libraryName}
	for _, name := range names {
		if filepath.Ext(name) == ".c" {
			args = append(args, name)
		}
	}
	cc := exec.Command("cc", args...)
	cc.Dir = scratch
	if output, err := cc.CombinedOutput(); err != nil {
		return "", fmt.Errorf("the software adapter needs a C compiler and infiniband/verbs.h (Debian: libibverbs-dev): %w\n%s", err, output)
	}
	// Another process may be building it too, and a rename shows nobody half a file.
	return library, os.Rename(filepath.Join(scratch, libraryName), library)
}
