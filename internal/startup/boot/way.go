package boot

// This file decides, from the environment and the settings alone, how a process joins its job.

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/tryst/tryst/internal/settings"
	"github.com/tryst/tryst/internal/startup/pmi"
	"github.com/tryst/tryst/internal/startup/pmix"
)

type method int

const (
	alone method = iota
	atRoot
	byPMI
	byPMIx
)

// rootPorts is how many ports rank 0 may choose from when the launcher names its host.
const rootPorts = 4

const toRunAlone = "for a separate job of one rank, set " + settings.Rank + "=0 and " + settings.Size + "=1"

// A way is how a process joins its job.
type way struct {
	method   method
	launcher launcher          // It is zero if none is in use.
	settings settings.Settings // They include what the launcher has said.
	// ports, unless zero, take the place of the root's port: rank 0 listens on the first that is free.
	ports settings.PortRange
	// label tells apart jobs that have the same secret and search the same ports.
	label string
	// spread says that ranks may be on other hosts, even if the root has a loopback address here.
	spread bool
}

// chooseWay returns the launcher and the method even with an error.
func chooseWay(env environment, s settings.Settings) (way, error) {
	w := way{method: atRoot, settings: s}
	if s.Rank >= 0 {
		return w, w.checkRoot()
	}
	var found bool
	if usesPMI(env) {
		w.method, w.launcher = byPMI, anyPMI
		return w, nil
	}
	if w.launcher, found = findLauncher(env); found {
		err := w.follow(env)
		return w, err
	}
	if s.Size == 0 && s.Root == "" { // A secret by itself is that of Listen and Dial.
		w.method = alone
		return w, nil
	}
	return w, w.checkRoot()
}

func usesPMI(env environment) bool {
	fd, err := env.number(pmi.FD, 0, math.MaxInt32)
	switch {
	case env[pmi.FD] == "":
		return false
	case env[pmi.JobID] != "" && (env[pmi.Size] == "1" || inSlurmShell(env)):
		return false // Slurm's socket serves one program, and a shell may run many.
	case torchrun.started(env), env[pmi.JobID] != "" && hasSlurmPMIx(env):
		return err == nil && isLaunchersSocket(fd) // These pass on an outer launcher's variables, but not its socket.
	}
	return true
}

// follow takes the rank, the size and the root from the launcher.
func (w *way) follow(env environment) (err error) {
	l, s := w.launcher, &w.settings
	if s.Size == 0 && env[l.sizeVariable] != "" {
		if s.Size, err = env.number(l.sizeVariable, 1, settings.MaxSize); err != nil {
			return fmt.Errorf("%w; %s", err, toRunAlone)
		}
	}
	if s.Rank, err = env.number(l.rankVariable, 0, cmp.Or(s.Size, settings.MaxSize)-1); err != nil {
		return fmt.Errorf("%w; %s", err, toRunAlone)
	}
	switch {
	case s.Size == 1:
		w.method = alone
		return nil
	case l.offersPMIx(env) && len(w.missing()) > 0:
		w.method = byPMIx
		return nil
	case l.hasMaster && s.Root == "" && env["MASTER_ADDR"] != "":
		if err := w.meetAtMaster(env); err != nil {
			return err
		}
	}
	if len(w.missing()) == 0 {
		return nil
	}
	remedy := askFor(w.missing())
	if l.remedy != "" {
		remedy = "use " + l.remedy + ", or " + remedy
	}
	return fmt.Errorf("%s started this process without PMI-1's socket or a PMIx server, so it cannot find and trust the other ranks: %s", l.name, remedy)
}

// meetAtMaster puts the root on the host that the launcher names.
func (w *way) meetAtMaster(env environment) error {
	port, err := env.number("MASTER_PORT", 1, math.MaxUint16)
	if err != nil {
		return err
	}
	first := port
	if w.launcher == torchrun {
		first++ // Its own store listens there.
	}
	first = min(first, math.MaxUint16-rootPorts+1)
	w.ports = settings.PortRange{First: first, Last: first + rootPorts - 1}
	if allowed := w.settings.Ports; !allowed.IsZero() {
		// The ranks need most of the range for themselves.
		w.ports = settings.PortRange{First: allowed.First, Last: allowed.First + min((allowed.Last-allowed.First)/8, rootPorts-1)}
	}
	w.settings.Root = net.JoinHostPort(strings.Trim(env["MASTER_ADDR"], "[]"), strconv.Itoa(w.ports.First))
	// Rank 0's own host may be told that the master is localhost.
	if local := env["LOCAL_WORLD_SIZE"]; local != "" {
		w.spread = local != env[w.launcher.sizeVariable]
	} else {
		w.spread = env["KUBERNETES_SERVICE_HOST"] != ""
	}
	w.label = fmt.Sprint(" ", port, " ", env[torchrun.sign])
	return nil
}

// root says where rank 0 listens, for messages.
func (w way) root() string {
	if w.ports.First == w.ports.Last {
		return w.settings.Root
	}
	return fmt.Sprintf("%s or the first free port up to %d", w.settings.Root, w.ports.Last)
}

// missing lists the settings that meeting at a root still needs.
func (w way) missing() (names []string) {
	s := w.settings
	if s.Rank < 0 {
		names = append(names, settings.Rank)
	}
	if s.Size == 0 {
		names = append(names, settings.Size)
	}
	if s.Root == "" {
		names = append(names, settings.Root)
	}
	if s.Secret == "" {
		names = append(names, settings.Secret)
	}
	return names
}

// checkRoot is for a process that has only its settings to go by.
func (w *way) checkRoot() error {
	if w.settings.Rank == 0 && w.settings.Size == 1 {
		w.method = alone
	} else if missing := w.missing(); len(missing) > 0 {
		return fmt.Errorf("starting without a launcher takes all of %s, %s, %s and %s: set %s too",
			settings.Rank, settings.Size, settings.Root, settings.Secret, inWords(missing))
	}
	return nil
}

// askFor says how to supply one or more settings.
func askFor(names []string) string {
	examples := map[string]string{
		settings.Size: "NUMBER_OF_RANKS", settings.Root: "HOST_OF_RANK_0:7000", settings.Secret: "$(openssl rand -hex 32)",
	}
	text := "set " + inWords(names) + " once, and pass the same values to all of them, as in: export"
	for _, name := range names {
		text += " " + name + "=" + examples[name]
	}
	return text
}

// inWords lists one or more names as a sentence would.
func inWords(names []string) string {
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

// Launched reports whether a process with this environment was started as a rank. The
// only task of another launcher was not, since that is how users get a shell on a node.
func Launched(environ []string) bool {
	env := newEnvironment(environ)
	l, found := findLauncher(env)
	return env[settings.Rank] != "" || usesPMI(env) || found && env[l.sizeVariable] != "1"
}

// Describe says which launcher started this process and how Join would find its job, or why it could not.
func Describe(s settings.Settings) (string, error) {
	env := newEnvironment(os.Environ())
	w, err := chooseWay(env, s)
	if err != nil {
		return "", err
	}
	name := cmp.Or(w.launcher.name, "no launcher")
	switch w.method {
	case byPMI:
		return fmt.Sprintf("%s: rank %s of %s joins through PMI-1", name, env[pmi.Rank], env[pmi.Size]), nil
	case byPMIx:
		path, err := pmix.Load(LauncherProcess())
		if err != nil {
			return "", w.withoutPMIx(err)
		}
		return fmt.Sprintf("%s: rank %d joins through PMIx, with %s", name, w.settings.Rank, path), nil
	case atRoot:
		return fmt.Sprintf("%s: rank %d of %d meets rank 0 at %s", name, w.settings.Rank, w.settings.Size, w.root()), nil
	}
	return name + ": a program started here is a job of one rank", nil
}
