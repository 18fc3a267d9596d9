package tcp_test

import (
	"testing"
	"time"

	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
	"github.com/tryst/tryst/tcp"
)

func TestContract(t *testing.T) {
	transporttest.Run(t, func(host transport.Host) (transport.Transport, error) {
		return tcp.Open(host, time.Minute), nil
	})
}
