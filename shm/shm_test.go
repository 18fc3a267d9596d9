package shm

import (
	"testing"

	"github.com/tryst/tryst/internal/sys/arena"
	"github.com/tryst/tryst/internal/transport"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

func TestContract(t *testing.T) {
	memory, err := arena.New()
	if err != nil {
		t.Fatal(err)
	}
	defer memory.Close()
	transporttest.Run(t, func(host transport.Host) (transport.Transport, error) { return Open(host, memory, 32) })
}
