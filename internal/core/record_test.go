package core_test

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/internal/tool/tune/files"
	"github.com/tryst/tryst/internal/trace"
)

func TestCollectivesAreRecordedByCallSite(t *testing.T) {
	for protocol, steered := range map[string]bool{"auto": false, "hybrid": true} {
		dir := t.TempDir()
		enginetest.Run(t, 2, func(t *testing.T, c *engine.Comm) {
			_, err := c.Dup(t.Context())
			for range 3 {
				err = errors.Join(err, c.Barrier(t.Context()), engine.Bcast(t.Context(), c, 0, []int{1}))
			}
			if err != nil {
				t.Error(err)
			}
		}, engine.WithTrace(dir), engine.WithProtocol(protocol))
		ranks, err := files.ReadTraces(dir)
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range ranks {
			counts := map[string]int{}
			for _, c := range r.Collectives {
				site := r.Sites[c.Site]
				if counts[site.Call] = c.Count; site.File != "core/record_test.go" || c.InCalls <= 0 {
					t.Errorf("%+v is at %+v", c, site)
				}
			}
			if !maps.Equal(counts, map[string]int{"Dup": 1, "Barrier": 3, "Bcast": 3}) || len(r.Messages) > 0 || r.Steered != steered {
				t.Errorf("%s: rank %d has %v, %d messages, and Steered %t", protocol, r.Rank, counts, len(r.Messages), r.Steered)
			}
		}
	}
}

func TestSendrecvAtAnEdgeGivesAllItsTimeToTheSend(t *testing.T) {
	dir := t.TempDir()
	enginetest.Run(t, 1, func(t *testing.T, c *engine.Comm) {
		r := engine.Irecv(c, 0, 0, make([]int, 1))
		_, err := engine.Sendrecv(t.Context(), c, 0, 0, []int{1}, engine.NoRank, 0, []int{})
		if err := errors.Join(err, engine.WaitAll(t.Context(), r)); err != nil {
			t.Error(err)
		}
	}, engine.WithTrace(dir))
	ranks, err := files.ReadTraces(dir)
	if err != nil {
		t.Fatal(err)
	}
	if send := ranks[0].Messages[0]; !send.Sends || send.Waited != send.End-send.Start {
		t.Errorf("got %+v", send)
	}
}

func TestAllRanksOfACollectiveLogItUnderOneName(t *testing.T) {
	dir := t.TempDir()
	enginetest.Run(t, 4, func(t *testing.T, world *engine.Comm) {
		half, err := world.Split(t.Context(), world.Rank()%2, -world.Rank())
		if err == nil {
			err = errors.Join(engine.WaitAll(t.Context(), half.Ibarrier(), world.Ibarrier()), engine.Bcast(t.Context(), half, 0, make([]byte, 1<<20)))
		}
		if err != nil {
			t.Error(err)
		}
	}, engine.WithTrace(dir))
	ranks, err := files.ReadTraces(dir)
	if err != nil {
		t.Fatal(err)
	}
	members, rounds := map[[2]uint64]string{}, map[string]int{}
	for _, r := range ranks {
		for o := range r.Log.Operations {
			call := r.Sites[o.Site].Call
			members[[2]uint64{uint64(o.Peer), o.Number}] += fmt.Sprint(call[:1], r.Rank)
			if o.Kind != trace.Joins || o.Blocks() == (call == "Ibarrier") || (o.Size == 1<<20) != (call == "Bcast") {
				t.Errorf("rank %d has logged %s as %+v", r.Rank, call, o)
			}
		}
	}
	for _, round := range members {
		rounds[round]++
	}
	if want := map[string]int{"S0S1S2S3": 1, "I0I1I2I3": 1, "I0I2": 1, "I1I3": 1, "B0B2": 1, "B1B3": 1}; !maps.Equal(rounds, want) {
		t.Errorf("got %v, want %v", rounds, want)
	}
}
