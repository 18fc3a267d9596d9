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

// WithRank sets TRYST_RANK, for a start with no launcher.
func WithRank(rank int) Option { return option(settings.Rank, strconv.Itoa(rank)) }

// WithSize sets TRYST_SIZE: the number of ranks in such a job.
func WithSize(size int) Option { return option(settings.Size, strconv.Itoa(size)) }

// WithRoot sets TRYST_ROOT: the host:port on which its rank 0 listens.
func WithRoot(address string) Option { return option(settings.Root, address) }

// WithSecret sets TRYST_SECRET, which its ranks prove to each other that they know.
func WithSecret(secret string) Option { return option(settings.Secret, secret) }
