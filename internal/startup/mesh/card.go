package mesh

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
)

// maxHosts bounds the addresses on a card, and so the sockets of one dial.
const maxHosts = 32

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A card says how to reach a rank.
type card struct {
	// ID is random, so it tells this rank from those of every job.
	ID         string       `json:"id"`
	Transports []string     `json:"transports"`
	Port       uint16       `json:"port,omitempty"`
	ClosedPort uint16       `json:"closed,omitempty"` // see knock
	Hosts      []netip.Addr `json:"hosts,omitempty"`  // none if only loopback reaches it
}

func (c card) encode() string {
	text, _ := json.Marshal(c) // no field can fail
	return string(text)
}

func decodeCard(text string) (card, error) {
	var c card
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		return card{}, fmt.Errorf("its card is unreadable; build every rank with the same version of tryst: %w", err)
	}
	c.Hosts = c.Hosts[:min(len(c.Hosts), maxHosts)]
	return c, nil
}

// socketName is abstract: nothing is left behind, and only this host can reach it.
func (c card) socketName() string { return "@tryst-" + c.ID }

// targets lists where to dial c from a host that has the addresses own. One that
// both have, such as a container bridge's, leads back to the dialler's host,
// which is right only if the peer has no other.
func (c card) targets(own []netip.Addr) []netip.AddrPort {
	var targets []netip.AddrPort
	for _, host := range c.Hosts {
		if !slices.Contains(own, host) {
			targets = append(targets, netip.AddrPortFrom(host, c.Port))
		}
	}
	if len(targets) == 0 {
		targets = append(targets, netip.AddrPortFrom(loopback, c.Port))
	}
	return targets
}
