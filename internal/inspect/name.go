package inspect

import (
	"fmt"
	"strings"

	"github.com/tryst/tryst/internal/startup/handshake"
)

// key has no secret, as the kernel vouches for both ends. The handshake still checks
// the version, and bounds the connections that say nothing.
var key = handshake.Key{Listener: "inspect"}

// A name is that of a rank's socket. It says enough to list a rank that cannot answer,
// and to pass over those of other users and jobs without connecting to them.
type name struct {
	uid, pid   int
	job        uint64
	rank, size int
	nonce      uint64 // so that nobody can take the name first
}

const nameFormat = "@tryst-inspect-%d-%d-%x-%d-%d-%x"

func (n name) String() string {
	return fmt.Sprintf(nameFormat, n.uid, n.pid, n.job, n.rank, n.size, n.nonce)
}

// parseNames reads /proc/net/unix, which lists a name once more for each connection.
func parseNames(table string) map[name]bool {
	names := map[name]bool{}
	for line := range strings.Lines(table) {
		var n name
		path := strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:])
		_, err := fmt.Sscanf(path, nameFormat, &n.uid, &n.pid, &n.job, &n.rank, &n.size, &n.nonce)
		if err == nil && n.String() == path && n.rank >= 0 && n.rank < n.size {
			names[n] = true
		}
	}
	return names
}
