package mesh

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
)

// maxHosts bounds the addresses on a card, and so the sockets of one dial.
const maxHosts = 32

// maxLinkLocal is lower, as each such address is dialled through every interface.
const maxLinkLocal = 4

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A card says how to reach a rank.
type card struct {
	// ID is random, so it tells this rank from those of every job.
	ID         string       `json:"id"`
	Transports []string     `json:"transports"`
	Port       uint16       `json:"port,omitempty"`
	ClosedPort uint16       `json:"closed,omitempty"` // see knock
	Hosts      []netip.Addr `json:"hosts,omitempty"`  // routed ones, without loopback
	LinkLocal  []netip.Addr `json:"local,omitempty"`  // IPv6, without zones
	Stack      string       `json:"stack,omitempty"`  // see networkStack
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
	c.LinkLocal = c.LinkLocal[:min(len(c.LinkLocal), maxLinkLocal)]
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

// targets lists where to dial c from this rank. There may be nowhere.
func (m *Mesh) targets(c card) []netip.AddrPort {
	targets := c.targets(m.own)
	if !m.isElsewhere(c) {
		return targets
	}
	targets = slices.DeleteFunc(targets, func(t netip.AddrPort) bool { return t.Addr().IsLoopback() })
	routed := slices.ContainsFunc(m.card.Hosts, func(own netip.Addr) bool { return !slices.Contains(c.Hosts, own) })
	if len(targets) > 0 && routed {
		return targets
	}
	// A link-local address does not say which of this host's links it is on.
	for _, zone := range m.zones {
		for _, host := range c.LinkLocal {
			targets = append(targets, netip.AddrPortFrom(host.WithZone(zone), c.Port))
		}
	}
	return targets[:min(len(targets), maxHosts)]
}

// isElsewhere reports whether loopback is known not to reach the owner of c.
func (m *Mesh) isElsewhere(c card) bool {
	return c.Stack != m.card.Stack && c.Stack != "" && m.card.Stack != ""
}
