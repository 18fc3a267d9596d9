package main

import (
	"flag"
	"slices"
	"sync"
	"testing"

	"github.com/tryst/tryst/bench/fabric"
	"github.com/tryst/tryst/bench/suite"
	"github.com/tryst/tryst/bench/view"
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/tool/doctor"
)

var (
	verbsHost = flag.Int("host", 0, "with -root, which of the two hosts this is")
	verbsRoot = flag.String("root", "", "run on two hosts with RDMA ports, which meet at this `host:port` of host 0")
)

func TestAdministrationAcrossHosts(t *testing.T) {
	if *verbsRoot == "" {
		t.Skip("needs two hosts with RDMA ports: see scripts/test-rdma")
	}
	const ranksPerHost = 2
	t.Setenv("TRYST_TRANSPORT", "shm,rdma")

	r, err := doctor.Examine(t.Context(), []string{"TRYST_TRANSPORT=rdma"})
	if err != nil {
		t.Fatal(err)
	}
	if err := r.WriteText(t.Output()); err != nil || r.Verdict != doctor.OK || !slices.Contains(r.Titles(doctor.OK), "loopback rdma") {
		t.Errorf("the doctor's verdict is %q (%v)", r.Verdict, err)
	}

	var ranks sync.WaitGroup
	for i := range ranksPerHost {
		ranks.Go(func() {
			world, err := engine.Init(t.Context(), engine.WithRank(*verbsHost*ranksPerHost+i), engine.WithSize(2*ranksPerHost),
				engine.WithRoot(*verbsRoot), engine.WithSecret("for this test alone"))
			if err != nil {
				t.Error(err)
				return
			}
			checkFabricOnVerbs(t, world)
			checkRingsOnVerbs(t, world, ranksPerHost)
			if err := world.Close(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	ranks.Wait()
}

// runBriefly returns a report on rank 0 alone, and logs it.
func runBriefly(t *testing.T, world *engine.Comm, name string, shorten func(*suite.Options)) *suite.Report {
	b := suite.Named(name)
	shorten(&b.Defaults)
	r, err := b.Run(t.Context(), world, b.Defaults, nil)
	if r != nil {
		err = view.WriteText(t.Output(), r)
	}
	if err != nil {
		t.Errorf("%s: %v", name, err)
	}
	return r
}

func checkFabricOnVerbs(t *testing.T, world *engine.Comm) {
	r := runBriefly(t, world, "fabric", func(o *suite.Options) {
		// Times mean nothing under emulation, and a stall there makes packets be sent again.
		o.Sizes.Max, o.Window, o.Iterations, o.Warmup, o.Limits = 64<<10, 2, 2, 0, fabric.Limits{MaxErrors: 1 << 20}
	})
	if r == nil {
		return
	}
	if f := r.Fabric; len(f.Hosts) != 2 || len(f.Links) != 2 || len(f.Findings) > 0 ||
		slices.ContainsFunc(f.Links, func(l fabric.Link) bool { return l.Transport != "rdma" || l.Bandwidth <= 0 }) ||
		slices.ContainsFunc(f.Hosts, func(h fabric.Host) bool { return len(h.Counters) == 0 || len(h.Unread) > 0 }) {
		t.Errorf("got %+v", f)
	}
}

func checkRingsOnVerbs(t *testing.T, world *engine.Comm, ranksPerHost float64) {
	r := runBriefly(t, world, "channels", func(o *suite.Options) { o.Sizes.Max, o.Iterations, o.Time = o.Sizes.Min, 24, 0 })
	if r == nil {
		return
	}
	if s := r.Scales[len(r.Scales)-1]; s.Hosts != 2 || s.Peers["rdma"] != ranksPerHost || s.Counters["rdma.ring_senders"] != ranksPerHost ||
		s.Counters["rdma.rings"] != 1 || s.Kernel.Mean == 0 {
		t.Errorf("want one ring for the other host's ranks, got %+v", s)
	}
}
