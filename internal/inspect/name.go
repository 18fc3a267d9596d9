package inspect

import (
	"fmt"

	"github.com/tryst/tryst/internal/startup/handshake"
)

// Key has no secret, as the kernel vouches for both ends. The handshake still checks
// the version, and bounds the connections that say nothing.
var Key = handshake.Key{Listener: "inspect"}

// A Name is that of a rank's socket. It says enough to list a rank that cannot answer,
// and to pass over those of other users and jobs without connecting to them.
type Name struct {
	UID, PID   int
	Job        uint64
	Rank, Size int
	Nonce      uint64 // so that nobody can take the name first
}

// NameFormat has the fields of a Name in their order.
const NameFormat = "@tryst-inspect-%d-%d-%x-%d-%d-%x"

func (n Name) String() string {
	return fmt.Sprintf(NameFormat, n.UID, n.PID, n.Job, n.Rank, n.Size, n.Nonce)
}
