package core_test

import (
	"errors"
	"maps"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
	"github.com/tryst/tryst/internal/tool/tune/files"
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
