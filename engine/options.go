package engine

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/settings"
)

// An Option overrides the environment variable of a setting. [Init], [Listen] and [Dial] check its value.
// The zero Option, and one with an empty string or list, changes nothing.
type Option struct{ override settings.Override }

func option(name, value string) Option { return Option{settings.Override{Name: name, Value: value}} }

// loadSettings reads the environment, and then the options.
func loadSettings(options []Option) (settings.Settings, error) {
	var overrides []settings.Override
	for _, o := range options {
		if o != (Option{}) {
			overrides = append(overrides, o.override)
		}
	}
	s, err := settings.Load(os.Environ(), overrides...)
	if err != nil {
		return s, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return s, nil
}

// WithTransport sets TRYST_TRANSPORT: those allowed of "shm", "rdma" and "tcp", best
// first. By default all are, in that order. Each pair of ranks uses the first that works.
func WithTransport(names ...string) Option {
	return option(settings.Transport, strings.Join(names, ","))
}

// WithProtocol sets TRYST_PROTOCOL: "auto", the default, which chooses for each message, or
// the rendezvous for every message over 8 KiB: "sender-get", "sender-put", "receiver-put",
// "hybrid" or "cooperative". Where the rules of matching forbid that one, the nearest runs.
func WithProtocol(name string) Option { return option(settings.Protocol, name) }

// WithPeerTimeout sets TRYST_PEER_TIMEOUT: how long a host may be silent before its ranks
// count as dead. The default is 30 seconds.
func WithPeerTimeout(d time.Duration) Option { return option(settings.PeerTimeout, d.String()) }

// WithCheck sets TRYST_CHECK: whether ranks check each other's types and collectives, and
// report sends that rely on buffering. All ranks must have the same.
func WithCheck(on bool) Option { return option(settings.Check, strconv.FormatBool(on)) }

// WithTrace sets TRYST_TRACE: the folder in which the rank records a trace of its
// messages, for "tryst tune report".
func WithTrace(dir string) Option { return option(settings.Trace, dir) }

// WithProfile sets TRYST_PROFILE: the file of a tuning profile to follow, as "tryst tune"
// writes one.
func WithProfile(file string) Option { return option(settings.Profile, file) }

// WithRank sets TRYST_RANK: this process's rank in a job with no launcher. Such a job
// also needs [WithSize], [WithRoot] and [WithSecret], or their variables.
func WithRank(rank int) Option { return option(settings.Rank, strconv.Itoa(rank)) }

// WithSize sets TRYST_SIZE: the number of ranks in a job with no launcher.
func WithSize(size int) Option { return option(settings.Size, strconv.Itoa(size)) }

// WithRoot sets TRYST_ROOT: the host:port on which rank 0 of a job with no launcher
// listens. The ranks may start in any order.
func WithRoot(address string) Option { return option(settings.Root, address) }

// WithSecret sets TRYST_SECRET, which the two ends of a connection, or the ranks of a job with no
// launcher, prove to each other that they know. It does not encrypt their messages.
func WithSecret(secret string) Option { return option(settings.Secret, secret) }

// WithInterfaces sets TRYST_INTERFACES: those over which other hosts may be reached, by
// name ("eth0") or by network ("10.1.0.0/16").
func WithInterfaces(names ...string) Option {
	return option(settings.Interfaces, strings.Join(names, ","))
}

// WithPorts sets TRYST_PORTS: the TCP ports on which ranks listen, such as those that a
// firewall admits. Each rank takes one port of its host.
func WithPorts(first, last int) Option {
	return option(settings.Ports, settings.PortRange{First: first, Last: last}.String())
}

// WithRDMADevices sets TRYST_RDMA_DEVICES: the ports to use, each "DEVICE" or "DEVICE:PORT".
func WithRDMADevices(ports ...string) Option {
	return option(settings.RDMADevices, strings.Join(ports, ","))
}

// WithRDMAGID sets TRYST_RDMA_GID: the index of this rank's address in its port's GID table.
func WithRDMAGID(index int) Option { return option(settings.RDMAGID, strconv.Itoa(index)) }

// WithRDMAPartitionKey sets TRYST_RDMA_PKEY: the key of the InfiniBand partition.
func WithRDMAPartitionKey(key int) Option {
	return option(settings.RDMAPartitionKey, strconv.Itoa(key))
}

// WithRDMAServiceLevel sets TRYST_RDMA_SERVICE_LEVEL: the service level of RDMA packets,
// from 0, the default, to 15.
func WithRDMAServiceLevel(level int) Option {
	return option(settings.RDMAServiceLevel, strconv.Itoa(level))
}

// WithRDMATrafficClass sets TRYST_RDMA_TRAFFIC_CLASS: the traffic class of routed RDMA
// packets, from 0, the default, to 255. On RoCE v2 it is the IP header's DSCP and ECN byte.
func WithRDMATrafficClass(class int) Option {
	return option(settings.RDMATrafficClass, strconv.Itoa(class))
}

// WithRDMAStrictOrdering sets TRYST_RDMA_STRICT_ORDERING: whether the buffers of long RDMA
// messages are registered without PCIe relaxed ordering, for a host that is slower with it.
func WithRDMAStrictOrdering(on bool) Option {
	return option(settings.RDMAStrictOrder, strconv.FormatBool(on))
}
