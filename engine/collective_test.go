package engine_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/engine/enginetest"
)

func TestOnlyTheRankWithAWrongArgumentGetsErrInvalid(t *testing.T) {
	enginetest.Run(t, 2, func(t *testing.T, world *engine.Comm) {
		c, err := world.Dup(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		roots := []int{-1, 0}
		err = engine.Bcast(t.Context(), c, roots[c.Rank()], []byte{0})
		if err == nil || errors.Is(err, engine.ErrInvalid) != (c.Rank() == 0) {
			t.Errorf("got %v", err)
		} else if c.Rank() == 1 && !strings.Contains(err.Error(), "failed on rank 0") {
			t.Errorf("%v does not name rank 0", err)
		}
		if err := world.Barrier(t.Context()); err != nil {
			t.Error(err)
		}
	})
}
