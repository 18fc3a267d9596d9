package main

import (
	"errors"
	"log"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tryst/tryst/internal/test/skip"
	"github.com/tryst/tryst/internal/test/softverbs"
)

func TestMain(m *testing.M) {
	if err := beChild(); err != nil {
		log.Fatal(err)
	}
	os.Exit(softverbs.Main(m.Run, softverbs.InfiniBand("plain", 1)))
}

func TestGRPCRunsOnEveryTransport(t *testing.T) {
	t.Setenv("TRYST_SECRET", "for this test alone")
	for _, via := range []carrier{shm, "rdma", tcp} {
		t.Run(string(via), func(t *testing.T) {
			if via == "rdma" && softverbs.Current() == nil {
				skip.OutsideCI(t, "needs the software adapter")
			}
			server, address, err := startChild(calling, via, "", 0)
			if err != nil {
				t.Fatal(err)
			}
			defer server.stop()
			var clients sync.WaitGroup
			for _, size := range []int{1, 64, 20 << 10, 3 << 20} {
				clients.Go(func() {
					c, err := newCaller(t.Context(), via, address, size)
					for i := 0; i < 10 && err == nil; i++ {
						err = errors.Join(c.Do(), c.Finish())
					}
					if err = errors.Join(err, c.Close()); err != nil {
						t.Errorf("calls of %d bytes: %v", size, err)
					}
				})
			}
			clients.Wait()
		})
	}
}

func TestEachKindOfRowRuns(t *testing.T) {
	var out strings.Builder
	err := compare(t.Context(), &out, regexp.MustCompile("^(echo|tcp/stream|grpc/64B|beside-idle/tcp|busy-server/handling)"), 1, time.Millisecond)
	if figures := regexp.MustCompile(`(?m)^\| \S+ (\| \d+\.\d+ ){3}`).FindAllString(out.String(), -1); err != nil || len(figures) != 5 {
		t.Errorf("%v\n%s", err, &out)
	}
}
