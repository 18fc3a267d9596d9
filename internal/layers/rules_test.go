package layers

// Our packages go by their folders, and others by their import paths. In either, a
// final "/..." takes in all that is below. The rules are not for test files.

// A package imports only from the layers before its own. Every package with code is in one.
var layers = [][]string{
	// The library.
	{
		"cgo", "internal/wire", "internal/pmi", "internal/list", "internal/cpu", "internal/arena", "internal/poller",
		"internal/silence", "internal/logqueue", "internal/shortage", "internal/jsonlimit", "internal/collective", "internal/agreement", "internal/admission",
	},
	{
		"eager", "rendezvous", "internal/match", "internal/transport", "internal/handshake", "internal/machine",
		"internal/settings", "internal/profile",
	},
	{"shm", "rdma", "tcp", "selector", "internal/loopback", "internal/boot", "internal/inspect", "internal/trace"},
	{"internal/core", "internal/mesh"},
	{"engine"},

	// What is built on it.
	{
		"engine/enginetest", "internal/sim", "internal/interleave/sched", "internal/transport/transporttest",
		"internal/launch", "internal/tuning", "internal/tune", "internal/kernelview", "internal/vet", "internal/skip",
		"examples/graph", "examples/stencil/heat", "examples/sweep/light",
	},
	{"bench", "internal/tuneview", "internal/interleave/ranks", "examples/..."},
	{"internal/calibrate", "internal/doctor"},
	{"cmd/tryst", "bench/compare"},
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
			"eager", "rendezvous", "selector", "internal/match", "internal/collective", "internal/agreement",
			"internal/admission", "internal/wire", "internal/pmi", "internal/profile", "internal/list",
		},
		what: []string{"os/...", "net/...", "syscall", "golang.org/x/sys/unix"},
		why:  "it does no I/O",
	},
	{
		who:  []string{"shm", "rdma", "tcp", "eager", "internal/loopback"},
		what: []string{"rendezvous", "selector", "internal/match"},
		why:  "a transport knows nothing of tags or protocols",
	},
	{
		who:  []string{"internal/core", "internal/mesh"},
		what: []string{"shm", "rdma", "tcp", "eager", "cgo", "internal/machine", "internal/poller"},
		why:  "it takes its transports and its machine as arguments, so that tests can supply others",
	},
	{
		who:  []string{"examples/..."},
		what: []string{"internal/...", "bench/...", "cgo", "eager", "rdma", "rendezvous", "selector", "shm", "tcp"},
		why:  "an example has only what a user has",
	},
}

// Only these files import "C" or unsafe. Keep them few and small, and say in each what makes it sound.
var onlyIn = map[string][]string{
	"C": {"cgo/..."},
	"unsafe": {
		"cgo/device.go", "cgo/memory.go", "cgo/queues.go",
		"eager/word.go",
		"engine/unsafe.go",
		"internal/arena/mapping.go",
		"internal/core/buffers.go",
		"internal/cpu/cpu_amd64.go", "internal/cpu/publish_amd64.go",
		"internal/kernelview/probes.go", "internal/kernelview/programs.go",
		"internal/poller/syscall.go",
		"shm/syscall.go",
		"tcp/syscall.go",
	},
}

// offered are the packages for users. Any other that Go lets them import must disown them.
var offered = []string{"engine", "engine/enginetest"}
