// Package force lets the project's own tools change what a running engine does,
// in ways that programs are not offered.
//
// It is a part of the command, not API.
package force

import (
	"github.com/tryst/tryst/engine"
	"github.com/tryst/tryst/internal/core"
	"github.com/tryst/tryst/rendezvous"
)

// Protocol replaces this rank's protocol setting, for the messages that follow.
func Protocol(c *engine.Comm, p rendezvous.Protocol) { (*core.Comm)(c).ForceProtocol(p) }
