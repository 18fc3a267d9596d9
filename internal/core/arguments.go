package core

import (
	"fmt"
	"math"

	"github.com/tryst/tryst/internal/core/errs"
)

// Wildcards, and the rank that is nobody.
const (
	AnySource = -1<<30 - iota
	AnyTag
	NoRank
)

// validate checks a call's arguments, and the communicator's state.
func (c *Comm) validate(kind opKind, rank, tag int) error {
	if uint(rank) < uint(len(c.members)) && uint(tag) <= math.MaxInt32 && !c.halted {
		return nil
	}
	return c.validateUnusual(kind >= recvOp, rank, tag)
}

func (c *Comm) validateUnusual(wildcards bool, rank, tag int) error {
	switch {
	case (rank < 0 || rank >= len(c.members)) && rank != NoRank && (rank != AnySource || !wildcards):
		return fmt.Errorf("%w: rank %s in a communicator of %d", errs.ErrInvalid, spell(rank), len(c.members))
	case (tag < 0 || tag > math.MaxInt32) && (tag != AnyTag || !wildcards):
		return fmt.Errorf("%w: tag %s is not from 0 to %d", errs.ErrInvalid, spell(tag), math.MaxInt32)
	}
	return c.messages.barred()
}

func spell(n int) string {
	if name, ok := map[int]string{AnySource: "AnySource", AnyTag: "AnyTag", NoRank: "NoRank"}[n]; ok {
		return name
	}
	return fmt.Sprint(n)
}
