package conformance

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tryst/tryst/engine"
)

// TestOnAConnection runs the cases of two ranks between a process that listens and one that dials.
func TestOnAConnection(t *testing.T) {
	cases := filter(allCases(), func(tc testCase) bool { return tc.size() == 2 && !tc.is(heavy|ranksOnly) })
	for _, transport := range transports() {
		for _, protocol := range protocols {
			cfg := config{transport, protocol}
			cases := filter(cases, func(tc testCase) bool { return tc.appliesTo(cfg) && (protocol == auto || !tc.is(smallOnly|ownWorld)) })
			if protocol != auto && (raceEnabled || testing.Short()) {
				continue
			}
			t.Run(transport+"/"+protocol, func(t *testing.T) {
				run := func(name string, j job) {
					j.connects = true
					t.Run(name, j.runAsProcesses)
				}
				run("processes", sharedJob(cfg, filter(cases, func(tc testCase) bool { return !tc.is(ownWorld) })))
				for _, tc := range filter(cases, func(tc testCase) bool { return tc.is(ownWorld) }) {
					run(tc.name, soloJob(cfg, tc))
				}
			})
		}
	}
}

// connect stands for Init in a job that connects. The variables that would find the job give the address.
func connect(ctx context.Context) (*engine.Comm, error) {
	address := os.Getenv("TRYST_ROOT")
	for os.Getenv("TRYST_RANK") == "1" {
		c, err := engine.Dial(ctx, address)
		if !errors.Is(err, syscall.ECONNREFUSED) {
			return c, err
		}
		time.Sleep(time.Millisecond)
	}
	l, err := engine.Listen(ctx, address)
	if err != nil {
		return nil, err
	}
	c, err := l.Accept(ctx)
	return c, errors.Join(err, l.Close())
}
