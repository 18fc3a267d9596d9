package rdmacases

import (
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/transport/transporttest"
)

func limitLocking(t *testing.T, limit uint64) {
	must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit, Max: limit}))
}

func captureNotices() *transporttest.Log {
	notices := new(transporttest.Log)
	slog.SetDefault(slog.New(slog.NewTextHandler(notices, nil)))
	return notices
}

func TestTinyMemlockIsExplainedAndTheNextTransportUsed(t *testing.T) {
	inProcesses(t, func(t *testing.T) {
		limitLocking(t, 64<<10)
		notices := captureNotices()
		r := join(t, engine.WithTransport("rdma", "tcp"))
		r.transfer(words(100_000), 0)
		if via := r.world.Transport(1 - r.world.Rank()); via != "tcp" || strings.Count(notices.String(), "\n") != 1 {
			t.Errorf("the ranks are connected by %q, with these notices:\n%s", via, notices)
		}

		t.Setenv("TRYST_RANK", "0")
		t.Setenv("TRYST_SIZE", "1")
		_, err := engine.Init(t.Context(), engine.WithTransport("rdma"))
		if err == nil {
			t.Fatal("a job that allows only rdma has started")
		}
		for _, text := range []string{notices.String(), err.Error()} {
			for _, want := range []string{"is 64 KiB", "needs 4096 KiB", "ulimit -l unlimited"} {
				if !strings.Contains(text, want) {
					t.Errorf("%q lacks %q", text, want)
				}
			}
		}
	})
}

func TestAMessageFarPastMemlockArrives(t *testing.T) {
	inProcesses(t, func(t *testing.T) {
		limitLocking(t, 8<<20)
		notices := captureNotices()
		r := join(t)
		r.transfer(words(1<<20), 0)
		r.wantNoRelay() // what fits the limit still moves directly
		size := 256 << 20
		if testing.Short() {
			size = 32 << 20 // an emulated link carries about 10 MB/s
		}
		r.transfer(words(size), 1)
		if told := uint64(strings.Count(notices.String(), "is 8192 KiB")); r.total(told) == 0 || told > 1 {
			t.Errorf("the notices are:\n%s", notices)
		}
	})
}

func TestTheSideThatMovesNeedsLittleMemlock(t *testing.T) {
	inProcesses(t, func(t *testing.T) {
		if os.Getenv("TRYST_RANK") == "1" {
			limitLocking(t, 5<<20)
		}
		r := join(t, engine.WithProtocol("sender-get"))
		r.transfer(words(6<<20), 0)
		r.wantNoRelay()
	})
}

func TestFreshSlicesArriveAndRegisteredMemoryStaysBounded(t *testing.T) {
	const size, limit = 8 << 20, 40 << 20
	inProcesses(t, func(t *testing.T) {
		limitLocking(t, limit)
		r := join(t, engine.WithProtocol("sender-get"))
		// The first slices are freed, so that later ones get their addresses and other
		// pages. The rest stay alive, so that the cache has to evict.
		var alive [][]uint64
		for round := range 5 {
			buf := words(size)
			if r.transfer(buf, round); round >= 2 {
				alive = append(alive, buf)
			}
			r.barrier()
			runtime.GC() // a Pinner lets go a cycle late
			debug.FreeOSMemory()
			if registered := r.counter("rdma.registered_bytes"); registered > limit/2 {
				t.Errorf("after round %d, %d bytes are registered", round, registered)
			}
		}
		r.wantNoRelay()
		runtime.KeepAlive(alive)
	})
}
