package layers

// Our packages go by their folders, and others by their import paths. In either, a
// final "/..." takes in all that is below. The rules are not for test files.

// A package imports only from the layers before its own. Every package with code is in one.
var layers = [][]string{
	// The library.
	{
		"cgo", "internal/wire", "internal/list", "internal/startup/pmi", "internal/startup/pmix", "internal/core/errs",
		"internal/sys/cpu", "internal/sys/arena", "internal/sys/poller", "internal/sys/keepalive", "internal/sys/logqueue",
		"internal/sys/shortage", "internal/core/agreement", "internal/core/planned/admission",
	},
	{
		"internal/trial", "internal/transport", "internal/sys/machine", "internal/core/buffer",
		"internal/core/sched", "internal/core/match", "internal/core/collective", "internal/core/check",
	},
	{"eager", "rendezvous", "internal/core/rounds", "internal/core/failure", "internal/transport/loopback", "internal/startup/handshake"},
	{"internal/settings", "internal/profile", "internal/core/recovery", "internal/inspect"},
	{"shm", "rdma", "tcp", "selector", "internal/startup/boot", "internal/trace", "internal/core/snapshot"},
	{"internal/core/callsite", "internal/core/clocksync", "internal/core/budget"},
	{"internal/core/planned"},
	{"internal/core", "internal/startup/mesh"},
	{"internal/service"},
	{"engine"},
	{"engine/netconn"},

	// What is built on it. Being in later layers, none of it can get into a user's program.
	{"internal/tool/jsonlimit"},
	{"internal/tool/tune/files", "internal/tool/tune/replay"},
	{
		"engine/enginetest", "internal/test/sim", "internal/test/interleave/sched", "internal/transport/transporttest",
		"internal/tool/launch", "internal/tool/force", "internal/tool/tune", "internal/tool/tune/kernelview", "internal/tool/vet", "internal/test/skip", "internal/test/softverbs",
		"examples/graph", "examples/stencil/heat", "examples/sweep/light",
	},
	{"bench", "internal/tool/tune/gain", "internal/tool/tune/view", "internal/test/interleave/ranks", "examples/..."},
	{"internal/tool/tune/calibrate", "internal/tool/doctor", "internal/tool/look"},
	{"bench/fabric"},
	{"bench/suite"},
	{"bench/view"},
	{"cmd/tryst", "bench/compare", "bench/services"},
}

// What engine reaches, every user's program links. Beside the standard library it may have
// libraryModules, and of the standard library anything but commandOnly.
var (
	libraryModules = []string{"golang.org/x/sys/...", "github.com/Mellanox/rdmamap"}
	commandOnly    = []string{"flag", "go/...", "html/...", "image/...", "net/http/...", "os/exec", "os/signal", "testing/...", "text/template"}
)

var bans = []struct {
	who, what []string
	why       string
}{
	{
		who: []string{
			"eager", "rendezvous", "selector", "internal/core/match", "internal/core/collective", "internal/core/agreement",
			"internal/core/planned/admission", "internal/wire", "internal/startup/pmi", "internal/profile", "internal/list",
			"internal/core/rounds", "internal/core/sched", "internal/core/planned", "internal/core/check", "internal/core/callsite", "internal/core/clocksync",
		},
		what: []string{"os/...", "net/...", "syscall", "golang.org/x/sys/unix"},
		why:  "it does no I/O",
	},
	{
		who:  []string{"shm", "rdma", "tcp", "eager", "internal/transport/loopback"},
		what: []string{"rendezvous", "selector", "internal/core/match"},
		why:  "a transport knows nothing of tags or protocols",
	},
	{
		who:  []string{"internal/core/...", "internal/startup/mesh"},
		what: []string{"shm", "rdma", "tcp", "eager", "cgo", "internal/sys/machine", "internal/sys/poller"},
		why:  "it takes its transports and its machine as arguments, so that tests can supply others",
	},
	{
		who:  []string{"internal/core/failure"},
		what: []string{"os/...", "net/...", "golang.org/x/sys/unix", "internal/core/sched"},
		why:  "it is a state machine, which does no I/O and never waits",
	},
	{
		who:  []string{"internal/core/planned", "internal/core/callsite", "internal/core/clocksync"},
		what: []string{"internal/core/failure", "internal/core/check", "internal/core/callsite", "internal/core/match"},
		why:  "the parts of the core meet only in package core",
	},
	{
		who:  []string{"examples/..."},
		what: []string{"internal/...", "bench/...", "cgo", "eager", "rdma", "rendezvous", "selector", "shm", "tcp"},
		why:  "an example has only what a user has",
	},
}

// Only these files import "C" or unsafe. Keep them few and small, and say in each what makes it sound.
var onlyIn = map[string][]string{
	"C": {"cgo/...", "internal/startup/pmix/bridge.go"},
	"unsafe": {
		"cgo/device.go", "cgo/memory.go", "cgo/queues.go",
		"eager/word.go",
		"engine/unsafe.go",
		"internal/sys/arena/mapping.go",
		"internal/core/buffer/aligned.go",
		"internal/sys/cpu/cpu_amd64.go", "internal/sys/cpu/publish_amd64.go",
		"internal/tool/tune/kernelview/probes.go", "internal/tool/tune/kernelview/programs.go",
		"internal/sys/poller/syscall.go",
		"shm/syscall.go",
		"tcp/syscall.go",
	},
}

// offered are the packages for users. Any other that Go lets them import must disown them.
var offered = []string{"engine", "engine/enginetest", "engine/netconn"}
