package engine

import (
	"strconv"
	"strings"
	"time"

	"github.com/tryst/tryst/internal/settings"
)

// An Option overrides the environment variable of a setting. [Init] checks its value.
type Option struct{ override settings.Override }

func option(name, value string) Option { return Option{settings.Override{Name: name, Value: value}} }

// WithTransport sets TRYST_TRANSPORT: those allowed of "shm", "rdma" and "tcp", best first.
func WithTransport(names ...string) Option {
	return option(settings.Transport, strings.Join(names, ","))
}

// WithProtocol sets TRYST_PROTOCOL: "auto", or the rendezvous for every message over
// 8 KiB: "sender-get", "sender-put", "receiver-put", "hybrid" or "cooperative".
func WithProtocol(name string) Option { return option(settings.Protocol, name) }

// WithPeerTimeout sets TRYST_PEER_TIMEOUT: how long a host may be silent before its ranks are dead.
func WithPeerTimeout(d time.Duration) Option { return option(settings.PeerTimeout, d.String()) }

// WithCheck sets TRYST_CHECK: whether ranks check each other's types and collectives, and
// report sends that rely on buffering. All ranks must have the same.
func WithCheck(on bool) Option { return option(settings.Check, strconv.FormatBool(on)) }

// WithTrace sets TRYST_TRACE: the folder in which the rank records a trace of its messages.
func WithTrace(dir string) Option { return option(settings.Trace, dir) }

// WithProfile sets TRYST_PROFILE: the file of a tuning profile to follow.
func WithProfile(file string) Option { return option(settings.Profile, file) }

// WithRank sets TRYST_RANK, for a start with no launcher.
func WithRank(rank int) Option { return option(settings.Rank, strconv.Itoa(rank)) }

// WithSize sets TRYST_SIZE: the number of ranks in such a job.
func WithSize(size int) Option { return option(settings.Size, strconv.Itoa(size)) }

// WithRoot sets TRYST_ROOT: the host:port on which its rank 0 listens.
func WithRoot(address string) Option { return option(settings.Root, address) }

// WithSecret sets TRYST_SECRET, which its ranks prove to each other that they know.
func WithSecret(secret string) Option { return option(settings.Secret, secret) }

// WithInterfaces sets TRYST_INTERFACES: those over which other hosts may be reached, by
// name ("eth0") or by network ("10.1.0.0/16").
func WithInterfaces(names ...string) Option {
	return option(settings.Interfaces, strings.Join(names, ","))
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

// WithRDMAServiceLevel sets TRYST_RDMA_SERVICE_LEVEL, from 0 to 15.
func WithRDMAServiceLevel(level int) Option {
	return option(settings.RDMAServiceLevel, strconv.Itoa(level))
}

// WithRDMATrafficClass sets TRYST_RDMA_TRAFFIC_CLASS, from 0 to 255.
func WithRDMATrafficClass(class int) Option {
	return option(settings.RDMATrafficClass, strconv.Itoa(class))
}
