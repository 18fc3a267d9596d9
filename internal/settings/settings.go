// Package settings is the one table of what users can set, whether by an
// option, an environment variable or a flag of the command.
//
// It is a part of the engine; programs import package engine instead.
package settings

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tryst/tryst/rendezvous"
)

// The names of the environment variables, which also identify the settings.
const (
	Transport   = "TRYST_TRANSPORT"
	Protocol    = "TRYST_PROTOCOL"
	PeerTimeout = "TRYST_PEER_TIMEOUT"
	Check       = "TRYST_CHECK"
	Trace       = "TRYST_TRACE"
	Profile     = "TRYST_PROFILE"
	Rank        = "TRYST_RANK"
	Size        = "TRYST_SIZE"
	Root        = "TRYST_ROOT"
	Secret      = "TRYST_SECRET"

	Interfaces       = "TRYST_INTERFACES"
	Ports            = "TRYST_PORTS"
	RDMADevices      = "TRYST_RDMA_DEVICES"
	RDMAGID          = "TRYST_RDMA_GID"
	RDMAPartitionKey = "TRYST_RDMA_PKEY"
	RDMAServiceLevel = "TRYST_RDMA_SERVICE_LEVEL"
	RDMATrafficClass = "TRYST_RDMA_TRAFFIC_CLASS"
	RDMAStrictOrder  = "TRYST_RDMA_STRICT_ORDERING"
)

const (
	// MaxSize is the most ranks that a job can have.
	MaxSize = 1 << 20
	// DefaultPeerTimeout is the value of PeerTimeout when it is unset.
	DefaultPeerTimeout = 30 * time.Second

	prefix = "TRYST_"
)

// Settings are the parsed values, with defaults filled in.
type Settings struct {
	Transports   []string // best first
	Protocol     rendezvous.Protocol
	PeerTimeout  time.Duration
	Check        bool
	Trace        string // a folder
	Profile      string // a file
	Rank, Size   int    // -1 and 0 if unset
	Root, Secret string
	Interfaces   []string  // names and networks
	Ports        PortRange // zero if the kernel is to pick
	RDMA         RDMA
}

// An Override takes the place of the environment variable Name, unless Value is empty.
type Override struct{ Name, Value string }

// A Setting is one row of the table.
type Setting struct {
	Name    string
	Flag    string
	Default string
	// Help has the name of the flag's argument in backquotes.
	Help string
	// Private values are never printed, and the flag names a file that holds one.
	Private bool
	// A Switch is off by default, and its flag needs no argument.
	Switch bool

	parse func(s *Settings, value string) error
}

var transports = []string{"shm", "rdma", "tcp"}

// Table lists every setting.
var Table = []Setting{
	{
		Name: Transport, Flag: "transport", Default: strings.Join(transports, ","), parse: parseTransports,
		Help: "the `list` of transports allowed, best first",
	},
	{
		Name: Protocol, Flag: "protocol", Default: rendezvous.Auto.String(), parse: parseProtocol,
		Help: "the `name` of the protocol for messages over 8 KiB: " + protocolNames(),
	},
	{
		Name: PeerTimeout, Flag: "peer-timeout", Default: DefaultPeerTimeout.String(), parse: parsePeerTimeout,
		Help: "the `duration` after which a silent host counts as dead",
	},
	{
		Name: Check, Flag: "check", Default: "0", Switch: true, parse: parseCheck,
		Help: "whether ranks check each other's types and collectives, and report sends that rely on buffering",
	},
	{
		Name: Trace, Flag: "trace", parse: func(s *Settings, value string) error { s.Trace = value; return nil },
		Help: "the `folder` in which each rank records a trace of its messages, for tryst tune",
	},
	{
		Name: Profile, Flag: "profile", parse: func(s *Settings, value string) error { s.Profile = value; return nil },
		Help: "the `file` of a tuning profile to follow",
	},
	{
		Name: Rank, Flag: "rank", parse: parseRank,
		Help: "the `number` of this rank, or of this host's first, in a job that meets at a root",
	},
	{
		Name: Size, Flag: "size", parse: parseSize,
		Help: "the `number` of ranks on all hosts, in a job that meets at a root",
	},
	{
		Name: Root, Flag: "root", parse: parseRoot,
		Help: "the `host:port` where rank 0 listens for the others",
	},
	{
		Name: Secret, Flag: "secret-file", Private: true, parse: parseSecret,
		Help: "the secret shared by the two ends of a connection, or by ranks that meet at a root; the flag reads it from a `file`",
	},
	{
		Name: Interfaces, Flag: "interfaces", parse: parseInterfaces,
		Help: "the `list` of network interfaces for reaching other hosts, by name or CIDR",
	},
	{
		Name: Ports, Flag: "ports", parse: parsePorts,
		Help: "the `range` of TCP ports on which ranks listen, such as 7000-7100",
	},
	{
		Name: RDMADevices, Flag: "rdma-devices", parse: parseDevices,
		Help: "the `list` of RDMA ports to use, each DEVICE or DEVICE:PORT; large messages are striped over them",
	},
	{
		Name: RDMAGID, Flag: "rdma-gid", parse: parseGID,
		Help: "the `index` of this rank's address in its port's GID table",
	},
	{
		Name: RDMAPartitionKey, Flag: "rdma-pkey", parse: parsePartitionKey,
		Help: "the `key` of the InfiniBand partition, such as 0x8001",
	},
	{
		Name: RDMAServiceLevel, Flag: "rdma-service-level", Default: "0", parse: parseServiceLevel,
		Help: "the service `level` of RDMA packets, from 0 to 15",
	},
	{
		Name: RDMATrafficClass, Flag: "rdma-traffic-class", Default: "0", parse: parseTrafficClass,
		Help: "the traffic `class` of routed RDMA packets, from 0 to 255; on RoCE v2, the IP header's DSCP and ECN byte",
	},
	{
		Name: RDMAStrictOrder, Flag: "rdma-strict-ordering", Default: "0", Switch: true, parse: parseStrictOrdering,
		Help: "whether the buffers of long RDMA messages are registered without PCIe relaxed ordering",
	},
}

// Load parses the TRYST_ variables in environ, and then the overrides. An empty
// value is the same as none.
func Load(environ []string, overrides ...Override) (Settings, error) {
	values := map[string]string{}
	for _, entry := range environ {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, prefix) {
			values[name] = strings.TrimSpace(value)
		}
	}
	for _, o := range overrides {
		if value := strings.TrimSpace(o.Value); value != "" {
			values[o.Name] = value
		}
	}

	s := Settings{Rank: -1, RDMA: RDMA{GID: -1, PartitionKey: -1}}
	var errs []error
	for _, setting := range Table {
		value := values[setting.Name]
		delete(values, setting.Name)
		if value == "" {
			value = setting.Default
		}
		if value == "" {
			continue
		}
		if err := setting.parse(&s, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", setting.Name, err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] != "" && !isServiceLink(name, values[name]) {
			errs = append(errs, fmt.Errorf("%s is not a setting; the settings are %s", name, settingNames()))
		}
	}
	if s.Size > 0 && s.Rank >= s.Size {
		errs = append(errs, fmt.Errorf("%s is %d, but with a %s of %d ranks go from 0 to %d", Rank, s.Rank, Size, s.Size, s.Size-1))
	}
	if len(errs) > 0 {
		return Settings{}, errors.Join(errs...)
	}
	return s, nil
}

func parseTransports(s *Settings, value string) error {
	valid := strings.Join(transports, ", ")
	for _, name := range splitList(strings.ToLower(value)) {
		if !slices.Contains(transports, name) {
			return fmt.Errorf("%q is not a transport; list some of %s, separated by commas", name, valid)
		}
		if !slices.Contains(s.Transports, name) {
			s.Transports = append(s.Transports, name)
		}
	}
	if len(s.Transports) == 0 {
		return fmt.Errorf("%q names no transport; list some of %s", value, valid)
	}
	return nil
}

func parseProtocol(s *Settings, value string) error {
	for _, p := range rendezvous.Forceable() {
		if strings.EqualFold(strings.ReplaceAll(value, "_", "-"), p.String()) {
			s.Protocol = p
			return nil
		}
	}
	return fmt.Errorf("%q is not one of %s", value, protocolNames())
}

func parsePeerTimeout(s *Settings, value string) error {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(value, " ", "")))
	if err != nil || d <= 0 {
		return fmt.Errorf("%q is not a positive duration with a unit, such as 30s or 2m", value)
	}
	s.PeerTimeout = d
	return nil
}

func parseCheck(s *Settings, value string) (err error) {
	if s.Check, err = strconv.ParseBool(value); err != nil {
		return fmt.Errorf("%q is neither 1 nor 0", value)
	}
	return nil
}

func parseRank(s *Settings, value string) (err error) {
	s.Rank, err = parseInt(value, 0, MaxSize-1)
	return err
}

func parseSize(s *Settings, value string) (err error) {
	s.Size, err = parseInt(value, 1, MaxSize)
	return err
}

func parseInt(value string, least, most int) (int, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", value, least, most)
	}
	return n, nil
}

func parseRoot(s *Settings, value string) error {
	host, port, err := net.SplitHostPort(value)
	if err != nil || host == "" || strings.ContainsAny(host, " /") {
		return fmt.Errorf("%q is not host:port, such as node0:7000 or [::1]:7000", value)
	}
	if _, err := parseInt(port, 1, 65535); err != nil {
		return fmt.Errorf("the port %w", err)
	}
	s.Root = value
	return nil
}

func parseSecret(s *Settings, value string) error {
	s.Secret = value
	return nil
}

func protocolNames() string {
	var names []string
	for _, p := range rendezvous.Forceable() {
		names = append(names, p.String())
	}
	return strings.Join(names, ", ")
}

func settingNames() string {
	var names []string
	for _, setting := range Table {
		names = append(names, setting.Name)
	}
	return strings.Join(names, ", ")
}
